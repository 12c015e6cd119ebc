// How far apart two results are, and whether that is within the rounding of their type.
#ifndef CLIENT_CLI_COMPARE_DIFFERENCE_H_
#define CLIENT_CLI_COMPARE_DIFFERENCE_H_

#include <optional>
#include <string>

#include "engine/core/tensor.h"

namespace einloom {

struct Difference {
  // NaN equals NaN, and an infinity itself. Against anything else, they differ infinitely.
  double largest = 0;
  double allowed = 0;
  bool has_finite = false;  // Whether any element of the first is finite.
  std::string misfit;       // How the types or the shapes differ, if they do.

  bool matches() const { return largest <= allowed; }
};

// Floats may differ by `tolerance`, or else that of their type, times the largest finite magnitude
// in `first`. Each element's own would be too strict where a sum cancels. Integers must be equal.
Difference MeasureDifference(const Tensor& first, const Tensor& second,
                             std::optional<double> tolerance);

}  // namespace einloom

#endif  // CLIENT_CLI_COMPARE_DIFFERENCE_H_
