// The status of a failed call, with the details that a program can act on.
#ifndef SERVER_DETAILED_STATUS_H_
#define SERVER_DETAILED_STATUS_H_

#include <cstdint>

#include "base/error.h"

namespace grpc {
class Status;
}  // namespace grpc

namespace einloom {

// What stood in a call's way and may be gone later.
enum class Obstacle : uint8_t {
  kNone,
  kQueueFull,
  kMemoryInUse,
  kStoreBusy,
  kLeaseMustWait,  // The status is ABORTED, whatever the error's code.
};

// As wire::ToStatus, with an ErrorInfo, and with a RetryInfo if the same call may succeed later.
grpc::Status DetailedStatus(const Error& error, Obstacle obstacle);

}  // namespace einloom

#endif  // SERVER_DETAILED_STATUS_H_
