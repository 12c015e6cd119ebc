// For kernels that are made from a user's source or graph: says where in it a failed check is.
#ifndef ENGINE_VALUE_ERROR_PLACE_H_
#define ENGINE_VALUE_ERROR_PLACE_H_

#include <string>
#include <string_view>

#include "engine/value/scalar.h"

namespace einloom::value {

// Until the end of the scope, checks that are made in the current context start their message with
// `place`, which must outlive it.
class ErrorPlace {
 public:
  explicit ErrorPlace(std::string_view place);
  ErrorPlace(const ErrorPlace&) = delete;
  ErrorPlace& operator=(const ErrorPlace&) = delete;
  ~ErrorPlace() { place_ = previous_; }

 private:
  std::string_view& place_;
  std::string_view previous_;
};

// As Require, with an integer between the two parts of the message.
void RequireShowing(const Operand& condition, std::string before, const Operand& shown,
                    std::string after);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_ERROR_PLACE_H_
