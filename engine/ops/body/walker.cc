#include "engine/ops/body/walker.h"

#include <algorithm>

#include "einloom/v1/domain_spec.pb.h"
#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/builtins.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/sums.h"

namespace einloom::ops::body {

using v1::Expression;
using v1::Statement;

Walker::Nesting::Nesting(Walker& walker) : depth_(walker.depth_) {
  constexpr int kMostDepth = 200;
  walker.stage_.Spend();
  if (depth_ == kMostDepth) {
    walker.stage_.Fail(
        "calls, blocks and expressions nest more than {} deep; turn a recursion "
        "that depends on elements into a loop",
        kMostDepth);
  }
  ++depth_;
}

const v1::FunctionSpec& Walker::Find(const std::string& name) {
  if (functions_.empty()) {
    for (const v1::FunctionSpec& function : domain_.functions())
      functions_[function.name()] = &function;
  }
  return *functions_.at(name);
}

Object Walker::Call(const v1::FunctionSpec& function, std::vector<Object> arguments) {
  Frame frame{&function,
              {},
              stage_.now(),
              stage_.NewCell(FlowNumber(Flow::kOnward)),
              stage_.NewCell(Absent())};
  frame.result->is_result = true;
  auto next = arguments.begin();
  for (const auto* names : {&function.parameters(), &function.keywords()}) {
    for (const std::string& name : *names)
      frame.variables[name] = stage_.NewCell(std::move(*next++));
  }
  const std::string* place = stage_.place();
  const Exits exits = Run(frame, function.statements());
  stage_.MoveTo(place);
  if ((exits & kReturnsValue) == 0) return None();
  if (exits != kReturnsValue) {
    throw NeedsKnowing(
        fmt::format("{}{}() returns a value only on some of its paths", *place, function.name()));
  }
  return stage_.Read(frame.result, fmt::format("the result of {}()", function.name()));
}

template <typename Statements>
Exits Walker::Run(Frame& frame, const Statements& statements, int first) {
  for (int i = first; i < statements.size(); ++i) {
    const Exits exits = Run(frame, statements[i]);
    if (exits == kFallsThrough) continue;
    if ((exits & kFallsThrough) == 0 || i + 1 == statements.size()) return exits;
    const Nesting nesting(*this);
    return (exits & ~kFallsThrough) | Unless(stage_, frame.flow, Flow::kContinue,
                                             [&] { return Run(frame, statements, i + 1); });
  }
  return kFallsThrough;
}

Exits Walker::Run(Frame& frame, const Statement& statement) {
  const std::string& file = frame.function->place().file();
  stage_.MoveTo(file.empty() ? frame.function->name() : file, statement.line());
  const Nesting nesting(*this);
  const bool names =
      statement.kind() == Statement::ASSIGN && statement.operands(0).kind() == Expression::NAME;
  stage_.name_for_array = names ? statement.operands(0).name() : "a local array";
  switch (statement.kind()) {
    case Statement::EVALUATE:
      Evaluate(frame, statement.operands(0));
      break;
    case Statement::ASSIGN:
      Assign(frame, statement.operands(0), Evaluate(frame, statement.operands(1)));
      break;
    case Statement::UPDATE:
      Update(frame, statement);
      break;
    case Statement::ASSERT:
      Assert(frame, statement);
      break;
    case Statement::IF:
      return Branch(
          stage_, Condition(frame, statement.operands(0)),
          [&] { return Run(frame, statement.body()); },
          [&] { return Run(frame, statement.else_body()); });
    case Statement::FOR:
      return RunFor(frame, statement);
    case Statement::WHILE:
      return RunWhile(frame, statement);
    case Statement::BREAK:
      return Jump(frame, Flow::kBreak, kBreaks);
    case Statement::CONTINUE:
      return Jump(frame, Flow::kContinue, kContinues);
    default: {
      const Object result =
          statement.operands().empty() ? None() : Evaluate(frame, statement.operands(0));
      if (std::holds_alternative<None>(result)) return Jump(frame, Flow::kReturn, kReturnsNone);
      stage_.Write(frame.result, result);
      return Jump(frame, Flow::kReturn, kReturnsValue);
    }
  }
  return kFallsThrough;
}

Exits Walker::RunFor(Frame& frame, const Statement& statement) {
  const std::string* place = stage_.place();
  const SequencePointer items = SequenceOf(stage_, Evaluate(frame, statement.operands(1)));
  // Those that an outer loop has marked stay so.
  std::vector<Cell*> sums;
  for (const std::string& name :
       items->reorders_sums ? SumsOf(statement) : std::set<std::string>()) {
    if (!std::exchange(Variable(frame, name)->is_sum, true)) sums.push_back(Variable(frame, name));
  }
  const std::shared_ptr<void> unmark(nullptr, [&](void* /*none*/) {
    for (Cell* sum : sums) sum->is_sum = false;
  });
  return ForEach(stage_, frame.flow, *items, [&](const Object& item) {
    stage_.MoveTo(place);
    Assign(frame, statement.operands(0), item);
    return Run(frame, statement.body());
  });
}

Exits Walker::RunWhile(Frame& frame, const Statement& statement) {
  const std::string* place = stage_.place();
  return Repeat(stage_, frame.flow, std::nullopt, false, [&](const Num& /*round*/) {
    stage_.MoveTo(place);
    return Branch(
        stage_, Condition(frame, statement.operands(0)),
        [&] { return Run(frame, statement.body()); },
        [&] { return Jump(frame, Flow::kBreak, kBreaks); });
  });
}

Exits Walker::Jump(const Frame& frame, Flow flow, Exits exits) {
  stage_.Write(frame.flow, FlowNumber(flow));
  return exits;
}

void Walker::Assert(Frame& frame, const Statement& statement) {
  std::string message = statement.text().empty() ? "an assertion" : statement.text();
  message = fmt::format("`{}` failed", message);
  if (statement.operands_size() > 1 && statement.operands(1).constant().has_string_value())
    message = fmt::format("{} ({})", statement.operands(1).constant().string_value(), message);
  stage_.Require(Condition(frame, statement.operands(0)), message);
}

Cell* Walker::Variable(Frame& frame, const std::string& name) {
  Cell*& cell = frame.variables[name];
  if (cell == nullptr) cell = stage_.NewCell(Unusable(), frame.born);
  return cell;
}

void Walker::Assign(Frame& frame, const Expression& target, const Object& object) {
  if (target.kind() == Expression::NAME)
    return stage_.Write(Variable(frame, target.name()), object);
  if (target.kind() == Expression::INDEX) {
    const Object container = Evaluate(frame, target.operands(0));
    return SetItem(stage_, container, EvaluateFrom(frame, target, 1), object);
  }
  const SequencePointer sequence = SequenceOf(stage_, object);
  const int64_t length = AsKnownInteger(stage_, sequence->length, "the number of values");
  if (length != target.operands_size())
    stage_.Fail("{} values can't be unpacked into {}", length, target.operands_size());
  std::vector<Object> items(length);
  for (int i = 0; i < length; ++i) items[i] = sequence->at(Int(i));
  for (int i = 0; i < length; ++i) Assign(frame, target.operands(i), items[i]);
}

void Walker::Update(Frame& frame, const Statement& statement) {
  const Expression& target = statement.operands(0);
  const auto updated = [&](const Object& old) -> Object {
    const Object operand = Evaluate(frame, statement.operands(1));
    if (std::holds_alternative<std::shared_ptr<const Array>>(old))
      stage_.Fail("a whole array can't be updated; a body works on one element at a time");
    Object result = Noted(&statement, Operate(statement.name(), old, operand));
    const auto* list = std::get_if<List*>(&old);
    if (list == nullptr) return result;
    stage_.Splice(*list, 0, (*list)->items.size(), ItemsOf(stage_, *std::get<List*>(result)));
    return old;
  };
  if (target.kind() == Expression::NAME)
    return Assign(frame, target, updated(Evaluate(frame, target)));
  const Object container = Evaluate(frame, target.operands(0));
  const std::vector<Object> indices = EvaluateFrom(frame, target, 1);
  SetItem(stage_, container, indices, updated(GetItem(stage_, container, indices)));
}

std::vector<Object> Walker::EvaluateFrom(Frame& frame, const Expression& expression, int first) {
  std::vector<Object> objects;
  for (int i = first; i < expression.operands_size(); ++i)
    objects.push_back(Evaluate(frame, expression.operands(i)));
  return objects;
}

Num Walker::Condition(Frame& frame, const Expression& expression) {
  return TruthOf(stage_, Evaluate(frame, expression));
}

Object Walker::Evaluate(Frame& frame, const Expression& expression) {
  const Nesting nesting(*this);
  const std::string& name = expression.name();
  const auto operand = [&](int i) { return Evaluate(frame, expression.operands(i)); };
  switch (expression.kind()) {
    case Expression::CONSTANT:
      return Constant(expression.constant());
    case Expression::NAME:
      return stage_.Read(Variable(frame, name), "'" + name + "'");
    case Expression::LIST:
      return stage_.NewList(EvaluateFrom(frame, expression, 0));
    case Expression::UNARY:
      if (name != "not")
        return Noted(&expression, Unary(stage_, name, AsNumber(stage_, operand(0))));
      return Compare(stage_, "==", Condition(frame, expression.operands(0)), Known(false));
    case Expression::COMPARE:
      return Chain(frame, expression, 0, operand(0));
    case Expression::CONDITIONAL:
      return Either(
          stage_, Condition(frame, expression.operands(0)), [&] { return operand(1); },
          [&] { return operand(2); });
    case Expression::FIELD:
      return FieldOf(stage_, operand(0), name);
    case Expression::CALL:
      return Call(Find(name), EvaluateFrom(frame, expression, 0));
    case Expression::BUILTIN:
      if (IsReduction(name, expression.operands_size())) {
        const Stream items = Items(frame, expression.operands(0));
        return Reduce(stage_, name, items, EvaluateFrom(frame, expression, 1));
      }
      return Noted(&expression, CallBuiltin(stage_, name, EvaluateFrom(frame, expression, 0)));
    case Expression::COMPREHENSION:
      return Collect(stage_, Items(frame, expression));
    case Expression::FORMAT:
      stage_.Fail("in a body, an f-string can only be the message of an assert");
    default:
      break;
  }
  if (expression.kind() == Expression::BINARY && (name == "and" || name == "or"))
    return Logical(frame, expression);
  const Object first = operand(0);
  const std::vector<Object> rest = EvaluateFrom(frame, expression, 1);
  if (expression.kind() == Expression::BINARY)
    return Noted(&expression, Operate(name, first, rest[0]));
  if (expression.kind() == Expression::INDEX) return GetItem(stage_, first, rest);
  if (expression.kind() == Expression::SLICE) return SliceOf(stage_, first, rest);
  return CallMethod(stage_, first, name, rest);
}

Object Walker::Constant(const v1::Constant& constant) {
  if (constant.has_bool_value()) return Known(constant.bool_value());
  if (constant.has_int_value()) return Int(constant.int_value());
  if (constant.has_float_value()) return Known(constant.float_value());
  if (constant.has_string_value()) return constant.string_value();
  if (constant.has_type_value()) {
    const size_t position = constant.type_value() - v1::PRIME_TYPE_BOOL;
    if (position >= kAllDTypes.size()) stage_.Fail("no element has this type");
    return kAllDTypes[position];
  }
  if (!constant.has_list_value()) return None();
  std::vector<Object> items;
  for (const v1::Constant& item : constant.list_value().items()) items.push_back(Constant(item));
  return stage_.NewList(std::move(items));
}

Object Walker::Operate(const std::string& op, const Object& a, const Object& b) {
  const bool first_is_list = std::holds_alternative<List*>(a);
  const bool second_is_list = std::holds_alternative<List*>(b);
  if (op == "+" && first_is_list && second_is_list) {
    std::vector<Object> items = ItemsOf(stage_, *std::get<List*>(a));
    std::ranges::move(ItemsOf(stage_, *std::get<List*>(b)), std::back_inserter(items));
    return stage_.NewList(std::move(items));
  }
  if (op == "*" && first_is_list != second_is_list) {
    const List& list = *std::get<List*>(first_is_list ? a : b);
    const int64_t times = AsKnownInteger(stage_, first_is_list ? b : a, "the length of a list");
    std::vector<Object> items;
    for (int64_t i = 0; i < times && !list.items.empty(); ++i)
      std::ranges::move(ItemsOf(stage_, list), std::back_inserter(items));
    return stage_.NewList(std::move(items));
  }
  const Num first = AsNumber(stage_, a);
  return Binary(stage_, op, first, AsNumber(stage_, b));
}

Object Walker::Noted(const void* site, Object result) {
  if (const auto* number = std::get_if<Num>(&result)) stage_.NoteType(site, *number);
  return result;
}

Object Walker::Logical(Frame& frame, const Expression& expression) {
  Object first = Evaluate(frame, expression.operands(0));
  const std::function<Object()> left = [&] { return first; };
  const std::function<Object()> right = [&] { return Evaluate(frame, expression.operands(1)); };
  const bool both = expression.name() == "and";
  return Either(stage_, TruthOf(stage_, first), both ? right : left, both ? left : right);
}

Object Walker::Chain(Frame& frame, const Expression& expression, int link, const Object& left) {
  const Nesting nesting(*this);
  const Object right = Evaluate(frame, expression.operands(link + 1));
  if (const auto *a = std::get_if<Num>(&left), *b = std::get_if<Num>(&right);
      a != nullptr && b != nullptr)
    stage_.NoteType(&expression.comparisons(link), Common(a->type, b->type).dtype);
  Num holds = Relate(expression.comparisons(link), left, right);
  if (link + 1 == expression.comparisons_size()) return holds;
  return Either(
      stage_, holds, [&] { return Chain(frame, expression, link + 1, right); },
      [&] { return holds; });
}

Num Walker::Relate(const std::string& op, const Object& a, const Object& b) {
  if (op == "!=" || op == "not in" || op == "is not") {
    const Num opposite = Relate(op == "!=" ? "==" : op == "not in" ? "in" : "is", a, b);
    return Compare(stage_, "==", opposite, Known(false));
  }
  if (op == "==") return Equal(stage_, a, b);
  if (op == "in") return Contains(stage_, b, a);
  if (op == "is") {
    if (!std::holds_alternative<None>(a) && !std::holds_alternative<None>(b))
      stage_.Fail("'is' can only compare with None; use ==");
    return Known(a.index() == b.index());
  }
  const Num first = AsNumber(stage_, a);
  return Compare(stage_, op, first, AsNumber(stage_, b));
}

Stream Walker::Items(Frame& frame, const Expression& expression) {
  if (expression.kind() != Expression::COMPREHENSION)
    return StreamOf(stage_, Evaluate(frame, expression));
  const Stream source = StreamOf(stage_, Evaluate(frame, expression.operands(2)));
  return [this, &frame, &expression, source](const Visitor& visit) {
    source([&](const Object& item) {
      const Nesting nesting(*this);
      // The target's names hide the function's own.
      stage_.Spend(std::ssize(frame.variables));
      Frame inner = frame;
      inner.born = stage_.now();
      const std::function<void(const Expression&)> hide = [&](const Expression& target) {
        inner.variables.erase(target.name());
        if (target.kind() == Expression::LIST) std::ranges::for_each(target.operands(), hide);
      };
      hide(expression.operands(1));
      Assign(inner, expression.operands(1), item);
      Filter(inner, expression, 3, visit);
    });
  };
}

void Walker::Filter(Frame& frame, const Expression& comprehension, int condition,
                    const Visitor& visit) {
  const Nesting nesting(*this);
  if (condition == comprehension.operands_size()) {
    const Expression& element = comprehension.operands(0);
    if (comprehension.name() == "flatten") return Items(frame, element)(visit);
    return visit(Evaluate(frame, element));
  }
  Branch(
      stage_, Condition(frame, comprehension.operands(condition)),
      [&] { return Filter(frame, comprehension, condition + 1, visit), kFallsThrough; },
      [] { return kFallsThrough; });
}

}  // namespace einloom::ops::body
