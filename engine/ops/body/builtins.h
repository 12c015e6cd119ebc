// The functions of Python, `math` and NumPy that a body may call, and the methods of lists and
// arrays. The validator has checked their names and the number of their arguments.
#ifndef ENGINE_OPS_BODY_BUILTINS_H_
#define ENGINE_OPS_BODY_BUILTINS_H_

#include <span>
#include <string_view>

#include "engine/ops/body/sequences.h"

namespace einloom::ops::body {

// Whether such a call boils its first argument down to one value, as `sum` does.
bool IsReduction(std::string_view name, size_t arguments);
Object Reduce(Stage& stage, std::string_view name, const Stream& items,
              std::span<const Object> others);

// Any other.
Object CallBuiltin(Stage& stage, std::string_view name, std::span<const Object> arguments);

Object CallMethod(Stage& stage, const Object& object, std::string_view name,
                  std::span<const Object> arguments);

Num Contains(Stage& stage, const Object& container, const Object& wanted);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_BUILTINS_H_
