#include "od/cpp/function.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "einloom/v1/domain_spec.pb.h"
#include "od/cpp/effects.h"

namespace einloom::od {
namespace {

using v1::Expression;
using v1::Statement;
using Expressions = google::protobuf::RepeatedPtrField<Expression>;
using Statements = google::protobuf::RepeatedPtrField<Statement>;
using FindCallee = std::function<const Function*(std::string_view)>;

// Lets the limit of steps bound the time, however long a statement is.
constexpr int64_t kNodesPerStep = 8;

template <typename... Nodes>
std::vector<Node> InOrder(Nodes... nodes) {
  std::vector<Node> list;
  (list.push_back(std::move(nodes)), ...);
  return list;
}

Node Constant(rules::Value value) { return {.constant = value}; }
Node Variable(size_t slot) { return {Node::Kind::kVariable, {}, slot}; }
Node Assign(size_t slot, Node value) {
  return {Node::Kind::kAssign, InOrder(std::move(value)), slot};
}

int64_t CountNodes(std::span<const Node> nodes) {
  int64_t count = std::ssize(nodes);
  for (const Node& node : nodes) count += CountNodes(node.operands);
  return count;
}

// A long chain is halved, so that it doesn't make a deep tree.
Node Conjunction(std::span<Node> nodes) {
  if (nodes.empty()) return Constant(true);
  if (nodes.size() == 1) return std::move(nodes[0]);
  const size_t half = nodes.size() <= 16 ? 1 : nodes.size() / 2;
  return {Node::Kind::kAnd,
          InOrder(Conjunction(nodes.first(half)), Conjunction(nodes.subspan(half)))};
}

bool IsComparison(const Node& node) {
  if (node.kind == Node::Kind::kAnd) return std::ranges::all_of(node.operands, IsComparison);
  return node.kind == Node::Kind::kApply && node.primitive->syntax == Syntax::kComparison;
}

// Slots and shown names are given out as operands are lowered, so no call here has two arguments
// that both lower something: their order, and so the generated text, would vary with the compiler.
class Lowering {
 public:
  Lowering(Function& function, const FindCallee& find_callee)
      : function_(function), find_callee_(find_callee) {}

  void Run(const v1::FunctionSpec& spec) {
    for (const std::string& name : spec.parameters()) slots_[name] = NewSlot(name);
    for (size_t slot = 0; slot < function_.names.size(); ++slot) assigned_.insert(slot);
    DeclareVariables(spec.statements());
    num_variables_ = function_.names.size();
    function_.steps = Block(spec.statements());
  }

 private:
  size_t NewSlot(std::string_view name = "") {
    function_.names.push_back(name);
    return function_.names.size() - 1;
  }

  static void ListTargets(const Expression& target, std::vector<std::string_view>& names) {
    if (target.kind() == Expression::NAME) names.push_back(target.name());
    if (target.kind() != Expression::LIST) return;
    for (const Expression& item : target.operands()) ListTargets(item, names);
  }

  void DeclareVariables(const Statements& statements) {
    for (const Statement& statement : statements) {
      std::vector<std::string_view> names;
      if (statement.kind() == Statement::ASSIGN || statement.kind() == Statement::FOR ||
          statement.kind() == Statement::UPDATE) {
        ListTargets(statement.operands(0), names);
      }
      for (const std::string_view name : names) {
        if (!slots_.contains(name)) slots_[name] = NewSlot(name);
      }
      DeclareVariables(statement.body());
      DeclareVariables(statement.else_body());
    }
  }

  void MarkAssigned(size_t slot) {
    if (assigned_.insert(slot).second) newly_assigned_.push_back(slot);
  }

  // Forgets what was assigned since `newly_assigned_` had that size, and returns it.
  std::set<size_t> Unassign(size_t size) {
    std::set<size_t> slots(newly_assigned_.begin() + static_cast<int64_t>(size),
                           newly_assigned_.end());
    for (const size_t slot : slots) assigned_.erase(slot);
    newly_assigned_.resize(size);
    return slots;
  }

  void Show(std::string name) {
    if (shown_.size() < 16 && std::ranges::find(shown_, name) == shown_.end()) {
      shown_.push_back(std::move(name));
    }
  }

