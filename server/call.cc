#include "server/call.h"

#include <fmt/format.h>
#include <grpcpp/server_context.h>

#include <algorithm>
#include <exception>
#include <new>

#include "base/call_scope.h"
#include "engine/core/shortage.h"
#include "server/detailed_status.h"
#include "wire/lease_headers.h"
#include "wire/status.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Asking gRPC whether a call was cancelled polls its sockets, which is too slow for the inner loops
// of every worker. One asks on behalf of them all, this often.
constexpr std::chrono::milliseconds kPollPeriod{5};
// A transfer that keeps up this pace never meets the default deadline, however large it is.
constexpr double kSlowestBytesPerSecond = 1e6;
constexpr Seconds kLongestAllowance = std::chrono::days(1);

std::optional<Clock::time_point> DeadlineOf(const grpc::ServerContext& rpc) {
  const auto left = rpc.deadline() - std::chrono::system_clock::now();
  // A call with no deadline has one at the end of time, which would overflow the other clock.
  if (left > std::chrono::years(10)) return std::nullopt;
  return Clock::now() + left;
}

// These end at once, and are needed most when the daemon is full.
bool IsNeverRefused(std::string_view method) {
  return method == "Status" || method.starts_with("Release") || method == "ServerLive" ||
         method == "ServerReady" || method == "ModelReady";
}

}  // namespace

RunningCall::RunningCall(grpc::ServerContext& rpc, double default_timeout_seconds)
    : rpc_(rpc),
      context_{.deadline = DeadlineOf(rpc), .is_cancelled = [this] { return PollCancelled(); }},
      has_default_deadline_(!context_.deadline),
      next_poll_(Clock::now() + kPollPeriod) {
  if (has_default_deadline_) context_ = WithTimeout(std::move(context_), default_timeout_seconds);
}

bool RunningCall::PollCancelled() {
  const Clock::time_point now = Clock::now();
  Clock::time_point due = next_poll_;
  if (now >= due && next_poll_.compare_exchange_strong(due, now + kPollPeriod) &&
      rpc_.IsCancelled())
    cancelled_ = true;
  return cancelled_;
}

void RunningCall::Allow(double seconds) {
  if (!has_default_deadline_ || !context_.deadline || !(seconds > 0)) return;
  *context_.deadline +=
      std::chrono::duration_cast<Clock::duration>(std::min(Seconds(seconds), kLongestAllowance));
}

void ThrowCallerLeft() {
  throw Error(ErrorCode::kCancelled, "the caller left before the transfer was complete");
}

bool RunningCall::CallerLeft() const { return stalled_ || rpc_.IsCancelled(); }

void RunningCall::ThrowIfCallerLeft() const {
  if (CallerLeft()) ThrowCallerLeft();
}

Tenure RunningCall::AskedTenure() const {
  const auto& headers = rpc_.client_metadata();
  if (!lease_ || headers.contains(wire::kKeepHeader)) return Tenure::kKept;
  return headers.contains(wire::kSpareHeader) ? Tenure::kSpare : Tenure::kLeased;
}

std::string RunningCall::Store(const Tensor& tensor, bool keep, HandleTable& handles) {
  const Tenure tenure = keep ? Tenure::kKept : AskedTenure();
  std::string handle = handles.Add(tensor, tenure);
  stored_.push_back(handle);
  if (lease_ && tenure != Tenure::kKept) lease_->Own(handle, ByteSize(tensor.dtype, tensor.shape));
  return handle;
}

std::string RunningCall::Store(std::shared_ptr<const LoadedModel> model, HandleTable& handles) {
  const Tenure tenure = AskedTenure();
  std::string handle = handles.Add(std::move(model), streamed_bytes_, tenure);
  stored_.push_back(handle);
  if (lease_ && tenure != Tenure::kKept) lease_->Own(handle, streamed_bytes_);
  return handle;
}

Tensor RunningCall::Find(const std::string& handle, HandleTable& handles) {
  if (lease_) lease_->BeforeUsing(handle);
  found_.push_back(handle);
  return handles.Find(handle);
}

std::shared_ptr<const LoadedModel> RunningCall::FindModel(const std::string& handle,
                                                          HandleTable& handles) {
  if (lease_) lease_->BeforeUsing(handle);
  found_.push_back(handle);
  return handles.FindModel(handle);
}

bool RunningCall::Transfer(const std::function<bool()>& move) {
  // The first message may ask for more time.
  if (streamed_bytes_ > 0) context_.ThrowIfStopped();
  waiting_since_ = Clock::now();
  const bool moved = move();
  waiting_since_ = Clock::time_point::max();
  return moved;
}

