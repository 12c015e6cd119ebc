#include "engine/value/ir/size.h"

#include <algorithm>
#include <array>

namespace einloom::value::ir {
namespace {

// Tuned with the cases "kernel" of tests/bench/limits.py, so that kernels of one size take LLVM
// about as long, whatever they are made of.
constexpr double kAccess = 4;
constexpr double kBranch = 6;
constexpr double kLoop = 32;
constexpr double kElementary = 24;  // These are written out in line.
// An innermost loop with no hint is LLVM's to vectorise and unroll.
constexpr double kOpenLoop = 128;
constexpr double kCopiesInOpenLoop = 4;

bool IsLoop(Kind kind) {
  return kind == Kind::kFor || kind == Kind::kParallelFor || kind == Kind::kWhile;
}

double WeightOf(const Instruction& instruction) {
  const Kind kind = instruction.kind;
  if (kind == Kind::kLoad || kind == Kind::kStore) return kAccess;
  if (kind == Kind::kCheck || kind == Kind::kIf) return kBranch;
  if (IsLoop(kind) || kind == Kind::kCall || kind == Kind::kFill) return kLoop;
  constexpr std::array kInLine = {Op::kExp, Op::kLog, Op::kTanh, Op::kErf};
  return kind == Kind::kApply && std::ranges::count(kInLine, instruction.op) > 0 ? kElementary : 1;
}

// A double, since nested loops can multiply past any integer. `loops` counts those that it meets.
double SizeOf(const Function& function, const Block& block, int64_t& loops) {
  double size = 0;
  for (const Id id : block) {
    const Instruction& instruction = function[id];
    const int64_t before = loops;
    double inner = 0;
    for (const Block& each : instruction.blocks) inner += SizeOf(function, each, loops);
    if (IsLoop(instruction.kind) && loops++ == before && instruction.unroll == 0) {
      size += kOpenLoop + kCopiesInOpenLoop * inner;
    } else {
      size += WeightOf(instruction) + std::max(instruction.unroll, 1) * inner;
    }
  }
  return size;
}

}  // namespace

int64_t UnrolledSize(const Module& module) {
  double size = 0;
  int64_t loops = 0;
  for (const Function& each : module.functions) {
    // Scheduling limits its own copies, and must not get a kernel refused.
    const Function& function = &each == module.functions.data() ? module.AsWritten() : each;
    size += SizeOf(function, function.body, loops);
  }
  return static_cast<int64_t>(std::min(size, 1e18));
}

}  // namespace einloom::value::ir
