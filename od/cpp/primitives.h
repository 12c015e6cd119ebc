// Joins each operator, built-in and method of the language of rules to the function of the run-time
// library that performs it. The interpreter takes the address from here, and the generator the
// name.
#ifndef OD_CPP_PRIMITIVES_H_
#define OD_CPP_PRIMITIVES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "od/cpp/runtime/operations.h"

namespace einloom::od {

enum class Syntax : uint8_t { kUnary, kBinary, kUpdate, kComparison, kBuiltin, kMethod, kOther };

// What the analysis of effects needs to know of a primitive.
enum class Behaviour : uint8_t {
  kFresh,        // No other variable holds what it returns, if that is a list.
  kShares,       // It may return a list that already exists.
  kChangesList,  // It may change a list among its operands.
  kSetsResult,
  kSetsType,  // It may set an element type. Its third operand is the result.
};

struct Primitive {
  Syntax syntax;
  std::string_view name;  // As DomainSpec has it.
  std::string_view cpp_name;
  rules::Operation* operation;
  size_t min_operands;  // A method's object is one.
  size_t max_operands;
  Behaviour behaviour = Behaviour::kFresh;
};

// Null if rules have no such thing. Those of Syntax::kOther go by their names in C++.
const Primitive* FindPrimitive(Syntax syntax, std::string_view name);

}  // namespace einloom::od

#endif  // OD_CPP_PRIMITIVES_H_
