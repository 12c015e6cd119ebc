// How the library tells the author of a kernel about a mistake in it.
#ifndef ENGINE_VALUE_REFUSE_H_
#define ENGINE_VALUE_REFUSE_H_

#include <fmt/format.h>

#include <utility>

#include "engine/core/error.h"

namespace einloom::value::internal {

template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::kInvalidArgument, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_REFUSE_H_
