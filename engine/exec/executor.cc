#include "engine/exec/executor.h"

#include <array>
#include <atomic>
#include <complex>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/core/memory_pool.h"
#include "engine/core/parallel.h"
#include "engine/exec/rescale.h"

namespace einloom {
namespace {

// A call that needs no more than this allocates nothing but its result.
constexpr int64_t kStackBytes = 32 << 10;
constexpr size_t kArraysOnStack = 32;

using Kind = Program::Buffer::Kind;

class Executor {
 public:
  Executor(const Program& program, const CallData& data, std::byte* memory,
           WorkMeter::Shared& progress, bool stops_if_spread)
      : program_(program),
        data_(data),
        memory_(memory),
        progress_(progress),
        stops_if_spread_(stops_if_spread) {}

  TakenOut taken_out() const { return {exponent_, is_spread_}; }

  void Run(WorkMeter& meter) {
    if (program_.slots == 1) return RunInOrder({0, std::ssize(program_.steps)}, 0, nullptr, meter);
    Workers own_workers(program_.slots);
    Workers& workers = data_.workers != nullptr ? *data_.workers : own_workers;
    IndexRange rest{0, std::ssize(program_.steps)};
    // A profile's times add up only if its steps run one after another.
    if (data_.profile != nullptr) return RunInOrder(rest, 0, &workers, meter);
    if (!program_.branches.empty()) rest.begin = program_.branches.back().end;
    if (!program_.last_branches.empty()) rest.end = program_.last_branches[0].begin;
    RunSideBySide(program_.branches, workers);
    RunInOrder(rest, 0, &workers, meter);
    RunSideBySide(program_.last_branches, workers);
  }

 private:
  void RunSideBySide(std::span<const IndexRange> branches, Workers& workers) {
    if (branches.empty()) return;
    workers.ParallelFor(std::ssize(branches), [&](int64_t branch, int slot) {
      WorkMeter own(progress_);
      RunInOrder(branches[branch], slot, nullptr, own);
      own.Flush();
    });
  }

  // With `workers`, each step's tasks are shared among them.
  void RunInOrder(IndexRange steps, int slot, Workers* workers, WorkMeter& meter) {
    std::array<std::byte*, kArraysOnStack> few;
    std::vector<std::byte*> many;
    for (int64_t i = steps.begin; i < steps.end && !(stops_if_spread_ && is_spread_); ++i) {
      const Step& step = program_.steps[i];
      const size_t count = step.arrays.size();
      if (count > few.size()) many.resize(count);
      const std::span arrays(count > few.size() ? many.data() : few.data(), count);
      for (size_t j = 0; j < count; ++j) arrays[j] = AddressOf(step.arrays[j]);
      const StepCall call{arrays,       step.scaled ? data_.scaling : Scaling(),
                          {},           data_.workers,
                          data_.budget, data_.sizes};

      const Stopwatch stopwatch(data_.profile, step.sites);
      try {
        step.kernel->Run([&](const StepKernel& kernel) {
          if (workers == nullptr || kernel.size().tasks == 1)
            return kernel.RunAllTasks(call, Scratch(slot), meter);
          ShareTasks(kernel, call, *workers);
        });
      } catch (const Error& error) {
        if (step.sites.empty()) throw;
        throw Error(error.code(), step.sites[0]->description + ": " + error.what());
      }
      if (program_.normalized) TakeExponent(*program_.normalized, step, meter);
    }
  }

  void ShareTasks(const StepKernel& kernel, const StepCall& call, Workers& workers) {
    workers.ParallelFor(kernel.size().tasks, [&](int64_t task, int slot) {
      WorkMeter own(progress_);
      kernel.RunTask(call, task, Scratch(slot), own);
      own.Flush();
    });
  }

  void TakeExponent(DType dtype, const Step& step, WorkMeter& meter) {
    const Program::Buffer& output = program_.buffers[step.arrays.back().buffer];
    if (output.kind != Kind::kWorkspace || step.is_partial) return;
    const Magnitude magnitude =
        Normalize(dtype, {memory_ + output.position, static_cast<size_t>(output.bytes)}, meter);
    exponent_ += magnitude.exponent.value_or(0);
    if (magnitude.is_spread) is_spread_ = true;
  }

  std::byte* Scratch(int slot) const {
    const int64_t workspace =
        data_.places != nullptr ? data_.places->workspace_bytes : program_.workspace_bytes;
    return memory_ + workspace + slot * program_.scratch_bytes;
  }

  std::byte* AddressOf(const Location& location) const {
    const Program::Buffer& buffer = program_.buffers[location.buffer];
    void* start = buffer.constant.data;
    if (buffer.kind == Kind::kInput) start = const_cast<void*>(data_.inputs[buffer.position]);
    if (buffer.kind == Kind::kOutput) start = data_.outputs[buffer.position];
    if (buffer.kind == Kind::kWorkspace) {
      start = memory_ +
              (program_.stack.empty() ? buffer.position : data_.places->positions[location.buffer]);
    }
    return static_cast<std::byte*>(start) +
           (data_.sizes != nullptr ? (*data_.sizes)(location.offset) : location.offset.example());
  }

  const Program& program_;
  const CallData& data_;
  std::byte* memory_;
  WorkMeter::Shared& progress_;
  bool stops_if_spread_;
  std::atomic<int64_t> exponent_ = 0;
  std::atomic<bool> is_spread_ = false;
};

}  // namespace

int64_t ChargedBytes(int64_t bytes) { return bytes <= kStackBytes ? 0 : bytes; }

void RunProgram(const Program& program, const CallData& data, MemoryBudget& budget) {
  const CallContext& context = CurrentContext();
  context.ThrowIfStopped();
  WorkMeter::Shared progress{context, program.cycles};
  WorkMeter meter(progress);
  const int64_t bytes = ChargedBytes(program.bytes());
  if (bytes == 0) {
    alignas(kCacheLineBytes) std::array<std::byte, kStackBytes> memory;
    RunProgramIn(memory.data(), program, data, meter);
    return;
  }
  const Reservation reservation = budget.Reserve(bytes, "the contraction's workspace");
  const PooledBuffer memory(bytes);
  RunProgramIn(memory.data(), program, data, meter);
}

TakenOut RunProgramIn(std::byte* memory, const Program& program, const CallData& data,
                      WorkMeter& meter, bool stops_if_spread) {
  Executor executor(program, data, memory, meter.shared(), stops_if_spread);
  executor.Run(meter);
  return executor.taken_out();
}

}  // namespace einloom
