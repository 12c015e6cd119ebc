// A matcher for calls that must throw an Error.
#ifndef TESTS_SERVER_THROWS_H_
#define TESTS_SERVER_THROWS_H_

#include <gmock/gmock.h>

#include <string>

#include "engine/core/error.h"

namespace einloom {

inline auto FailsWith(ErrorCode code, const std::string& cause = "") {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(cause))));
}

}  // namespace einloom

#endif  // TESTS_SERVER_THROWS_H_
