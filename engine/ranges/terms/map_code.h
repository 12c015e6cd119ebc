// The function of a map as a list of elementary operations, read from the IR that it emits. So a
// built-in operator's one definition also gives its bounds.
#ifndef ENGINE_RANGES_TERMS_MAP_CODE_H_
#define ENGINE_RANGES_TERMS_MAP_CODE_H_

#include <array>
#include <vector>

#include "engine/ops/primitive.h"
#include "engine/ranges/interval.h"

namespace einloom::ranges {

struct Operation {
  enum class Kind : uint8_t {
    kInput,  // The one numbered `operands[0]`.
    kLiteral,
    kApply,
    kApproximate,  // Its operand, which lies in [0, 1], as a cheaper formula may give it.
  };

  Kind kind = Kind::kLiteral;
  Op op = Op::kAdd;
  DType dtype = DType::kFloat32;
  DType from = DType::kFloat32;  // The type of the last operand.
  int arity = 0;
  std::array<int, 3> operands = {};  // Positions in the list.
  Interval literal = {};

  bool Is(Op wanted) const { return kind == Kind::kApply && op == wanted; }
  bool operator==(const Operation&) const = default;
};

// It has no cast to a wider float, which changes no value, and no fused multiply-add.
struct MapCode {
  std::vector<Operation> operations;
  int result = 0;
};

MapCode CodeOf(const ops::Primitive& map);

// For an operation that has operands. `same` says that the first two are one value.
Interval Perform(const Operation& operation, const std::array<Interval, 3>& operands, bool same);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_MAP_CODE_H_
