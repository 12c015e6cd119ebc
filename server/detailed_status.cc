#include "server/detailed_status.h"

#include <string>

#include "error_details.pb.h"
#include "wire/status.h"

namespace einloom {
namespace {

// The daemon can't tell when other work will end. This is long beside a refusal's cost, and short
// beside the work that fills a queue.
constexpr int64_t kRetrySeconds = 1;

// Clients compare this and the reasons, so none may change.
constexpr const char* kErrorDomain = "einloom";

const char* ReasonOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return "INVALID_REQUEST";
    case ErrorCode::kNotFound:
      return "NOT_FOUND";
    case ErrorCode::kResourceExhausted:
      return "TOO_LARGE";
    case ErrorCode::kCancelled:
      return "CANCELLED";
    case ErrorCode::kDeadlineExceeded:
      return "TIMED_OUT";
    case ErrorCode::kUnavailable:
      return "NEEDS_REPAIR";
    case ErrorCode::kUnauthenticated:
      return "BAD_TOKEN";
    case ErrorCode::kInternal:
      break;
  }
  return "INTERNAL";
}

const char* ReasonOf(ErrorCode code, Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::kQueueFull:
      return "QUEUE_FULL";
    case Obstacle::kMemoryInUse:
      return "MEMORY_IN_USE";
    case Obstacle::kStoreBusy:
      return "STORE_BUSY";
    case Obstacle::kLeaseMustWait:
      return "LEASE_MUST_WAIT";
    case Obstacle::kNone:
      break;
  }
  return ReasonOf(code);
}

// Any::PackFrom does the same, but returns a result only in some versions of protobuf.
void Attach(const google::protobuf::Message& detail, google::rpc::Status& status) {
  google::protobuf::Any& any = *status.add_details();
  any.set_type_url(std::string("type.googleapis.com/").append(detail.GetTypeName()));
  any.set_value(detail.SerializeAsString());
}

}  // namespace

grpc::Status DetailedStatus(const Error& error, Obstacle obstacle) {
  const grpc::Status plain = wire::ToStatus(error);
  const bool must_wait = obstacle == Obstacle::kLeaseMustWait;
  const grpc::StatusCode code = must_wait ? grpc::ABORTED : plain.error_code();

  google::rpc::Status status;
  status.set_code(code);
  status.set_message(plain.error_message());
  google::rpc::ErrorInfo info;
  info.set_reason(ReasonOf(error.code(), obstacle));
  info.set_domain(kErrorDomain);
  Attach(info, status);
  // A lease that must wait has lost its handles, so repeating the one call would not help.
  if (obstacle != Obstacle::kNone && !must_wait) {
    google::rpc::RetryInfo retry;
    retry.mutable_retry_delay()->set_seconds(kRetrySeconds);
    Attach(retry, status);
  }
  return {code, plain.error_message(), status.SerializeAsString()};
}

}  // namespace einloom
