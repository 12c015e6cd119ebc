#include "engine/exec/tuned_kernel.h"

#include <algorithm>
#include <utility>

#include "base/call_scope.h"
#include "engine/core/background.h"

namespace einloom {
namespace {

constexpr double kCyclesPerSecond = 3e9;
// What a step must have taken before it may spend about a fifth as much on a search, or about as
// much on compiling.
constexpr double kSecondsBeforeSearch = 5e-3;
constexpr double kSecondsBeforeCompiling = 40e-3;
// One run of a short step says little: its code and tables are not in the cache yet.
constexpr double kSecondsOfTrial = 1e-3;
constexpr double kMostRunsOfTrial = 8;
// Timings are noisy, so those within this factor of the best are timed again.
constexpr double kCloseEnough = 1.15;
constexpr int kFinalRounds = 2;

}  // namespace

TunedKernel::TunedKernel(std::vector<Nest> nests, std::unique_ptr<StepKernel> first,
                         Candidates candidates)
    : nests_(std::move(nests)),
      compiled_(candidates.compiled),
      size_(first->size()),
      best_(first.get()),
      candidates_(std::move(candidates)) {
  size_.scratch_bytes = std::max(size_.scratch_bytes, candidates_.scratch_bytes);
  leaders_.push_back(std::move(first));
  if (!candidates_.list && !candidates_.compiled) return;
  entries_.push_back({.kernel = leaders_[0]});
  // The first run is never a trial, and is not timed, since it takes the page faults.
  const double runs = kSecondsBeforeSearch * kCyclesPerSecond / std::max(size_.cycles, 100.0);
  untimed_ = std::max<int64_t>(1, static_cast<int64_t>(runs));
  spent_seconds_ = kSecondsBeforeSearch;
  queue_ = {0};
}

void TunedKernel::VisitCode(const StepKernel::CodeVisitor& visit) const {
  const std::unique_ptr<StepKernel> compiled = compiled_ ? compiled_() : nullptr;
  (compiled ? *compiled : best()).VisitCode(visit);
}

void TunedKernel::Wait(double seconds) {
  untimed_ =
      static_cast<int64_t>(std::min(seconds / std::max(entries_[leader_].seconds, 1e-8), 1e9));
  spent_seconds_ += seconds;
}

// Starts on the compiled candidate. Once that is ready, `candidates_.compiled` hands it over.
bool TunedKernel::IsCompiled() {
  if (candidates_.background == nullptr) return true;
  if (!compiling_.valid()) {
    const auto task =
        std::make_shared<std::packaged_task<std::unique_ptr<StepKernel>()>>(compiled_);
    compiling_ = task->get_future();
    candidates_.background->Post([task] { (*task)(); });
    candidates_.compiled = [this] { return compiling_.get(); };
    return false;
  }
  return compiling_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

// Returns false if there is nothing to time for now.
bool TunedKernel::NextRound() {
  const auto enter = [&](Maker make) {
    queue_.insert(queue_.begin(), entries_.size());
    entries_.push_back({std::move(make)});
  };
  if (candidates_.compiled && spent_seconds_ >= kSecondsBeforeCompiling) {
    // No trial runs meanwhile, since the compiler would spoil its time.
    if (!IsCompiled()) {
      Wait(kSecondsOfTrial);
      return false;
    }
    enter(std::exchange(candidates_.compiled, nullptr));
    round_ = 0;
  } else if (candidates_.list) {
    for (Maker& make : std::exchange(candidates_.list, nullptr)()) enter(std::move(make));
  } else if (round_++ < kFinalRounds) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i].seconds > kCloseEnough * entries_[leader_].seconds)
        entries_[i].kernel = nullptr;
      if (entries_[i].kernel) queue_.push_back(i);
      entries_[i].runs = 0;
    }
    if (queue_.size() == 1) queue_.clear();
  } else if (candidates_.compiled) {
    Wait(kSecondsBeforeCompiling - spent_seconds_ + 1e-9);
    return false;
  } else {
    entries_.clear();
    untimed_ = kSettled;
    return false;
  }
  return true;
}

TunedKernel::Trial TunedKernel::Begin() {
  // While one thread searches or compiles, the others go on with the best so far.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return {};
  if (entries_.empty()) untimed_ = kSettled;
  while (!entries_.empty() && (!queue_.empty() || NextRound())) {
    if (queue_.empty()) continue;
    Entry& entry = entries_[queue_.back()];
    try {
      // A candidate is made once and serves every caller, so this one's deadline must not lose it.
      const CallContext endless;
      const CallScope scope(endless);
      if (entry.make) entry.kernel = std::exchange(entry.make, nullptr)();
    } catch (const std::exception&) {
      // Such as a system that allows no executable memory, or has no thread for the compiler. The
      // step works without this candidate.
      entry.kernel = nullptr;
    }
    if (entry.kernel && entry.kernel->size().scratch_bytes <= size_.scratch_bytes)
      return {entry.kernel, queue_.back()};
    entry.kernel = nullptr;
    queue_.pop_back();
  }
  return {};
}

void TunedKernel::End(const Trial& trial, double seconds) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || queue_.empty() || queue_.back() != trial.entry) return;
  Entry& entry = entries_[trial.entry];
  spent_seconds_ += seconds;
  entry.seconds = std::min(entry.seconds, seconds);
  if (++entry.runs >= std::min(kSecondsOfTrial / entry.seconds, kMostRunsOfTrial))
    queue_.pop_back();
  if (entry.seconds >= entries_[leader_].seconds) return;
  leader_ = trial.entry;
  leaders_.push_back(entry.kernel);
  best_.store(entry.kernel.get(), std::memory_order_release);
}

}  // namespace einloom
