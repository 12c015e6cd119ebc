// How a call's tensors go back to its caller: inline while they fit the response, and otherwise by
// handle.
#ifndef SERVER_RESULTS_H_
#define SERVER_RESULTS_H_

#include "server/call.h"
#include "server/handle_table.h"
#include "wire/messages.h"

namespace einloom {

// Throws Error (kInvalidArgument) at once for a form that this version doesn't know.
wire::SendTensors SenderOfResults(v1::ResultForm form, RunningCall& call, HandleTable& handles);

}  // namespace einloom

#endif  // SERVER_RESULTS_H_
