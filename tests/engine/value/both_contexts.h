// Runs a definition in either context, so that one test holds both to the same behaviour.
#ifndef TESTS_ENGINE_VALUE_BOTH_CONTEXTS_H_
#define TESTS_ENGINE_VALUE_BOTH_CONTEXTS_H_

#include <gmock/gmock.h>

#include <cstdint>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include "einloom/value.h"
#include "tests/engine/core/error_matcher.h"

namespace einloom::value {

using Values = std::vector<Value>;
using Doubles = std::vector<double>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

enum class Mode : uint8_t { kComputed, kCompiled };

void PrintTo(Mode mode, std::ostream* out);

Values RunIn(Mode mode, const Definition& definition, const Values& arguments,
             const ContextOptions& options = {}, const RunOptions& limits = {});

// The elements of all the arrays, one after another.
Doubles Flat(const Values& arrays);

// A float64 array that counts from 0 in row-major order.
Value Counting(const Shape& shape);

// Zeros, the ends of the type's range, and for floats the infinities, NaN and subnormals.
Vector EdgeValues(DType dtype);

// Whether the types, shapes and bits are equal. Any NaN equals any other.
::testing::AssertionResult SameBits(const Values& a, const Values& b);

inline auto Refused(const std::string& words) { return Fails(ErrorCode::kInvalidArgument, words); }

class BothContexts : public ::testing::TestWithParam<Mode> {
 protected:
  Values Call(const Definition& definition, const Values& arguments = {}) const {
    return RunIn(GetParam(), definition, arguments, options, limits);
  }
  Doubles Numbers(const Definition& definition, const Values& arguments = {}) const {
    return Flat(Call(definition, arguments));
  }
  // The call, put off for a matcher of errors.
  std::function<void()> Calling(const Definition& definition, const Values& arguments = {}) const {
    return [=, this] { Call(definition, arguments); };
  }

  ContextOptions options;
  RunOptions limits;
};

#define EINLOOM_SUITE_IN_BOTH_CONTEXTS(Suite)                                            \
  using Suite = BothContexts;                                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(Mode::kComputed, Mode::kCompiled), \
                           ::testing::PrintToStringParamName())

}  // namespace einloom::value

#endif  // TESTS_ENGINE_VALUE_BOTH_CONTEXTS_H_
