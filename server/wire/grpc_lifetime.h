// Keeps gRPC's library running until the process ends. Otherwise it shuts down with the last
// channel or server, and after any large transfer that waits up to 10 s for a polling thread.
#ifndef SERVER_WIRE_GRPC_LIFETIME_H_
#define SERVER_WIRE_GRPC_LIFETIME_H_

#include <grpc/grpc.h>

#include <mutex>

namespace einloom::wire {

inline void KeepGrpcRunning() {
  static std::once_flag once;
  std::call_once(once, grpc_init);
}

}  // namespace einloom::wire

#endif  // SERVER_WIRE_GRPC_LIFETIME_H_
