// NumPy's functions in a body. `air` has passed each of their parameters by position, in the order
// of od/air/_numpy.py, and the validator has counted them.
#ifndef ENGINE_OPS_ARRAYS_FUNCTIONS_H_
#define ENGINE_OPS_ARRAYS_FUNCTIONS_H_

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "engine/ops/arrays/builder.h"

namespace einloom::ops::arrays {

// Each accessor refuses an argument of another kind.
class Arguments {
 public:
  Arguments(Builder& builder, std::span<const Object> objects)
      : builder_(builder), objects_(objects) {}

  const Object& At(size_t i) const;
  bool Has(size_t i) const { return !std::holds_alternative<body::None>(At(i)); }

  Operand operator[](size_t i) const;
  Operand Array(size_t i) const;  // A Python number becomes an array with no axes.
  Operands Arrays(size_t i) const;
  Operand Size(size_t i) const;
  Operands Sizes(size_t i) const;  // One or a list, like the next two.
  Integers Ints(size_t i) const;
  Integers Axes(size_t i, int64_t rank) const;  // From 0 up, each once. None stands for all.
  int64_t Int(size_t i) const;
  int64_t Axis(size_t i, int64_t rank) const { return builder_.Axis(Int(i), rank); }
  bool Flag(size_t i) const;
  const std::string& String(size_t i) const;
  DType Type(size_t i, DType fallback) const;

 private:
  Builder& builder_;
  std::span<const Object> objects_;
};

struct Function {
  std::function<Operand(Builder&, const Arguments&)> make;
  bool is_view = false;  // Whether, in NumPy, it may share the memory of its first argument.
};

using Functions = std::map<std::string, Function, std::less<>>;

void AddElementwise(Functions& all);
void AddReductions(Functions& all);
void AddShapes(Functions& all);
void AddSources(Functions& all);

// `name` is without its "np.".
Object CallNumpy(Builder& builder, std::string_view name, std::span<const Object> arguments);

// It takes the operator's name, its opset, its number of outputs or None, a list of inputs, and a
// list that has each attribute's name and then its value.
Object CallOnnx(Builder& builder, const Arguments& arguments);

// The parts, which are views.
Operands Split(Builder& builder, const Arguments& arguments);

}  // namespace einloom::ops::arrays

#endif  // ENGINE_OPS_ARRAYS_FUNCTIONS_H_
