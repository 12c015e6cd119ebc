// What runs a step, with its strides fixed. Its work is cut into tasks that may run in any order,
// on any threads, and give the same bits.
#ifndef ENGINE_EXEC_STEP_KERNEL_H_
#define ENGINE_EXEC_STEP_KERNEL_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/cancellation.h"
#include "engine/core/machine.h"
#include "engine/kernels/isa.h"
#include "engine/kernels/plain.h"
#include "engine/kernels/table.h"

namespace einloom {

namespace value {
class KernelCache;
class Program;
struct TargetCpu;
}  // namespace value

class Background;
class MemoryBudget;
class SizeValues;
class StepExporter;
class Workers;

// What a program is made for.
struct Target {
  Isa isa = Isa::kScalar;
  int threads = 1;
  Machine machine;
  value::KernelCache* kernels = nullptr;  // If null, no kernel is compiled.
  int64_t budget_bytes = INT64_MAX;       // For all calls together.
  DotProducts dots;
  Background* background = nullptr;  // For compiling. If null, the call that wants a kernel waits.
  // If not null, the code will be taken away to run on this CPU, so no step may be prebuilt.
  const value::TargetCpu* ahead = nullptr;
};

// Work under this many cycles is done before a second thread would have woken.
inline constexpr double kParallelCycles = 50e3;

// How many tasks to make of `units` equal pieces of work that take `cycles` in all.
inline int64_t TaskCount(int64_t units, double cycles, int threads) {
  if (threads == 1 || cycles < kParallelCycles) return 1;
  // More tasks than threads even out a core that is slow or late, but each starts with a cold
  // cache.
  constexpr double kCyclesOfTask = 200e3;
  constexpr double kMostRounds = 48;
  const auto rounds =
      static_cast<int64_t>(std::clamp(cycles / threads / kCyclesOfTask, 1.0, kMostRounds));
  return std::min(units, rounds * threads);
}

// About a millisecond.
inline constexpr double kCyclesBetweenPolls = 2e6;

// Counts one task's work, and now and then polls for cancellation and tells progress.
class WorkMeter {
 public:
  struct Shared {
    const CallContext& context;
    double total_cycles;  // If 0, no progress is told.
    std::atomic<double> done_cycles = 0;
  };

  explicit WorkMeter(Shared& shared) : shared_(shared) {}
  WorkMeter(const WorkMeter&) = delete;
  WorkMeter& operator=(const WorkMeter&) = delete;

  void Add(double cycles) {
    pending_ += cycles;
    if (pending_ >= kCyclesBetweenPolls) Flush();
  }

  Shared& shared() const { return shared_; }

  void Flush() {
    const double done = shared_.done_cycles += pending_;
    pending_ = 0;
    shared_.context.ThrowIfStopped();
    if (shared_.total_cycles > 0)
      shared_.context.ReportProgress("contracting", std::min(1.0, done / shared_.total_cycles));
  }

 private:
  Shared& shared_;
  double pending_ = 0;
};

struct StepCall {
  // Of a product or a copy.
  const std::byte* a() const { return arrays[0]; }
  const std::byte* b() const { return arrays[1]; }
  std::byte* c() const { return arrays.back(); }

  std::span<std::byte* const> arrays;  // The element at index 0 of each.
  Scaling scaling;
  // If the step is run again and again on chunks, where it will find the next. Otherwise null.
  std::array<const std::byte*, 3> next = {};
  // For a kernel that starts threads or allocates for itself.
  Workers* workers = nullptr;
  MemoryBudget* budget = nullptr;
  const SizeValues* sizes = nullptr;  // Every step of a model has them.
};

struct StepSize {
  int64_t tasks = 1;
  int64_t scratch_bytes = 0;    // For each running task.
  double cycles = 0;            // Estimated, over all tasks.
  bool starts_threads = false;  // Its one task may share out work among the call's workers.
  int64_t table_bytes = 0;      // What the kernel itself holds.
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
  // Shows the code that was generated for it, if any.
  using CodeVisitor = std::function<void(const value::Program&)>;
  virtual void VisitCode(const CodeVisitor& /*visit*/) const {}

  // Says how compiled code runs it without the engine. Returns false if it can't.
  virtual bool Export(StepExporter& /*exporter*/) const { return false; }

  const StepSize& size() const { return size_; }

 protected:
  StepSize size_;
};

}  // namespace einloom

#endif  // ENGINE_EXEC_STEP_KERNEL_H_
