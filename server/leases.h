// Leases, as lease.proto describes them: who owns a call's transfers, and whose turn it is.
//
// What a piece of work needs is known only once its operands have arrived, so callers that waited
// with their uploads in place could deadlock. Instead all start at once, and one that finds the
// memory taken by others gives up all that it has, queues, and starts over. If that happens twice,
// its third try has the budget to itself, so only work that can't fit at all is refused.
// Spare handles never stand in its way: an idle one is evicted, and one in use counts as its
// user's memory. Thread-safe.
#ifndef SERVER_LEASES_H_
#define SERVER_LEASES_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/memory_budget.h"
#include "engine/core/memory_watcher.h"
#include "server/handle_table.h"

namespace einloom {

struct LeaseLimits {
  int64_t held = 0;    // Leases that are held at once.
  int64_t queued = 0;  // Those of them that wait.
  // After so long without a call, nobody waits for a lease, and it ends unless it is held.
  std::chrono::duration<double> stall;
};

class Leases {
  struct Lease;

 public:
  // One call under a lease. It must stay on the thread that does the call's work.
  class Call {
   public:
    // Throws Error (kInvalidArgument) for a malformed name.
    Call(Leases& leases, std::string_view name);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    // Ties a leased or a spare handle to the lease.
    void Own(const std::string& handle, int64_t bytes);

    // The lease's, whichever of its calls made them.
    std::vector<std::string> handles() const;

    // Call it before using a handle. It may throw as taking memory does.
    void BeforeUsing(const std::string& handle);

    // For a call that has failed. Returns true, having ended the lease's handles, if that was for
    // want of its turn.
    bool Abort();

   private:
    void Count(int64_t bytes);
    void BeforeTaking(int64_t bytes);
    void BeforeRefusal(int64_t bytes);
    [[noreturn]] void Yield(bool is_short);

    Leases& leases_;
    const std::shared_ptr<Lease> lease_;
    bool yielded_ = false;
    bool was_short_ = false;
    const MemoryWatcher watcher_;
  };

  // The arguments must outlive it.
  Leases(MemoryBudget& budget, HandleTable& handles, const LeaseLimits& limits);

  // Keeps a lease while `is_wanted`, and then ends it. Calls `start` each time that it may start.
  // Throws Error for a wrong request, a full queue, or a wait of over `wait_seconds` unless that is
  // 0.
  void Hold(std::string_view name, double wait_seconds, const std::function<bool()>& is_wanted,
            const std::function<void()>& start);

  // Ends the leases that nobody holds or uses.
  void Sweep();

  int64_t queued() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::shared_ptr<Lease> Enter(std::string_view name);
  void Leave(Lease& lease);
  void AwaitTurn(std::unique_lock<std::mutex>& lock, Lease& lease, double wait_seconds,
                 const std::function<bool()>& is_wanted);

  // The mutex must be held for these.
  std::shared_ptr<Lease> Find(std::string_view name);
  bool IsStalled(const Lease& lease) const;
  bool HasRoomFor(const Lease& lease, int64_t bytes) const;
  std::vector<Lease*> LargeOnesBeside(const Lease& lease) const;
  void MakeLarge(Lease& lease);

  MemoryBudget& budget_;
  HandleTable& handles_;
  const LeaseLimits limits_;
  mutable std::mutex mutex_;  // Guards what follows, and every Lease.
  std::condition_variable changed_;
  std::map<std::string, std::shared_ptr<Lease>, std::less<>> leases_;
  std::list<const Lease*> queue_;
  int64_t held_ = 0;
  Clock::time_point settled_at_;  // Until then, no large work starts beside other large work.
};

}  // namespace einloom

#endif  // SERVER_LEASES_H_
