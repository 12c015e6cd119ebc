// One pass over memory: a product, a permute or a conversion, with its strides and kernels fixed.
// It is cut into tasks that may run in any order, on any threads, and give the same bits.
#ifndef ENGINE_EXEC_STEP_KERNEL_H_
#define ENGINE_EXEC_STEP_KERNEL_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "base/cancellation.h"
#include "engine/core/machine.h"
#include "engine/kernels/isa.h"
#include "engine/kernels/plain.h"

namespace einloom {

namespace value {
class KernelCache;
}

// What a program is made for.
struct Target {
  Isa isa = Isa::kScalar;
  int threads = 1;
  Machine machine;
  value::KernelCache* kernels = nullptr;  // If null, no kernel is compiled.
  int64_t budget_bytes = INT64_MAX;       // For all calls together.
};

inline bool HasSimdKernels(DType dtype, Isa isa) {
  return isa != Isa::kScalar && KindOf(dtype) >= DTypeKind::kFloat;
}

// Work under this many cycles is done before a second thread would have woken.
inline constexpr double kParallelCycles = 50e3;

// How many tasks to make of `units` equal pieces of work that take `cycles` in all.
inline int64_t TaskCount(int64_t units, double cycles, int threads) {
  if (threads == 1 || cycles < kParallelCycles) return 1;
  // More tasks than threads even out a core that is slow or late.
  const auto rounds = static_cast<int64_t>(std::clamp(cycles / threads / 200e3, 1.0, 48.0));
  return std::min(units, rounds * threads);
}

// Counts one task's work, and every millisecond or so polls for cancellation and tells progress.
class WorkMeter {
 public:
  struct Shared {
    const CallContext& context;
    double total_cycles;
    std::atomic<double> done_cycles = 0;
  };

  explicit WorkMeter(Shared& shared) : shared_(shared) {}
  WorkMeter(const WorkMeter&) = delete;
  WorkMeter& operator=(const WorkMeter&) = delete;

  void Add(double cycles) {
    pending_ += cycles;
    if (pending_ >= 2e6) Flush();
  }

  Shared& shared() const { return shared_; }

  void Flush() {
    const double done = shared_.done_cycles += pending_;
    pending_ = 0;
    shared_.context.ThrowIfStopped();
    shared_.context.ReportProgress("contracting", std::min(1.0, done / shared_.total_cycles));
  }

 private:
  Shared& shared_;
  double pending_ = 0;
};

inline constexpr size_t kMostInputs = 16;

struct StepCall {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  std::byte* c = nullptr;
  Scaling scaling;
  // If the step is run again and again on chunks, where it will find the next. Otherwise null.
  std::array<const std::byte*, 3> next = {};
  const std::byte* const* inputs = nullptr;  // All of them, for a step that has more than two.
};

struct StepSize {
  int64_t tasks = 1;
  int64_t scratch_bytes = 0;  // For each running task.
  double cycles = 0;          // Estimated, over all tasks.
};

class StepKernel {
 public:
  virtual ~StepKernel() = default;

  virtual void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
                       WorkMeter& meter) const = 0;

  void RunAllTasks(const StepCall& call, std::byte* scratch, WorkMeter& meter) const {
    for (int64_t task = 0; task < size_.tasks; ++task) RunTask(call, task, scratch, meter);
  }

  // The kernel and its blocking, for people.
  virtual std::string Describe() const = 0;

  const StepSize& size() const { return size_; }

 protected:
  StepSize size_;
};

}  // namespace einloom

#endif  // ENGINE_EXEC_STEP_KERNEL_H_
