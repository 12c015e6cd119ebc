// An einsum's labels as the caller wrote them, before they are checked against any shapes.
#ifndef ENGINE_EINSUM_SUBSCRIPTS_H_
#define ENGINE_EINSUM_SUBSCRIPTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace einloom {

// The form with integer labels: one label, 0 or more, for each axis of each operand.
struct IntegerSubscripts {
  static constexpr int64_t kEllipsis = -1;

  std::vector<std::vector<int64_t>> inputs;
  // If absent: the ellipsis, then the labels that occur once, in increasing order.
  std::optional<std::vector<int64_t>> output;

  bool operator==(const IntegerSubscripts&) const = default;
};

// The text is UTF-8, as in "ij,jk->ik".
using Subscripts = std::variant<std::string, IntegerSubscripts>;

}  // namespace einloom

#endif  // ENGINE_EINSUM_SUBSCRIPTS_H_
