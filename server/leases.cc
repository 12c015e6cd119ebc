#include "server/leases.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/refuse.h"
#include "engine/core/shortage.h"

namespace einloom {
namespace {

// Work that takes no more than this share of the budget never waits for a turn, and nobody waits
// for it. Even --max-calls of them leave most of the budget free.
constexpr int64_t kSmallShare = 1024;
// After so many shortages a lease waits until it is alone. Before that it may start beside others,
// or one long job would hold up all the rest.
constexpr int kShortagesBeforeAlone = 2;
// The time that work which was short of memory gets to take what it needs, before the next starts.
constexpr std::chrono::seconds kSettleTime{1};
// Nothing wakes a holder when its caller leaves, or when memory is freed.
constexpr std::chrono::milliseconds kPollPeriod{10};
// Room beyond the limit for holders whose callers have left within that time.
constexpr int64_t kEndingHolds = 64;
constexpr size_t kShortestName = 16;
constexpr size_t kLongestName = 64;

}  // namespace

struct Leases::Lease {
  std::string name;
  int64_t calls = 0;  // In progress, apart from Hold.
  Clock::time_point last_active;
  bool is_held = false;
  bool has_ended = false;
  bool needs_turn = false;
  int shortages = 0;

  // Of the present try, or the last one while it waits:
  std::vector<std::string> handles;
  int64_t handle_bytes = 0;
  int64_t taken = 0;  // All that it has asked for, freed or not, up to the budget's limit.
  bool is_large = false;
  bool had_company = false;  // Of other large work.
};

Leases::Call::Call(Leases& leases, std::string_view name)
    : leases_(leases),
      lease_(leases.Enter(name)),
      watcher_(leases.budget_, {[this](int64_t bytes) { BeforeTaking(bytes); },
                                [this](int64_t bytes) { BeforeRefusal(bytes); }}) {}

Leases::Call::~Call() { leases_.Leave(*lease_); }

void Leases::Call::Own(const std::string& handle, int64_t bytes) {
  const std::lock_guard lock(leases_.mutex_);
  lease_->handles.push_back(handle);
  lease_->handle_bytes += bytes;
}

std::vector<std::string> Leases::Call::handles() const {
  const std::lock_guard lock(leases_.mutex_);
  return lease_->handles;
}

void Leases::Call::BeforeUsing(const std::string& handle) {
  Count(leases_.handles_.SpareBytesOf(handle));
}

void Leases::Call::BeforeTaking(int64_t bytes) {
  Count(bytes);
  leases_.handles_.MakeRoom(bytes);
}

void Leases::Call::Count(int64_t bytes) {
  const int64_t limit = leases_.budget_.limit();
  const std::lock_guard lock(leases_.mutex_);
  lease_->taken += std::min(bytes, limit - lease_->taken);
  if (lease_->is_large || lease_->taken <= limit / kSmallShare) return;
  if (!leases_.queue_.empty() || !leases_.HasRoomFor(*lease_, 0)) Yield(/*is_short=*/false);
  leases_.MakeLarge(*lease_);
}

void Leases::Call::BeforeRefusal(int64_t bytes) {
  const int64_t room = leases_.budget_.limit() - leases_.handles_.kept_bytes();
  const std::lock_guard lock(leases_.mutex_);
  const bool others_may_have_it = lease_->had_company || !leases_.LargeOnesBeside(*lease_).empty();
  if (others_may_have_it && bytes <= room - lease_->handle_bytes && leases_.limits_.queued > 0 &&
      lease_->shortages < kShortagesBeforeAlone) {
    Yield(/*is_short=*/true);
  }
}

// As a cancel, since work that meets a refusal may go on in some lesser way.
void Leases::Call::Yield(bool is_short) {
  yielded_ = true;
  was_short_ = is_short;
  throw Error(ErrorCode::kCancelled,
              "other calls have the memory; wait for the lease's turn, and start over");
}

bool Leases::Call::Abort() {
  if (!yielded_) return false;
  std::unique_lock lock(leases_.mutex_);
  const std::vector<std::string> handles = std::exchange(lease_->handles, {});
  lock.unlock();
  for (const std::string& handle : handles) leases_.handles_.Release(handle);
  lock.lock();
  lease_->handle_bytes = 0;
  lease_->is_large = false;
  lease_->needs_turn = true;
  if (was_short_) {
    ++lease_->shortages;
    leases_.settled_at_ = Clock::now() + kSettleTime;
  }
  leases_.changed_.notify_all();
  return true;
}

Leases::Leases(MemoryBudget& budget, HandleTable& handles, const LeaseLimits& limits)
    : budget_(budget), handles_(handles), limits_(limits) {}

void Leases::Hold(std::string_view name, double wait_seconds,
                  const std::function<bool()>& is_wanted, const std::function<void()>& start) {
  std::unique_lock lock(mutex_);
  if (held_ >= limits_.held + kEndingHolds) {
    ThrowShortage(Lack::kQueue,
                  fmt::format("the daemon is at its limit of {} calls at once (--max-calls); try "
                              "again later",
                              limits_.held));
  }
  const std::shared_ptr<Lease> lease = Find(name);
  if (lease->is_held) Refuse("the lease is held already");
  lease->is_held = true;
  ++held_;
  const auto end = [&] {
    if (!lock.owns_lock()) lock.lock();
    --held_;
    queue_.remove(lease.get());
    lease->is_held = false;
    lease->has_ended = true;
    ++lease->calls;
    lock.unlock();
    Leave(*lease);
  };
  // Both callbacks go into gRPC, which other calls must not wait for.
  const auto unlocked = [&lock](const auto& callback) {
    lock.unlock();
    const bool result = callback();
    lock.lock();
    return result;
  };
  const auto still_wanted = [&] { return unlocked(is_wanted); };
  try {
    for (bool is_first = true; still_wanted(); is_first = false) {
      if (!is_first && !lease->needs_turn) {
        changed_.wait_for(lock, kPollPeriod);
        continue;
      }
      if (lease->needs_turn) AwaitTurn(lock, *lease, wait_seconds, still_wanted);
      if (lease->needs_turn) break;
      lock.unlock();
      start();
      lock.lock();
    }
  } catch (...) {
    end();
    throw;
  }
  end();
}

void Leases::AwaitTurn(std::unique_lock<std::mutex>& lock, Lease& lease, double wait_seconds,
                       const std::function<bool()>& is_wanted) {
  if (std::ssize(queue_) >= limits_.queued) {
    ThrowShortage(Lack::kQueue,
                  fmt::format("other calls have the memory, and the queue for it is full, with {} "
                              "requests (--max-queue); try again later",
                              limits_.queued));
  }
  const Clock::time_point since = Clock::now();
  queue_.push_back(&lease);
  while (queue_.front() != &lease || !HasRoomFor(lease, lease.taken)) {
    if (wait_seconds > 0 && Clock::now() - since > std::chrono::duration<double>(wait_seconds)) {
      throw Error(ErrorCode::kDeadlineExceeded,
                  fmt::format("other calls had the memory for over {} s", wait_seconds));
    }
    changed_.wait_for(lock, kPollPeriod);
    if (!is_wanted()) return;
  }
  queue_.pop_front();
  lease.needs_turn = false;
  lease.taken = 0;
  lease.had_company = false;
  lease.last_active = Clock::now();
  MakeLarge(lease);
  if (lease.shortages > 0) settled_at_ = lease.last_active + kSettleTime;
  changed_.notify_all();
}

void Leases::Sweep() {
  std::vector<std::shared_ptr<Lease>> abandoned;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [name, lease] : leases_) {
      if (lease->is_held || !IsStalled(*lease)) continue;
      lease->has_ended = true;
      ++lease->calls;
      abandoned.push_back(lease);
    }
  }
  for (const std::shared_ptr<Lease>& lease : abandoned) Leave(*lease);
}