  Node Refusal(std::string message) {
    const std::string_view text = function_.texts.emplace_back(std::move(message));
    return Apply(Syntax::kOther, "Refuse", InOrder(Constant(text)));
  }

  Node Apply(Syntax syntax, std::string_view name, std::vector<Node> operands) {
    const Primitive* primitive = FindPrimitive(syntax, name);
    if (primitive == nullptr) return Refusal(rules::Join("a rule can't use '", name, "'"));
    if (operands.size() < primitive->min_operands || operands.size() > primitive->max_operands) {
      return Refusal(rules::Join("'", name, "' has the wrong number of operands"));
    }
    return {.kind = Node::Kind::kApply, .operands = std::move(operands), .primitive = primitive};
  }

  Node Literal(const v1::Constant& constant) {
    if (constant.has_bool_value()) return Constant(constant.bool_value());
    if (constant.has_int_value()) return Constant(constant.int_value());
    if (constant.has_float_value()) return Constant(constant.float_value());
    if (constant.has_string_value()) return Constant(std::string_view(constant.string_value()));
    if (constant.has_type_value())
      return Constant(static_cast<rules::PrimeType>(constant.type_value()));
    if (!constant.has_list_value()) return Constant(rules::kNone);
    std::vector<Node> items;
    for (const v1::Constant& item : constant.list_value().items()) items.push_back(Literal(item));
    return Apply(Syntax::kOther, "List", std::move(items));
  }

  Node Read(const std::string& name) {
    const auto found = slots_.find(name);
    if (found == slots_.end()) return Refusal(rules::Join("'", name, "' is not defined"));
    const size_t slot = found->second;
    if (slot < num_variables_) Show(name);
    return assigned_.contains(slot) ? Variable(slot) : Node{Node::Kind::kCheckedVariable, {}, slot};
  }

  // A node that gives the same value again, after `node`, which it may change, is evaluated.
  Node Again(Node& node) {
    if (node.kind == Node::Kind::kConstant || node.kind == Node::Kind::kVariable) return node;
    node = Assign(NewSlot(), std::move(node));
    return Variable(node.slot);
  }

  std::vector<Node> LowerAll(const Expressions& expressions, int first = 0) {
    std::vector<Node> nodes;
    for (int i = first; i < expressions.size(); ++i) nodes.push_back(Lower(expressions[i]));
    return nodes;
  }

  Node Compare(const Expression& chain) {
    std::vector<Node> operands = LowerAll(chain.operands());
    std::vector<Node> links;
    for (size_t i = 1; i < operands.size(); ++i) {
      Node right = std::move(operands[i]);
      if (i + 1 < operands.size()) operands[i] = Again(right);
      links.push_back(Apply(Syntax::kComparison, chain.comparisons(static_cast<int>(i) - 1),
                            InOrder(std::move(operands[i - 1]), std::move(right))));
    }
    return Conjunction(links);
  }

  Node Comprehension(const Expression& comprehension) {
    const Expressions& parts = comprehension.operands();
    Node node{Node::Kind::kCollect, InOrder(Lower(parts[2]))};
    std::vector<std::string_view> names;
    ListTargets(parts[1], names);
    std::map<std::string_view, std::optional<size_t>> hidden;
    for (const std::string_view name : names) {
      if (hidden.contains(name)) continue;
      hidden[name] = slots_.contains(name) ? std::optional(slots_[name]) : std::nullopt;
      slots_[name] = NewSlot(name);
    }
    std::vector<Node> filter;
    node.slot = BindItem(parts[1], filter);
    std::vector<Node> conditions = LowerAll(parts, 3);
    filter.push_back(Conjunction(conditions));
    node.operands.push_back(filter.size() == 1 ? std::move(filter[0])
                                               : Node{Node::Kind::kSequence, std::move(filter)});
    node.operands.push_back(Lower(parts[0]));
    node.steps += CountNodes(std::span(node.operands).subspan(1)) / kNodesPerStep;
    for (const auto& [name, slot] : hidden) {
      slots_.erase(name);
      if (slot) slots_[name] = *slot;
    }
    if (comprehension.name() != "flatten") return node;
    return Apply(Syntax::kOther, "Flatten", InOrder(std::move(node)));
  }

