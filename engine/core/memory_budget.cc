#include "engine/core/memory_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <utility>

#include "base/cancellation.h"
#include "engine/core/machine.h"
#include "engine/core/memory_watcher.h"
#include "engine/core/shape.h"
#include "engine/core/shortage.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;

// Such work would spend longer on its admission than it holds the memory.
constexpr int64_t kNegligibleBytes = 64 << 10;
// Work that needs no more than this share of the budget passes those that wait. Larger work keeps
// its place, or a stream of it could starve the largest.
constexpr int64_t kSmallShare = 32;
// Beside other admitted work, large work leaves this share free, for small requests and for what is
// charged as it is allocated.
constexpr int64_t kSpareShare = 8;
// A result is held for a moment after its work has ended, while it is sent.
constexpr std::chrono::seconds kHandOver{1};
// Neither a cancel nor the end of a Reservation wakes those that wait.
constexpr std::chrono::milliseconds kPollPeriod{5};

thread_local Admission* current = nullptr;
thread_local const MemoryWatcher* watcher = nullptr;

void BeforeTaking(const MemoryBudget& budget, int64_t bytes) {
  const MemoryWatcher::Hooks* const hooks = MemoryWatcher::HooksFor(budget);
  if (hooks != nullptr && bytes > 0 && bytes <= budget.limit()) hooks->before_taking(bytes);
}

void BeforeRefusal(const MemoryBudget& budget, int64_t bytes) {
  const MemoryWatcher::Hooks* const hooks = MemoryWatcher::HooksFor(budget);
  if (hooks != nullptr && bytes <= budget.limit()) hooks->before_refusal(bytes);
}

// Returns a reservation's `used` so that its bytes count as held by this thread's work, if that is
// watched, for as long as the result lives.
std::shared_ptr<std::atomic<int64_t>> CountAsHeld(std::shared_ptr<std::atomic<int64_t>> used,
                                                  int64_t bytes) {
  const ShortageWatch* const watch = CurrentShortageWatch();
  if (watch == nullptr) return used;
  *watch->held_bytes += bytes;
  return {used.get(), [used, held = watch->held_bytes, bytes](auto* /*used*/) { *held -= bytes; }};
}

}  // namespace

MemoryWatcher::MemoryWatcher(const MemoryBudget& budget, Hooks hooks)
    : budget_(budget), hooks_(std::move(hooks)), outer_(std::exchange(watcher, this)) {}

MemoryWatcher::~MemoryWatcher() { watcher = outer_; }

const MemoryWatcher::Hooks* MemoryWatcher::HooksFor(const MemoryBudget& budget) {
  return watcher != nullptr && &watcher->budget_ == &budget ? &watcher->hooks_ : nullptr;
}

struct MemoryBudget::Queue {
  explicit Queue(int64_t most) : most(most) {}

  const int64_t most;
  std::mutex mutex;  // Guards what follows.
  std::condition_variable changed;
  std::list<const Admission*> waiting;
  int64_t admitted_bytes = 0;
  // Of the admissions that ended within kHandOver of each other, and the last of those ends.
  int64_t ended_bytes = 0;
  Clock::time_point last_end;
};

MemoryBudget::MemoryBudget(int64_t limit_bytes, int64_t max_queued)
    : limit_(limit_bytes > 0 ? limit_bytes : ThisMachine().memory_bytes / 5 * 4),
      used_(std::make_shared<std::atomic<int64_t>>(0)),
      queue_(std::make_shared<Queue>(max_queued)) {}

bool MemoryBudget::TryTake(int64_t bytes) {
  int64_t before = used();
  do {
    if (bytes > limit_ - before) return false;
  } while (!used_->compare_exchange_weak(before, before + bytes, std::memory_order_relaxed));
  return true;
}

// Only a full queue has `more` to say.
void MemoryBudget::RefuseBytes(int64_t bytes, std::string_view what, std::string_view more) const {
  ThrowShortage(more.empty() ? Lack::kBudget : Lack::kQueue,
                fmt::format("{} needs {}, but {} of the memory budget of {} is free{}", what,
                            FormatBytes(static_cast<double>(bytes)),
                            FormatBytes(static_cast<double>(limit_ - used())),
                            FormatBytes(static_cast<double>(limit_)), more),
                bytes);
}

