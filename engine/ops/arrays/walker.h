// The subset of Python, with whole arrays among its values. What involves none is left to the
// walker that all bodies share.
#ifndef ENGINE_OPS_ARRAYS_WALKER_H_
#define ENGINE_OPS_ARRAYS_WALKER_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/arrays/builder.h"
#include "engine/ops/body/walker.h"

namespace einloom::ops::arrays {

class ArrayWalker final : public body::Walker {
 public:
  ArrayWalker(Builder& builder, const v1::DomainSpec& domain)
      : Walker(builder.stage, domain), builder_(builder) {}

 private:
  using Objects = std::span<const Object>;

  void Assert(Frame& frame, const v1::Statement& statement) override;
  void Assign(Frame& frame, const v1::Expression& target, const Object& object) override;
  void Update(Frame& frame, const v1::Statement& statement) override;
  Object Evaluate(Frame& frame, const v1::Expression& expression) override;
  Object Operate(const std::string& op, const Object& a, const Object& b) override;
  Num Relate(const std::string& op, const Object& a, const Object& b) override;

  Object Known(Object object) const;
  Object Apply(const v1::Expression& expression, Objects operands);
  Object Updated(const std::string& op, const Object& old, const Object& operand);
  Object Item(const v1::Expression& expression, const Object& container, Objects indices);
  void SetItem(const v1::Expression& target, const Object& container, Objects indices,
               const Object& item);
  std::vector<Object> IndicesOf(const v1::Expression& expression, Objects given);
  Object Field(const Object& array, const std::string& name);
  Object Builtin(const std::string& name, Objects arguments);
  std::optional<Object> BuiltinOfArrays(const std::string& name, Objects arguments);
  Object Fold(const std::string& name, Objects arguments);

  Builder& builder_;
};

}  // namespace einloom::ops::arrays

#endif  // ENGINE_OPS_ARRAYS_WALKER_H_
