// The formulas and conditions of open sizes as plain data, for reasoning about many runs at once.
// Nothing here adds a condition, and a formula is given as it was made, whatever a later condition
// has shown of its symbols.
#ifndef ENGINE_CORE_SIZE_PARTS_H_
#define ENGINE_CORE_SIZE_PARTS_H_

#include <string_view>
#include <vector>

#include "engine/core/size.h"

namespace einloom {

// A symbol, or else a quotient that is rounded down.
struct SizeVariable {
  int id = 0;       // Equal for equal variables of one Symbols.
  int symbol = -1;  // Counted in the order of Symbols::Add.
  Size dividend;
  Size divisor;
};

struct SizeProduct {
  int64_t factor = 0;
  std::vector<SizeVariable> variables;
};

// The size is their sum.
std::vector<SizeProduct> ProductsOf(const Size& size);

// `left == right`, or else `left < right`, has this truth.
struct SizeCondition {
  Size left;
  Size right;
  bool is_equality = true;
  bool holds = true;
  std::string_view cause;  // As given to Symbols::Blame.
};

// In the order in which they came, without the first `skipped`.
std::vector<SizeCondition> ConditionsOf(const Symbols& symbols, size_t skipped);

}  // namespace einloom

#endif  // ENGINE_CORE_SIZE_PARTS_H_