  Node Call(const Expression& call) {
    const Function* callee = find_callee_(call.name());
    if (callee == nullptr || std::cmp_not_equal(callee->num_parameters, call.operands_size())) {
      return Refusal(rules::Join("no function '", call.name(), "' takes these arguments"));
    }
    return {.kind = Node::Kind::kCall, .operands = LowerAll(call.operands()), .callee = callee};
  }

  Node Lower(const Expression& expression) {
    const std::string& name = expression.name();
    const auto operands = [&] { return LowerAll(expression.operands()); };
    switch (expression.kind()) {
      case Expression::CONSTANT:
        return Literal(expression.constant());
      case Expression::NAME:
        return Read(name);
      case Expression::LIST:
        return Apply(Syntax::kOther, "List", operands());
      case Expression::UNARY:
        return Apply(Syntax::kUnary, name, operands());
      case Expression::BINARY:
        if (name == "and") return {Node::Kind::kAnd, operands()};
        if (name == "or") return {Node::Kind::kOr, operands()};
        return Apply(Syntax::kBinary, name, operands());
      case Expression::COMPARE:
        return Compare(expression);
      case Expression::CONDITIONAL:
        return {Node::Kind::kChoose, operands()};
      case Expression::INDEX:
        return Apply(Syntax::kOther, "Index", operands());
      case Expression::SLICE:
        return Apply(Syntax::kOther, "Slice", operands());
      case Expression::CALL:
        return Call(expression);
      case Expression::BUILTIN:
        return name == "unknown" ? Constant(rules::kUnknown)
                                 : Apply(Syntax::kBuiltin, name, operands());
      case Expression::METHOD:
        if ((name == "get" || name == "has") && expression.operands_size() > 1) {
          Show("." + expression.operands(1).constant().string_value());
        }
        return Apply(Syntax::kMethod, name, operands());
      case Expression::COMPREHENSION:
        return Comprehension(expression);
      case Expression::FORMAT:
        return Apply(Syntax::kOther, "Format", operands());
      default:
        return Refusal(rules::Join("a rule can't read '.", name, "'; use get_shape()"));
    }
  }

  void Bind(const Expression& target, Node value, std::vector<Node>& nodes) {
    if (target.kind() == Expression::NAME) {
      nodes.push_back(Assign(slots_.at(target.name()), std::move(value)));
      MarkAssigned(nodes.back().slot);
    } else if (target.kind() == Expression::LIST) {
      const size_t items = NewSlot();
      nodes.push_back(
          Assign(items, Apply(Syntax::kOther, "Unpack",
                              InOrder(std::move(value), Constant(target.operands_size())))));
      for (int i = 0; i < target.operands_size(); ++i) {
        Bind(target.operands(i),
             Apply(Syntax::kOther, "Index", InOrder(Variable(items), Constant(i))), nodes);
      }
    } else {
      std::vector<Node> operands = LowerAll(target.operands());
      operands.insert(operands.begin(), std::move(value));
      nodes.push_back(Apply(Syntax::kOther, "Store", std::move(operands)));
    }
  }

  // Returns the slot in which a loop is to put each item.
  size_t BindItem(const Expression& target, std::vector<Node>& nodes) {
    const bool is_name = target.kind() == Expression::NAME;
    const size_t slot = is_name ? slots_.at(target.name()) : NewSlot();
    MarkAssigned(slot);
    if (!is_name) Bind(target, Variable(slot), nodes);
    return slot;
  }

  void Update(const Statement& update, std::vector<Node>& nodes) {
    const Expression& target = update.operands(0);
    Node old = Lower(target);
    std::vector<Node> place;
    if (target.kind() != Expression::NAME) {
      for (Node& operand : old.operands) place.push_back(Again(operand));
    }
    Node value =
        Apply(Syntax::kUpdate, update.name(), InOrder(std::move(old), Lower(update.operands(1))));
    if (target.kind() == Expression::NAME) return Bind(target, std::move(value), nodes);
    place.insert(place.begin(), std::move(value));
    nodes.push_back(Apply(Syntax::kOther, "Store", std::move(place)));
  }

  Node Message(const Statement& assertion) {
    if (assertion.operands_size() < 2) return Constant(rules::kNone);
    const Expression& message = assertion.operands(1);
    if (message.kind() != Expression::FORMAT) return Lower(message);
    return Apply(Syntax::kOther, "Message", LowerAll(message.operands()));
  }

