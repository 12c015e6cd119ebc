// What every handler has in common, so that none of them repeats it.
#ifndef SERVER_CALL_H_
#define SERVER_CALL_H_

#include <functional>
#include <string_view>

#include "engine/core/cancellation.h"

namespace grpc {
class ServerContext;
class Status;
}  // namespace grpc

namespace einloom {

// Runs `handler` with the call's deadline and cancellation, turns whatever it throws into a status,
// and logs one line.
grpc::Status RunCall(std::string_view method, const grpc::ServerContext& rpc,
                     const std::function<void(const CallContext&)>& handler);

}  // namespace einloom

#endif  // SERVER_CALL_H_
