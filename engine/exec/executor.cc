#include "engine/exec/executor.h"

#include <array>
#include <atomic>
#include <complex>

#include "engine/core/element.h"
#include "engine/core/memory_pool.h"
#include "engine/core/parallel.h"
#include "engine/exec/rescale.h"

namespace einloom {
namespace {

// A call that needs no more than this allocates nothing but its result.
constexpr int64_t kStackBytes = 32 << 10;

const void* ZeroOfAnyType() {
  static constexpr std::complex<double> kZero = 0;
  return &kZero;
}

const void* OneOf(DType dtype) {
  return VisitDType(dtype, []<typename T>(T) -> const void* {
    static const T one = ConvertElement<T>(1);
    return &one;
  });
}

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
    if (program_.slots == 1) {
      RunInOrder({0, std::ssize(program_.steps)}, 0, meter);
      return;
    }
    Workers own_workers(program_.slots);
    Workers& workers = data_.workers != nullptr ? *data_.workers : own_workers;
    const std::vector<IndexRange>& branches = program_.branches;
    workers.ParallelFor(std::ssize(branches), [&](int64_t branch, int slot) {
      WorkMeter own(progress_);
      RunInOrder(branches[branch], slot, own);
      own.Flush();
    });
    for (int64_t i = branches.empty() ? 0 : branches.back().end;
         i < std::ssize(program_.steps) && !has_stopped(); ++i) {
      TunedKernel& tuned = *program_.steps[i].step;
      if (tuned.size().tasks == 1) {
        RunInOrder({i, i + 1}, 0, meter);
        continue;
      }
      Inputs inputs;
      const StepCall call = CallOf(program_.steps[i], inputs);
      tuned.Run([&](const StepKernel& step) {
        workers.ParallelFor(step.size().tasks, [&](int64_t task, int slot) {
          WorkMeter own(progress_);
          step.RunTask(call, task, Scratch(slot), own);
          own.Flush();
        });
      });
      if (program_.normalized) TakeExponent(*program_.normalized, program_.steps[i], meter);
    }
  }

 private:
  using Inputs = std::array<const std::byte*, kMostInputs>;

  bool has_stopped() const { return stops_if_spread_ && is_spread_; }

  void RunInOrder(IndexRange steps, int slot, WorkMeter& meter) {
    for (int64_t i = steps.begin; i < steps.end && !has_stopped(); ++i) {
      Inputs inputs;
      const StepCall call = CallOf(program_.steps[i], inputs);
      program_.steps[i].step->Run(
          [&](const StepKernel& step) { step.RunAllTasks(call, Scratch(slot), meter); });
      if (program_.normalized) TakeExponent(*program_.normalized, program_.steps[i], meter);
    }
  }

  void TakeExponent(DType dtype, const Step& step, WorkMeter& meter) {
    if (step.output.kind != Place::Kind::kWorkspace || step.is_partial) return;
    const std::span output(memory_ + step.output.offset, static_cast<size_t>(step.workspace_bytes));
    const Magnitude magnitude = Normalize(dtype, output, meter);
    exponent_ += magnitude.exponent.value_or(0);
    if (magnitude.is_spread) is_spread_ = true;
  }

  std::byte* Scratch(int slot) const {
    return memory_ + program_.workspace_bytes + slot * program_.scratch_bytes;
  }

  const std::byte* Input(const Place& place) const {
    const void* address = memory_ + place.offset;
    if (place.kind == Place::Kind::kOperand) address = data_.operands[place.index];
    if (place.kind == Place::Kind::kZero) address = ZeroOfAnyType();
    if (place.kind == Place::Kind::kOne) address = OneOf(static_cast<DType>(place.index));
    return static_cast<const std::byte*>(address);
  }

  StepCall CallOf(const Step& step, Inputs& inputs) const {
    for (size_t i = 0; i < step.inputs.size(); ++i) inputs[i] = Input(step.inputs[i]);
    const bool is_result = step.output.kind == Place::Kind::kResult;
    return {.a = inputs[0],
            .b = inputs[1],
            .c = is_result ? static_cast<std::byte*>(data_.result) : memory_ + step.output.offset,
            .scaling = step.scaled ? data_.scaling : Scaling(),
            .inputs = inputs.data()};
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

void RunProgram(const Program& program, const CallData& data, MemoryBudget& budget,
                 const CallContext& context) {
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
