// Errors as they cross the wire.
#ifndef WIRE_STATUS_H_
#define WIRE_STATUS_H_

#include <grpcpp/support/status.h>

#include <string_view>

#include "base/error.h"

namespace einloom::wire {

// A long message loses its middle. It travels in headers, and clients drop a call whose headers are
// large, and the code with it. Bytes that are not UTF-8 become U+FFFD.
grpc::Status ToStatus(const Error& error);

// `status` must not be OK. Codes that einloom never sends mean that the peer is not a usable
// einloomd, and become kUnavailable.
Error ToError(const grpc::Status& status);

// gRPC's name for the code, such as "NOT_FOUND".
std::string_view StatusName(ErrorCode code);

}  // namespace einloom::wire

#endif  // WIRE_STATUS_H_