void RunningCall::Moved(size_t bytes) {
  constexpr int64_t kFramingBytes = 5;
  streamed_bytes_ += kFramingBytes + static_cast<int64_t>(bytes);
  Allow(static_cast<double>(bytes) / kSlowestBytesPerSecond);
}

grpc::Status Calls::Run(std::string_view method, grpc::ServerContext* rpc,
                        const std::function<void(RunningCall&)>& handler) {
  const Clock::time_point start = Clock::now();
  RunningCall call(*rpc, options_.engine.default_timeout_seconds);
  RetryJudge judge(budget_, [&] { return SurroundingsOf(call); });
  const std::optional<Error> error = Attempt(method, call, handler);
  const bool aborted = error && call.lease_ && call.lease_->Abort();
  call.lease_.reset();
  {
    const std::lock_guard lock(mutex_);
    running_.erase(&call);
  }
  grpc::Status status = grpc::Status::OK;
  std::string_view code = "OK";
  if (error) {
    status = DetailedStatus(*error, aborted ? Obstacle::kLeaseMustWait : judge.ObstacleOf(*error));
    code = aborted ? "ABORTED" : wire::StatusName(error->code());
  }
  if (options_.on_call) {
    const std::string message = status.error_message();
    options_.on_call({.method = method,
                      .code = code,
                      .seconds = Seconds(Clock::now() - start).count(),
                      .peer = rpc->peer(),
                      .message = message});
  }
  return status;
}

std::optional<Error> Calls::Attempt(std::string_view method, RunningCall& call,
                                    const std::function<void(RunningCall&)>& handler) {
  try {
    tokens_.Check(call.rpc_);
    // Leases has its own count of those, or a call would take two places.
    if (method != "Hold") {
      const std::lock_guard lock(mutex_);
      if (std::ssize(running_) >= options_.max_calls && !IsNeverRefused(method)) {
        ThrowShortage(
            Lack::kQueue,
            fmt::format(
                "the daemon is at its limit of {} calls at once (--max-calls); try again later",
                options_.max_calls));
      }
      running_.insert(&call);
    }
    const auto& headers = call.rpc_.client_metadata();
    if (const auto lease = headers.find(wire::kLeaseHeader); lease != headers.end())
      call.lease_.emplace(leases_, std::string_view(lease->second.data(), lease->second.size()));
    const CallScope scope(call.context(), options_.engine.limits);
    handler(call);
    return std::nullopt;
  } catch (const Error& error) {
    return Explain(call, error);
  } catch (const std::bad_alloc&) {
    Error error(ErrorCode::kResourceExhausted, "the daemon ran out of memory");
    ReportShortage({Lack::kSystemMemory, error.what()});
    return error;
  } catch (const std::exception& error) {
    return Error(ErrorCode::kInternal, error.what());
  }
}

Error Calls::Explain(const RunningCall& call, const Error& error) const {
  if (call.stalled_) {
    return {ErrorCode::kCancelled,
            fmt::format("the caller moved no message of the stream for {} s (--stall-timeout)",
                        options_.stall_seconds)};
  }
  if (error.code() != ErrorCode::kDeadlineExceeded || !call.has_default_deadline_) return error;
  return {error.code(), fmt::format("the call didn't finish within the default timeout of {} s; if "
                                    "it needs longer, give it a deadline (--timeout)",
                                    options_.engine.default_timeout_seconds)};
}

Surroundings Calls::SurroundingsOf(const RunningCall& call) const {
  std::unordered_set<std::string> own(call.found_.begin(), call.found_.end());
  if (call.lease_) {
    for (std::string& handle : call.lease_->handles()) own.insert(std::move(handle));
  }
  // What it has stored itself is among its reservations, and must not count twice.
  for (const std::string& handle : call.stored_) own.erase(handle);
  const int64_t lasting_bytes = lasting_bytes_ + handles_.BytesOf(own);
  own.insert(call.stored_.begin(), call.stored_.end());
  // Calls first: one that ends meanwhile has made its handle by then.
  if (count() != 1) return {lasting_bytes, true, std::nullopt};
  const OtherHandles others = handles_.OthersThan(own);
  return {lasting_bytes, others.exist, others.bytes};
}

int64_t Calls::count() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(running_);
}

void Calls::CancelStalled() {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  for (RunningCall* call : running_) {
    const Clock::time_point since = call->waiting_since_;
    if (since < now && now - since > Seconds(options_.stall_seconds) &&
        !call->stalled_.exchange(true))
      call->rpc_.TryCancel();
  }
}

void Calls::CancelAll() {
  const std::lock_guard lock(mutex_);
  for (RunningCall* call : running_) call->rpc_.TryCancel();
}

}  // namespace einloom
