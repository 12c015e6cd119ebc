// Operands as the objects that a body's names stand for, and back.
//
// Nodes never change a tensor, so changing an array in place gives its Variable a new value, which
// all its names see. An array that shares its memory in NumPy would have to change too. Reading
// such an array is refused from then on, so no body can tell the difference.
#ifndef ENGINE_OPS_ARRAYS_VARIABLE_H_
#define ENGINE_OPS_ARRAYS_VARIABLE_H_

#include <string>
#include <string_view>

#include "engine/ops/arrays/builder.h"
#include "engine/ops/body/whole.h"

namespace einloom::ops::arrays {

class Variable final : public body::Whole {
 public:
  // It shares `memory` with the others that have it. Without any, it can't be changed.
  Variable(Builder& builder, const Operand& value, body::Cell* memory);

  const Operand& Read() const;
  void Write(const Operand& value) const;
  body::Cell* memory() const { return memory_; }

  std::string Describe() const override;
  Num Number() const override;
  Num Equals(const Object& other) const override;
  body::Sequence Items() const override;

 private:
  int64_t Keep(const Operand& value) const;
  int64_t PlaceIn(const body::Cell& cell) const;

  // The cells hold places in the builder's `values`, so the stage can take a change back.
  Builder& builder_;
  body::Cell* value_;
  body::Cell* memory_;  // What was last written to it.
};

// Null if it is something else.
const Variable* VariableOf(const Object& object);

Object NewObject(Builder& builder, const Operand& value);
Object ReadOnlyObject(Builder& builder, const Operand& value);
Object ViewObject(Builder& builder, const Operand& value, const Object& source);

// A list becomes an array, as in NumPy.
Operand OperandOf(Builder& builder, const Object& object);
Operand IntegerOf(Builder& builder, const Object& object);
// The items of a list, or else the object alone.
std::vector<Object> ItemsOrSelf(Builder& builder, const Object& object);

}  // namespace einloom::ops::arrays

#endif  // ENGINE_OPS_ARRAYS_VARIABLE_H_