Reservation MemoryBudget::Reserve(int64_t bytes, std::string_view what) {
  const bool admitted = current != nullptr && &current->budget_ == this;
  const int64_t set_aside = admitted ? std::min(bytes, current->unspent_.bytes_) : 0;
  BeforeTaking(*this, bytes - set_aside);
  if (!TryTake(bytes - set_aside)) {
    BeforeRefusal(*this, bytes);
    RefuseBytes(bytes, what, "");
  }
  Reservation reservation;
  reservation.used_ = used_;
  reservation.bytes_ = bytes - set_aside;
  if (set_aside > 0) {
    current->unspent_.bytes_ -= set_aside;
    // What admitted work frees is set aside again, or a waiting request would take it.
    reservation.used_ = {used_.get(), [used = used_, set_aside, lender = current](auto* /*used*/) {
                           if (current == lender && current->unspent_.used_ == used) {
                             current->unspent_.bytes_ += set_aside;
                           } else {
                             used->fetch_sub(set_aside, std::memory_order_relaxed);
                           }
                         }};
  }
  reservation.used_ = CountAsHeld(std::move(reservation.used_), bytes);
  return reservation;
}

void MemoryBudget::CheckFits(int64_t bytes, std::string_view what) const {
  if (bytes > limit_) RefuseBytes(bytes, what, "");
}

int64_t MemoryBudget::queued() const {
  const std::lock_guard lock(queue_->mutex);
  return std::ssize(queue_->waiting);
}

Admission::Admission(MemoryBudget& budget, int64_t bytes, std::string_view what,
                     const CallContext& context)
    : budget_(budget) {
  if ((bytes <= kNegligibleBytes && bytes <= budget.limit() - budget.used()) || current != nullptr)
    return;
  budget.CheckFits(bytes, what);
  BeforeTaking(budget, bytes);
  bytes_ = bytes;
  Wait(what, context);
  unspent_.used_ = budget.used_;
  unspent_.bytes_ = bytes;
  current = this;
}

void Admission::Wait(std::string_view what, const CallContext& context) {
  MemoryBudget::Queue& queue = *budget_.queue_;
  std::unique_lock lock(queue.mutex);
  const auto try_to_enter = [&] {
    if (bytes_ > budget_.limit() / kSmallShare) {
      const bool has_turn = queue.waiting.empty() || queue.waiting.front() == this;
      const bool can_wait = queue.most > 0 && queue.admitted_bytes > 0;
      const int64_t spare = can_wait ? budget_.limit() / kSpareShare : 0;
      if (!has_turn || bytes_ > budget_.limit() - budget_.used() - spare) return false;
    }
    if (!budget_.TryTake(bytes_)) return false;
    queue.admitted_bytes += bytes_;
    return true;
  };
  if (try_to_enter()) return;

  // A steady flow of other work must not keep up the hope of one that will never fit.
  Clock::time_point hopeful_until =
      Clock::now() < queue.last_end + kHandOver &&
              bytes_ <= budget_.limit() - budget_.used() + queue.ended_bytes
          ? Clock::now() + kHandOver
          : Clock::now();
  const auto has_hope = [&] {
    if (bytes_ <= budget_.limit() - budget_.used() + queue.admitted_bytes)
      hopeful_until = Clock::now() + kHandOver;
    return Clock::now() < hopeful_until;
  };
  const auto give_up = [&] {
    BeforeRefusal(budget_, bytes_);
    budget_.RefuseBytes(bytes_, what, "");
  };
  if (!has_hope() || queue.most == 0) give_up();
  if (std::ssize(queue.waiting) >= queue.most) {
    budget_.RefuseBytes(
        bytes_, what,
        fmt::format(
            ", and the queue for it is full, with {} requests (--max-queue); try again later",
            queue.most));
  }
  const auto place = queue.waiting.insert(queue.waiting.end(), this);
  const auto leave = [&] {
    queue.waiting.erase(place);
    queue.changed.notify_all();
  };
  try {
    while (!try_to_enter()) {
      // Behind another, its turn is yet to come.
      if (!has_hope() && queue.waiting.front() == this) give_up();
      queue.changed.wait_for(lock, kPollPeriod);
      lock.unlock();
      context.ThrowIfStopped();
      lock.lock();
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    leave();
    throw;
  }
  leave();
}

Admission::~Admission() {
  if (bytes_ == 0) return;
  current = nullptr;
  unspent_ = {};
  MemoryBudget::Queue& queue = *budget_.queue_;
  const std::lock_guard lock(queue.mutex);
  const Clock::time_point now = Clock::now();
  queue.admitted_bytes -= bytes_;
  queue.ended_bytes =
      std::min(budget_.limit() - bytes_, now < queue.last_end + kHandOver ? queue.ended_bytes : 0) +
      bytes_;
  queue.last_end = now;
  queue.changed.notify_all();
}

}  // namespace einloom
