#include "engine/aot/runtime_code.h"

#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/SourceMgr.h>

#include "base/error.h"
#include "engine/core/memory_pool.h"
#include "engine/core/shape.h"

namespace einloom::aot {
namespace {

// The text below has these as numbers.
static_assert(kCacheLineBytes == 64 && sizeof(value::internal::Task) == 40 &&
              offsetof(CodeTask, scratch) == 40 && sizeof(CodeTask) == 72);

// Scratch is a stack. The line before an array holds the task that it belongs to. The two functions
// for it are kept from the optimiser, which takes arrays that share memory in turn for distinct.
//
// In a parallel loop each of the caller's tasks has its own scratch, and takes chunks until none is
// left, so even a parallel-for that deals out its tasks in advance is balanced. There are 8 chunks
// for a thread, as in the engine. Chunks are taken in order, so the failure that is kept is the one
// that a single thread would meet.
constexpr const char* kHooks = R"(
%task = type { [5 x i64], ptr, ptr, ptr, i64 }
%threads = type { i32, ptr, ptr }
; The task, the chunk, its captures, the rounds, the chunks, the next chunk, the first failure.
%job = type { ptr, ptr, ptr, i64, i64, i64, i64 }

; Nothing stops a run, but a loop with a condition always asks.
define internal i32 @einloom_poll(ptr %task) nounwind {
  ret i32 0
}

define internal ptr @einloom_allocate(ptr %task, i64 %bytes) nounwind noinline optnone {
  %top.at = getelementptr %task, ptr %task, i32 0, i32 1
  %top = load ptr, ptr %top.at
  store ptr %task, ptr %top
  %array = getelementptr i8, ptr %top, i64 64
  %padded = add i64 %bytes, 63
  %lines = and i64 %padded, -64
  %end = getelementptr i8, ptr %array, i64 %lines
  store ptr %end, ptr %top.at
  ret ptr %array
}

define internal void @einloom_release(ptr %array) nounwind noinline optnone {
  %start = getelementptr i8, ptr %array, i64 -64
  %task = load ptr, ptr %start
  %top.at = getelementptr %task, ptr %task, i32 0, i32 1
  %top = load ptr, ptr %top.at
  %is.lower = icmp ult ptr %start, %top
  %lowest = select i1 %is.lower, ptr %start, ptr %top
  store ptr %lowest, ptr %top.at
  ret void
}

define internal void @einloom.work(ptr %job, i32 %index) nounwind {
start:
  %own = alloca %task
  %parent = load ptr, ptr %job
  %chunk.at = getelementptr %job, ptr %job, i32 0, i32 1
  %chunk = load ptr, ptr %chunk.at
  %captures.at = getelementptr %job, ptr %job, i32 0, i32 2
  %captures = load ptr, ptr %captures.at
  %rounds.at = getelementptr %job, ptr %job, i32 0, i32 3
  %rounds = load i64, ptr %rounds.at
  %chunks.at = getelementptr %job, ptr %job, i32 0, i32 4
  %chunks = load i64, ptr %chunks.at
  %next.at = getelementptr %job, ptr %job, i32 0, i32 5
  %each = udiv i64 %rounds, %chunks
  %longer = urem i64 %rounds, %chunks

  %task = load %task, ptr %parent
  %scratches = extractvalue %task %task, 3
  %scratch.bytes = extractvalue %task %task, 4
  %slot = sext i32 %index to i64
  %offset = mul i64 %slot, %scratch.bytes
  %scratch = getelementptr i8, ptr %scratches, i64 %offset
  %with.scratch = insertvalue %task %task, ptr %scratch, 1
  %alone = insertvalue %task %with.scratch, ptr null, 2
  store %task %alone, ptr %own
  br label %take
take:
  %number = atomicrmw add ptr %next.at, i64 1 monotonic
  %is.left = icmp ult i64 %number, %chunks
  br i1 %is.left, label %run, label %done
run:
  %is.longer = icmp ult i64 %number, %longer
  %extra = select i1 %is.longer, i64 %number, i64 %longer
  %even = mul i64 %number, %each
  %first = add i64 %even, %extra
  %one = zext i1 %is.longer to i64
  %length = add i64 %each, %one
  %end = add i64 %first, %length
  %status = call i32 %chunk(ptr %own, ptr %captures, i64 %first, i64 %end)
  %is.ok = icmp eq i32 %status, 0
  br i1 %is.ok, label %take, label %fail
fail:
  %high = shl i64 %number, 32
  %low = zext i32 %status to i64
  %failure = or i64 %high, %low
  %failure.at = getelementptr %job, ptr %job, i32 0, i32 6
  %earlier = atomicrmw umin ptr %failure.at, i64 %failure monotonic
  br label %done
done:
  ret void
}

define internal i32 @einloom_parallel(ptr %task, ptr %chunk, ptr %captures, i64 %rounds)
    nounwind noinline {
start:
  %job = alloca %job
  %is.empty = icmp eq i64 %rounds, 0
  br i1 %is.empty, label %nothing, label %choose
nothing:
  ret i32 0
choose:
  %threads.at = getelementptr %task, ptr %task, i32 0, i32 2
  %threads.ptr = load ptr, ptr %threads.at
  %has.none = icmp eq ptr %threads.ptr, null
  %is.one = icmp eq i64 %rounds, 1
  %is.serial = or i1 %has.none, %is.one
  br i1 %is.serial, label %serial, label %share
serial:
  %own = call i32 %chunk(ptr %task, ptr %captures, i64 0, i64 %rounds)
  ret i32 %own
share:
  %threads = load %threads, ptr %threads.ptr
  %count.32 = extractvalue %threads %threads, 0
  %parallel.for = extractvalue %threads %threads, 1
  %pool = extractvalue %threads %threads, 2
  %count = zext i32 %count.32 to i64
  %tasks = call i64 @llvm.umin.i64(i64 %count, i64 %rounds)
  %tasks.32 = trunc i64 %tasks to i32
  %wanted = mul i64 %count, 8
  %numbered = call i64 @llvm.umin.i64(i64 %wanted, i64 2147483647)
  %chunks = call i64 @llvm.umin.i64(i64 %numbered, i64 %rounds)
  %job.0 = insertvalue %job { ptr null, ptr null, ptr null, i64 0, i64 0, i64 0, i64 -1 },
                       ptr %task, 0
  %job.1 = insertvalue %job %job.0, ptr %chunk, 1
  %job.2 = insertvalue %job %job.1, ptr %captures, 2
  %job.3 = insertvalue %job %job.2, i64 %rounds, 3
  %job.4 = insertvalue %job %job.3, i64 %chunks, 4
  store %job %job.4, ptr %job
  call void %parallel.for(ptr %pool, i32 %tasks.32, ptr @einloom.work, ptr %job)
  %failure.at = getelementptr %job, ptr %job, i32 0, i32 6
  %failure = load i64, ptr %failure.at
  %is.ok = icmp eq i64 %failure, -1
  %failed = trunc i64 %failure to i32
  %status = select i1 %is.ok, i32 0, i32 %failed
  ret i32 %status
}

declare i64 @llvm.umin.i64(i64, i64)
)";

}  // namespace

int64_t ScratchFor(int64_t bytes) { return kCacheLineBytes + RoundUp(bytes, kCacheLineBytes); }

void DefineHooks(llvm::Module& module) {
  llvm::SMDiagnostic problem;
  if (llvm::parseAssemblyInto({kHooks, "hooks"}, &module, nullptr, problem))
    throw Error(ErrorCode::kInternal, "the hooks are malformed: " + problem.getMessage().str());
}

}  // namespace einloom::aot
