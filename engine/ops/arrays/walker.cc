#include "engine/ops/arrays/walker.h"

#include <algorithm>
#include <array>

#include "einloom/v1/domain_spec.pb.h"
#include "engine/ops/arrays/elementwise.h"
#include "engine/ops/arrays/functions.h"
#include "engine/ops/arrays/indexing.h"
#include "engine/ops/arrays/variable.h"
#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/builtins.h"
#include "engine/ops/body/containers.h"
#include "od/checks/vocabulary.h"

// NOLINTBEGIN(misc-no-recursion): Nesting bounds it.
namespace einloom::ops::arrays {
namespace {

using od::IsAmong;
using v1::Expression;

constexpr std::string_view kOfNumpy = "np.";
constexpr std::string_view kLikeNumpy =
    "abs fabs sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf";
constexpr std::string_view kOrderings = "== != < <= > >=";

bool IsVariable(const Object& object) { return VariableOf(object) != nullptr; }
bool IsArray(const Object& object) {
  return IsVariable(object) && !VariableOf(object)->Read().weak;
}
bool IsList(const Object& object) { return std::holds_alternative<body::List*>(object); }

// Whether an operator on the two makes a node. Beside an open size, a list is still a list.
bool MakesNode(const Object& a, const Object& b) {
  const auto goes_with = [](const Object& variable, const Object& other) {
    return IsVariable(variable) && (IsVariable(other) || std::holds_alternative<Num>(other) ||
                                    (IsList(other) && IsArray(variable)));
  };
  return goes_with(a, b) || goes_with(b, a);
}

// Whether all its operands are evaluated, and an array may be among them.
bool TakesArrays(const Expression& expression) {
  switch (expression.kind()) {
    case Expression::UNARY:
      return expression.name() != "not";
    case Expression::COMPARE:
      return expression.comparisons_size() == 1 && IsAmong(expression.comparisons(0), kOrderings);
    case Expression::INDEX:
    case Expression::SLICE:
    case Expression::FIELD:
    case Expression::BUILTIN:
    case Expression::METHOD:
      return true;
    default:
      return false;
  }
}

}  // namespace

// Only a loop that is too long to be unrolled makes a number that isn't known.
Object ArrayWalker::Known(Object object) const {
  const auto* number = std::get_if<Num>(&object);
  if (number == nullptr || number->known()) return object;
  throw body::NeedsKnowing(*stage_.place() +
                           "this loop has too many rounds for a body on whole arrays");
}

void ArrayWalker::Assert(Frame& frame, const v1::Statement& statement) {
  const body::Stage::Mark mark = stage_.Here();
  const std::string* place = stage_.place();
  try {
    Walker::Assert(frame, statement);
  } catch (const NeedsSize&) {
    if (builder_.sink.ChecksSizes()) throw;
    stage_.GoBack(mark);
    stage_.MoveTo(place);
  }
}

void ArrayWalker::Assign(Frame& frame, const Expression& target, const Object& object) {
  if (target.kind() != Expression::INDEX) return Walker::Assign(frame, target, Known(object));
  const Object container = Evaluate(frame, target.operands(0));
  SetItem(target, container, EvaluateFrom(frame, target, 1), object);
}

void ArrayWalker::Update(Frame& frame, const v1::Statement& statement) {
  const Expression& target = statement.operands(0);
  const auto updated = [&](const Object& old) {
    return Updated(statement.name(), old, Evaluate(frame, statement.operands(1)));
  };
  if (target.kind() == Expression::NAME)
    return Assign(frame, target, updated(Evaluate(frame, target)));
  const Object container = Evaluate(frame, target.operands(0));
  const std::vector<Object> indices = EvaluateFrom(frame, target, 1);
  Object old = Item(target, container, indices);
  // The array is changed once, by the assignment, and not through this view of it as well.
  if (IsVariable(container)) old = NewObject(builder_, OperandOf(builder_, old));
  SetItem(target, container, indices, updated(old));
}

// A list or an array changes in place. One with no axes doesn't, like NumPy's scalars.
Object ArrayWalker::Updated(const std::string& op, const Object& old, const Object& operand) {
  Object result = Operate(op, old, operand);
  if (IsList(old) && IsList(result)) {
    body::List* list = std::get<body::List*>(old);
    stage_.Splice(list, 0, list->items.size(), ItemsOf(stage_, *std::get<body::List*>(result)));
    return old;
  }
  const arrays::Variable* variable = VariableOf(old);
  if (variable == nullptr || variable->Read().rank() == 0) return result;
  const Operand before = variable->Read();
  Operand after = OperandOf(builder_, result);
  if (after.kind() > before.kind())
    stage_.Fail("{} can't be changed in place to {}", Describe(before), Describe(after));
  if (after.shape != before.shape) after = BroadcastTo(builder_, after, builder_.ShapeOf(before));
  variable->Write(builder_.Cast(after, before.dtype));
  return old;
}

Object ArrayWalker::Evaluate(Frame& frame, const Expression& expression) {
  if (!TakesArrays(expression)) return Known(Walker::Evaluate(frame, expression));
  const Nesting nesting(*this);
  return Apply(expression, EvaluateFrom(frame, expression, 0));
}

Object ArrayWalker::Apply(const Expression& expression, Objects operands) {
  const std::string& name = expression.name();
  if (expression.kind() == Expression::BUILTIN) return Builtin(name, operands);
  const Object& first = operands[0];
  const Objects rest = operands.subspan(1);
  switch (expression.kind()) {
    case Expression::UNARY:
      return NewObject(builder_, Unary(builder_, name, OperandOf(builder_, first)));
    case Expression::COMPARE:
      if (!MakesNode(first, rest[0])) return Relate(expression.comparisons(0), first, rest[0]);
      return NewObject(builder_, Compare(builder_, expression.comparisons(0),
                                         OperandOf(builder_, first), OperandOf(builder_, rest[0])));
    case Expression::INDEX:
      return Item(expression, first, rest);
    case Expression::SLICE:
      if (!IsVariable(first)) return body::SliceOf(stage_, first, rest);
      return GetItem(builder_, first, std::array{SliceObject(builder_, rest)});
    case Expression::FIELD:
      return IsVariable(first) ? Field(first, name) : body::FieldOf(stage_, first, name);
    default:
      break;
  }
  if (name == "astype") return CallNumpy(builder_, name, operands);
  if (IsVariable(first) && name == "copy") return NewObject(builder_, OperandOf(builder_, first));
  if (!IsVariable(first) || name != "reshape") return body::CallMethod(stage_, first, name, rest);
  const Object shape = rest.size() == 1 ? rest[0] : stage_.NewList({rest.begin(), rest.end()});
  return CallNumpy(builder_, name, std::array{first, shape});
}

Object ArrayWalker::Operate(const std::string& op, const Object& a, const Object& b) {
  if (!MakesNode(a, b)) return Walker::Operate(op, a, b);
  return NewObject(builder_, Binary(builder_, op, OperandOf(builder_, a), OperandOf(builder_, b)));
}

Num ArrayWalker::Relate(const std::string& op, const Object& a, const Object& b) {
  if (!IsAmong(op, kOrderings) || !MakesNode(a, b)) return Walker::Relate(op, a, b);
  return builder_.Settle(Compare(builder_, op, OperandOf(builder_, a), OperandOf(builder_, b)));
}

// A tuple is a list here, but NumPy takes the one for several indices and the other for an array.
std::vector<Object> ArrayWalker::IndicesOf(const Expression& expression, Objects given) {
  if (given.size() != 1 || !IsList(given[0]) || expression.operands(1).kind() == Expression::LIST)
    return {given.begin(), given.end()};
  if (expression.operands(1).kind() != Expression::BUILTIN ||
      expression.operands(1).name() != "tuple")
    stage_.Fail("write x[tuple(index)] for an index on each axis, or x[np.array(index)] for rows");
  return ItemsOrSelf(builder_, given[0]);
}

Object ArrayWalker::Item(const Expression& expression, const Object& container, Objects indices) {
  if (!IsVariable(container)) return body::GetItem(stage_, container, indices);
  return GetItem(builder_, container, IndicesOf(expression, indices));
}

void ArrayWalker::SetItem(const Expression& target, const Object& container, Objects indices,
                          const Object& item) {
  if (!IsArray(container)) return body::SetItem(stage_, container, indices, item);
  const arrays::Variable& array = *VariableOf(container);
  array.Write(
      WithItem(builder_, array.Read(), IndicesOf(target, indices), OperandOf(builder_, item)));
}

Object ArrayWalker::Field(const Object& array, const std::string& name) {
  const Operand x = OperandOf(builder_, array);
  if (name == "ndim") return body::Int(x.rank());
  if (name == "dtype") return x.dtype;
  if (name == "size") return NewObject(builder_, Product(builder_, builder_.ShapeOf(x)));
  if (name == "T")
    return CallNumpy(builder_, "transpose", std::array<Object, 2>{array, body::None()});
  if (name == "mT")
    return CallNumpy(builder_, "swapaxes",
                     std::array<Object, 3>{array, body::Int(-2), body::Int(-1)});
  if (name != "shape") stage_.Fail("a whole array has no '{}'", name);
  std::vector<Object> sizes;
  for (const Operand& size : builder_.ShapeOf(x)) sizes.push_back(NewObject(builder_, size));
  return stage_.NewList(std::move(sizes));
}

Object ArrayWalker::Builtin(const std::string& name, Objects arguments) {
  if (name.starts_with(kOfNumpy))
    return CallNumpy(builder_, std::string_view(name).substr(kOfNumpy.size()), arguments);
  if (name == "onnx") return CallOnnx(builder_, Arguments(builder_, arguments));
  if (name == "slice") return SliceObject(builder_, arguments);
  if (name == "reorder_sums") return arguments[0];
  if (name == "ellipsis") return EllipsisObject(builder_);
  if (body::IsReduction(name, arguments.size())) return Fold(name, arguments);
  if (std::ranges::any_of(arguments, IsVariable)) {
    if (std::optional<Object> result = BuiltinOfArrays(name, arguments)) return *std::move(result);
  }
  return body::CallBuiltin(stage_, name, arguments);
}

// Any other needs Python numbers, which fixes the open sizes among its arguments.
std::optional<Object> ArrayWalker::BuiltinOfArrays(const std::string& name, Objects arguments) {
  const Arguments given(builder_, arguments);
  if (name == "len") return NewObject(builder_, builder_.SizeOf(given[0], 0));
  if (name == "min" || name == "max")
    return Fold(name, std::array<Object, 1>{stage_.NewList({arguments.begin(), arguments.end()})});
  if (name == "divmod") {
    return stage_.NewList(
        {Operate("//", arguments[0], arguments[1]), Operate("%", arguments[0], arguments[1])});
  }
  if (name == "pow")
    return Operate("**", Operate("*", arguments[0], body::Known(1.0)), arguments[1]);
  if (arguments.size() != 1) return std::nullopt;
  if (IsAmong(name, kLikeNumpy)) return CallNumpy(builder_, name, arguments);
  if (IsAmong(name, "asin acos atan asinh acosh atanh"))
    return CallNumpy(builder_, "arc" + name.substr(1), arguments);
  if (!given[0].weak) return std::nullopt;
  if (name == "float") return NewObject(builder_, builder_.Cast(given[0], DType::kFloat64));
  if (!IsAmong(name, "int trunc floor ceil round")) return std::nullopt;
  const Object whole = name == "int" ? arguments[0] : CallNumpy(builder_, name, arguments);
  return NewObject(builder_, builder_.Cast(OperandOf(builder_, whole), DType::kInt64));
}

// Python's sum, prod, min, max, all and any.
Object ArrayWalker::Fold(const std::string& name, Objects arguments) {
  body::List* list = body::Collect(stage_, body::StreamOf(stage_, arguments[0]));
  std::vector<Object> items = ItemsOf(stage_, *list);
  items.insert(items.begin(), arguments.begin() + 1, arguments.end());
  if (name == "all" || name == "any" || std::ranges::none_of(items, IsVariable))
    return body::Reduce(stage_, name, body::StreamOf(stage_, list), arguments.subspan(1));
  Operand result = OperandOf(builder_, items[0]);
  if (name == "sum" && items.size() == list->items.size() && result.dtype == DType::kBool)
    result = builder_.Cast(result, DType::kInt64);
  for (const Object& object : std::span(items).subspan(1)) {
    const Operand item = OperandOf(builder_, object);
    if (name == "sum" || name == "prod") {
      result = Binary(builder_, name == "sum" ? "+" : "*", result, item);
    } else if (result.rank() > 0 || item.rank() > 0) {
      stage_.Fail("{0}() can't compare whole arrays; use np.{0}imum", name);
    } else {
      result = (name == "max" ? Maximum : Minimum)(builder_, result, item);
    }
  }
  return NewObject(builder_, result);
}

}  // namespace einloom::ops::arrays
// NOLINTEND(misc-no-recursion)
