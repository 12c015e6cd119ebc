#include "server/call.h"

#include <fmt/format.h>
#include <grpcpp/server_context.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <new>
#include <optional>

#include "engine/core/error.h"
#include "server/log.h"
#include "server/wire/status.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;

// Asking gRPC whether a call was cancelled polls its sockets, which is too slow for the inner loops
// of every worker. This asks on behalf of them all, now and then.
class CancelPoller {
 public:
  explicit CancelPoller(const grpc::ServerContext& rpc) : rpc_(rpc) {}

  bool IsCancelled() {
    const Clock::time_point now = Clock::now();
    Clock::time_point due = next_poll_;
    if (now >= due && next_poll_.compare_exchange_strong(due, now + kPeriod) &&
        rpc_.IsCancelled()) {
      cancelled_ = true;
    }
    return cancelled_;
  }

 private:
  static constexpr std::chrono::milliseconds kPeriod{5};

  const grpc::ServerContext& rpc_;
  std::atomic<Clock::time_point> next_poll_ = Clock::now() + kPeriod;
  std::atomic<bool> cancelled_ = false;
};

std::optional<Clock::time_point> DeadlineOf(const grpc::ServerContext& rpc) {
  const auto left = rpc.deadline() - std::chrono::system_clock::now();
  // A call with no deadline has one at the end of time, which would overflow the other clock.
  if (left > std::chrono::years(10)) return std::nullopt;
  return Clock::now() + left;
}

std::optional<Error> Attempt(const std::function<void(const CallContext&)>& handler,
                             const CallContext& context) {
  try {
    handler(context);
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(ErrorCode::kResourceExhausted, "the daemon ran out of memory");
  } catch (const std::exception& error) {
    return Error(ErrorCode::kInternal, error.what());
  }
}

}  // namespace

grpc::Status RunCall(std::string_view method, const grpc::ServerContext& rpc,
                     const std::function<void(const CallContext&)>& handler) {
  const Clock::time_point start = Clock::now();
  CancelPoller poller(rpc);
  const std::optional<Error> error = Attempt(
      handler, {.deadline = DeadlineOf(rpc), .is_cancelled = [&] { return poller.IsCancelled(); }});

  grpc::Status status = error ? wire::ToStatus(*error) : grpc::Status::OK;
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  Log(error && error->code() == ErrorCode::kInternal ? LogLevel::kError : LogLevel::kInfo,
      fmt::format("method={} code={} seconds={:.6f}", method,
                  error ? wire::StatusName(error->code()) : "OK", elapsed.count()),
      status.error_message());
  return status;
}

}  // namespace einloom