int64_t Leases::queued() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(queue_);
}

std::shared_ptr<Leases::Lease> Leases::Enter(std::string_view name) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Lease> lease = Find(name);
  ++lease->calls;
  return lease;
}

// The last call to leave a lease that is over clears it away. Its memory is freed first, since
// those that wait take a lease that has gone for one that holds nothing.
void Leases::Leave(Lease& lease) {
  std::unique_lock lock(mutex_);
  while (lease.calls == 1 && lease.has_ended && !lease.handles.empty()) {
    const std::vector<std::string> handles = std::exchange(lease.handles, {});
    lock.unlock();
    for (const std::string& handle : handles) handles_.EndLease(handle);
    lock.lock();
  }
  lease.last_active = Clock::now();
  if (--lease.calls > 0 || lease.is_held) return;
  if (!lease.has_ended && (lease.needs_turn || !lease.handles.empty())) return;
  if (lease.is_large) changed_.notify_all();
  leases_.erase(leases_.find(lease.name));
}

std::shared_ptr<Leases::Lease> Leases::Find(std::string_view name) {
  if (name.size() < kShortestName || name.size() > kLongestName) {
    Refuse("a lease has {} to {} characters, not {}", kShortestName, kLongestName, name.size());
  }
  if (const auto found = leases_.find(name); found != leases_.end()) return found->second;
  const auto lease =
      std::make_shared<Lease>(Lease{.name = std::string(name), .last_active = Clock::now()});
  return leases_.emplace(name, lease).first->second;
}

bool Leases::IsStalled(const Lease& lease) const {
  return lease.calls == 0 && Clock::now() - lease.last_active > limits_.stall;
}

bool Leases::HasRoomFor(const Lease& lease, int64_t bytes) const {
  const std::vector<Lease*> others = LargeOnesBeside(lease);
  if (others.empty()) return true;
  const auto must_be_alone = [](const Lease* one) {
    return one->shortages >= kShortagesBeforeAlone;
  };
  const int64_t lacking = bytes - (budget_.limit() - budget_.used());
  return !must_be_alone(&lease) && std::ranges::none_of(others, must_be_alone) &&
         Clock::now() >= settled_at_ && (lacking <= 0 || lacking <= handles_.idle_spare_bytes());
}

std::vector<Leases::Lease*> Leases::LargeOnesBeside(const Lease& lease) const {
  std::vector<Lease*> others;
  for (const auto& [name, other] : leases_) {
    if (other.get() != &lease && other->is_large && !IsStalled(*other))
      others.push_back(other.get());
  }
  return others;
}

void Leases::MakeLarge(Lease& lease) {
  lease.is_large = true;
  for (Lease* const other : LargeOnesBeside(lease)) lease.had_company = other->had_company = true;
}

}  // namespace einloom
