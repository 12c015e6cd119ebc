// A kernel that gets faster as it is used. The model's choice runs first. Once the step has taken
// long enough to repay the trouble, its candidates each get a trial, and the quickest stays. All
// candidates add in the same order, so no result ever shows which of them ran. Thread-safe.
#ifndef ENGINE_EXEC_TUNED_KERNEL_H_
#define ENGINE_EXEC_TUNED_KERNEL_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/exec/nest.h"
#include "engine/exec/step_kernel.h"

namespace einloom {

class TunedKernel {
 public:
  // It may return null.
  using Maker = std::function<std::unique_ptr<StepKernel>()>;

  struct Candidates {
    std::function<std::vector<Maker>()> list;  // The likeliest first.
    Maker compiled;                            // Takes tens of milliseconds to make.
    int64_t scratch_bytes = 0;                 // One that needs more is passed over.
    Background* background = nullptr;          // Where `compiled` is made, if not in a call.
  };

  struct Trial {
    std::shared_ptr<const StepKernel> kernel;  // Null if this run is not to be timed.
    size_t entry = 0;
  };

  TunedKernel(std::vector<Nest> nests, std::unique_ptr<StepKernel> first)
      : TunedKernel(std::move(nests), std::move(first), {}) {}
  TunedKernel(std::vector<Nest> nests, std::unique_ptr<StepKernel> first, Candidates candidates);

  // What it computes, in turn. An opaque kernel has none.
  const std::vector<Nest>& nests() const { return nests_; }
  // That of its compiled candidate, even before its trial, or else that of the best.
  void VisitCode(const StepKernel::CodeVisitor& visit) const;

  // Of the first kernel, but with the scratch of the largest candidate.
  const StepSize& size() const { return size_; }
  const StepKernel& best() const { return *best_.load(std::memory_order_acquire); }

  // Calls run(kernel), with the best kernel so far or with one on trial.
  template <typename Runner>
  void Run(const Runner& run) {
    const int64_t untimed = untimed_.load(std::memory_order_relaxed);
    if (untimed > 0) {
      // Threads may lose each other's counts, which only delays a trial.
      if (untimed != kSettled) untimed_.store(untimed - 1, std::memory_order_relaxed);
      return run(best());
    }
    const Trial trial = Begin();
    if (!trial.kernel) return run(best());
    const auto start = std::chrono::steady_clock::now();
    run(*trial.kernel);
    End(trial, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }

  // The two halves of a timed run.
  Trial Begin();
  void End(const Trial& trial, double seconds);

 private:
  static constexpr int64_t kSettled = INT64_MAX;

  struct Entry {
    Maker make;
    std::shared_ptr<const StepKernel> kernel;  // Null before it is made, and after it has lost.
    double seconds = 1e300;                    // Its best.
    int runs = 0;
  };

  bool NextRound();
  bool IsCompiled();
  void Wait(double seconds);

  const std::vector<Nest> nests_;
  const Maker compiled_;
  StepSize size_;
  std::atomic<const StepKernel*> best_;
  std::atomic<int64_t> untimed_ = kSettled;  // The runs before the next trial.

  std::mutex mutex_;  // Guards the members below.
  Candidates candidates_;
  std::future<std::unique_ptr<StepKernel>> compiling_;
  std::vector<Entry> entries_;
  // All that have been `best_`, since another thread may still be running one.
  std::vector<std::shared_ptr<const StepKernel>> leaders_;
  std::vector<size_t> queue_;  // The entries that this round has yet to time, the next one last.
  size_t leader_ = 0;
  int round_ = 0;
  double spent_seconds_ = 0;
};

}  // namespace einloom

#endif  // ENGINE_EXEC_TUNED_KERNEL_H_
