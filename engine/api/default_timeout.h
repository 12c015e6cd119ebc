// Limits work that runs a user's program, which may never end, when its caller set no deadline.
#ifndef ENGINE_API_DEFAULT_TIMEOUT_H_
#define ENGINE_API_DEFAULT_TIMEOUT_H_

#include <fmt/format.h>

#include <string_view>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/api/engine.h"

namespace einloom {

// Calls `work` in a scope that has a deadline. `what` names the work if it is too slow.
template <typename Work>
auto WithinDefaultTimeout(std::string_view what, double seconds, const Work& work) {
  if (CurrentContext().deadline) return work();
  try {
    const CallContext limited = WithTimeout(CurrentContext(), seconds);
    const CallScope scope(limited);
    return work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDeadlineExceeded) throw;
    throw Error(error.code(), fmt::format("{} didn't finish within the default timeout of {} s; "
                                          "if it needs longer, give it a deadline (--timeout)",
                                          what, seconds));
  }
}

}  // namespace einloom

#endif  // ENGINE_API_DEFAULT_TIMEOUT_H_
