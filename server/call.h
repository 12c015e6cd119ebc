// What every handler has in common, so that none of them repeats it: the token, the limit on calls,
// the deadline, the lease, stalled streams, the status and the record.
#ifndef SERVER_CALL_H_
#define SERVER_CALL_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/cancellation.h"
#include "base/error.h"
#include "server/leases.h"
#include "server/options.h"
#include "server/retry_judge.h"
#include "server/tokens.h"

namespace grpc {
class ServerContext;
class Status;
}  // namespace grpc

namespace einloom {

// For a stream that closed early.
[[noreturn]] void ThrowCallerLeft();

// One call in progress. Only its handler's thread uses it.
class RunningCall {
 public:
  RunningCall(grpc::ServerContext& rpc, double default_timeout_seconds);
  RunningCall(const RunningCall&) = delete;
  RunningCall& operator=(const RunningCall&) = delete;

  // It always has a deadline.
  const CallContext& context() const { return context_; }

  // Moves a default deadline back, for work that was asked to take so long.
  void Allow(double seconds);

  void ThrowIfCallerLeft() const;

  // Returns false at the end of the stream. Throws if the caller has left or stalls.
  template <typename Stream, typename Message>
  bool Read(Stream& stream, Message& message) {
    if (!Transfer([&] { return stream.Read(&message); })) {
      ThrowIfCallerLeft();
      return false;
    }
    Moved(message.ByteSizeLong());
    return true;
  }

  // Returns false if the caller has left or stalls.
  template <typename Stream, typename Message>
  [[nodiscard]] bool Write(Stream& stream, const Message& message) {
    if (!Transfer([&] { return stream.Write(message); })) return false;
    Moved(message.ByteSizeLong());
    return true;
  }

  bool CallerLeft() const;

  // Stores what goes to the caller. It is the lease's, if there is one, unless the caller has asked
  // to keep it, by a header or by `keep`.
  std::string Store(const Tensor& tensor, bool keep, HandleTable& handles);
  std::string Store(std::shared_ptr<const LoadedModel> model, HandleTable& handles);

  // As the table's, but what a spare handle holds counts as the lease's.
  Tensor Find(const std::string& handle, HandleTable& handles);
  std::shared_ptr<const LoadedModel> FindModel(const std::string& handle, HandleTable& handles);

 private:
  friend class Calls;
  using Clock = std::chrono::steady_clock;

  bool Transfer(const std::function<bool()>& move);
  void Moved(size_t bytes);
  bool PollCancelled();
  Tenure AskedTenure() const;

  grpc::ServerContext& rpc_;
  CallContext context_;
  bool has_default_deadline_ = false;
  int64_t streamed_bytes_ = 0;
  std::optional<Leases::Call> lease_;
  // Handles. The threads of its work read these, but only while the handler waits for them.
  std::vector<std::string> found_;
  std::vector<std::string> stored_;
  // Other threads use these too.
  std::atomic<Clock::time_point> next_poll_;
  std::atomic<Clock::time_point> waiting_since_ = Clock::time_point::max();
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> stalled_ = false;
};

// All the calls of a daemon. Thread-safe.
class Calls {
 public:
  Calls(ServerOptions options, const MemoryBudget& budget, const HandleTable& handles,
        Leases& leases)
      : options_(std::move(options)),
        tokens_(options_.tokens),
        budget_(budget),
        handles_(handles),
        leases_(leases) {}

  // Takes what the budget holds now to be there for good. Call it before the first call.
  void NoteLastingMemory() { lasting_bytes_ = budget_.used(); }

  // Runs `handler` if the call may run, turns whatever it throws into a status, and reports it.
  grpc::Status Run(std::string_view method, grpc::ServerContext* rpc,
                   const std::function<void(RunningCall&)>& handler);

  // Without those that only hold a lease, which are part of another.
  int64_t count() const;

  void CancelStalled();
  void CancelAll();

 private:
  std::optional<Error> Attempt(std::string_view method, RunningCall& call,
                               const std::function<void(RunningCall&)>& handler);
  Error Explain(const RunningCall& call, const Error& error) const;
  Surroundings SurroundingsOf(const RunningCall& call) const;

  const ServerOptions options_;
  const Tokens tokens_;
  const MemoryBudget& budget_;
  const HandleTable& handles_;
  Leases& leases_;
  int64_t lasting_bytes_ = 0;
  mutable std::mutex mutex_;  // Guards `running_`.
  std::unordered_set<RunningCall*> running_;
};

}  // namespace einloom

#endif  // SERVER_CALL_H_