  // Fills in the operands, and returns the kind.
  Step::Kind Head(const Statement& statement, Step& step) {
    const Expressions& operands = statement.operands();
    switch (statement.kind()) {
      case Statement::ASSIGN:
        Bind(operands[0], Lower(operands[1]), step.operands);
        return Step::Kind::kEvaluate;
      case Statement::UPDATE:
        Update(statement, step.operands);
        return Step::Kind::kEvaluate;
      case Statement::FOR:
        step.operands.push_back(Lower(operands[1]));
        step.slot = BindItem(operands[0], step.operands);
        return Step::Kind::kFor;
      case Statement::ASSERT:
        step.operands.push_back(Lower(operands[0]));
        step.operands.push_back(Message(statement));
        return IsComparison(step.operands[0]) ? Step::Kind::kAssertComparison : Step::Kind::kAssert;
      case Statement::RETURN:
        step.operands.push_back(operands.empty() ? Constant(rules::kNone) : Lower(operands[0]));
        return Step::Kind::kReturn;
      case Statement::BREAK:
        return Step::Kind::kBreak;
      case Statement::CONTINUE:
        return Step::Kind::kContinue;
      default:
        step.operands = LowerAll(operands);
        if (statement.kind() == Statement::IF) return Step::Kind::kIf;
        return statement.kind() == Statement::WHILE ? Step::Kind::kWhile : Step::Kind::kEvaluate;
    }
  }

  Step Lower(const Statement& statement) {
    const size_t before = newly_assigned_.size();
    Step step;
    shown_.clear();
    step.kind = Head(statement, step);
    std::string& shown = function_.texts.emplace_back();
    for (const std::string& name : shown_) shown += (shown.empty() ? "" : " ") + name;
    step.site = {statement.line(), statement.text(), shown, 0,
                 1 + CountNodes(step.operands) / kNodesPerStep};
    if (step.kind == Step::Kind::kFor || step.kind == Step::Kind::kWhile) {
      step.body = Block(statement.body());
      Unassign(before);
    } else if (step.kind == Step::Kind::kIf) {
      step.body = Block(statement.body());
      const std::set<size_t> in_body = Unassign(before);
      step.else_body = Block(statement.else_body());
      for (const size_t slot : Unassign(before)) {
        if (in_body.contains(slot)) MarkAssigned(slot);
      }
    }
    return step;
  }

  std::vector<Step> Block(const Statements& statements) {
    std::vector<Step> steps;
    for (const Statement& statement : statements) steps.push_back(Lower(statement));
    return steps;
  }

  Function& function_;
  const FindCallee& find_callee_;
  std::map<std::string_view, size_t> slots_;
  size_t num_variables_ = 0;            // The slots that belong to no comprehension.
  std::set<size_t> assigned_;           // On every path to here.
  std::vector<size_t> newly_assigned_;  // The same without the parameters, in order.
  std::vector<std::string> shown_;      // Of the current statement.
};

}  // namespace

Functions::Functions(const v1::DomainSpec& domain) {
  for (const v1::FunctionSpec& spec : domain.functions()) specs_.emplace(spec.name(), &spec);
}

const Function& Functions::Get(std::string_view name) {
  // A queue rather than recursion, since a chain of calls may be as long as the domain.
  std::vector<Function*> added;
  const FindCallee find = [&](std::string_view wanted) -> const Function* {
    const auto spec = specs_.find(wanted);
    if (spec == specs_.end()) return nullptr;
    const auto [entry, is_new] = prepared_.try_emplace(spec->first);
    if (is_new) {
      entry->second.name = spec->first;
      entry->second.file = spec->second->place().file();
      entry->second.num_parameters = spec->second->parameters_size();
      added.push_back(&entry->second);
    }
    return &entry->second;
  };
  try {
    find(name);
    for (size_t i = 0; i < added.size(); ++i) {
      Lowering(*added[i], find).Run(*specs_.at(added[i]->name));
    }
    AnalyseEffects(added);
  } catch (...) {
    for (const Function* function : added) prepared_.erase(std::string_view(function->name));
    throw;
  }
  return prepared_.at(name);
}

}  // namespace einloom::od
