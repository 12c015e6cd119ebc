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
constexpr int64_t kExprsPerStep = 8;

template <typename... Exprs>
std::vector<Expr> InOrder(Exprs... exprs) {
  std::vector<Expr> list;
  (list.push_back(std::move(exprs)), ...);
  return list;
}

Expr Constant(rules::Value value) { return {.constant = value}; }
Expr Variable(size_t slot) { return {Expr::Kind::kVariable, {}, slot}; }
Expr Assign(size_t slot, Expr value) {
  return {Expr::Kind::kAssign, InOrder(std::move(value)), slot};
}

int64_t CountExprs(std::span<const Expr> exprs) {
  int64_t count = std::ssize(exprs);
  for (const Expr& expr : exprs) count += CountExprs(expr.operands);
  return count;
}

// A long chain is halved, so that it doesn't make a deep tree.
Expr Conjunction(std::span<Expr> exprs) {
  if (exprs.empty()) return Constant(true);
  if (exprs.size() == 1) return std::move(exprs[0]);
  const size_t half = exprs.size() <= 16 ? 1 : exprs.size() / 2;
  return {Expr::Kind::kAnd,
          InOrder(Conjunction(exprs.first(half)), Conjunction(exprs.subspan(half)))};
}

bool IsComparison(const Expr& expr) {
  if (expr.kind == Expr::Kind::kAnd) return std::ranges::all_of(expr.operands, IsComparison);
  return expr.kind == Expr::Kind::kApply && expr.primitive->syntax == Syntax::kComparison;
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
    function_.body = Block(spec.statements());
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

  Expr Refusal(std::string message) {
    const std::string_view text = function_.texts.emplace_back(std::move(message));
    return Apply(Syntax::kOther, "Refuse", InOrder(Constant(text)));
  }

  Expr Apply(Syntax syntax, std::string_view name, std::vector<Expr> operands) {
    const Primitive* primitive = FindPrimitive(syntax, name);
    if (primitive == nullptr) return Refusal(rules::Join("a rule can't use '", name, "'"));
    if (operands.size() < primitive->min_operands || operands.size() > primitive->max_operands) {
      return Refusal(rules::Join("'", name, "' has the wrong number of operands"));
    }
    return {.kind = Expr::Kind::kApply, .operands = std::move(operands), .primitive = primitive};
  }

  Expr Literal(const v1::Constant& constant) {
    if (constant.has_bool_value()) return Constant(constant.bool_value());
    if (constant.has_int_value()) return Constant(constant.int_value());
    if (constant.has_float_value()) return Constant(constant.float_value());
    if (constant.has_string_value()) return Constant(std::string_view(constant.string_value()));
    if (constant.has_type_value())
      return Constant(static_cast<rules::PrimeType>(constant.type_value()));
    if (!constant.has_list_value()) return Constant(rules::kNone);
    std::vector<Expr> items;
    for (const v1::Constant& item : constant.list_value().items()) items.push_back(Literal(item));
    return Apply(Syntax::kOther, "List", std::move(items));
  }

  Expr Read(const std::string& name) {
    const auto found = slots_.find(name);
    if (found == slots_.end()) return Refusal(rules::Join("'", name, "' is not defined"));
    const size_t slot = found->second;
    if (slot < num_variables_) Show(name);
    return assigned_.contains(slot) ? Variable(slot) : Expr{Expr::Kind::kCheckedVariable, {}, slot};
  }

  // A node that gives the same value again, after `node`, which it may change, is evaluated.
  Expr Again(Expr& expr) {
    if (expr.kind == Expr::Kind::kConstant || expr.kind == Expr::Kind::kVariable) return expr;
    expr = Assign(NewSlot(), std::move(expr));
    return Variable(expr.slot);
  }

  std::vector<Expr> LowerAll(const Expressions& expressions, int first = 0) {
    std::vector<Expr> exprs;
    for (int i = first; i < expressions.size(); ++i) exprs.push_back(Lower(expressions[i]));
    return exprs;
  }

  Expr Compare(const Expression& chain) {
    std::vector<Expr> operands = LowerAll(chain.operands());
    std::vector<Expr> links;
    for (size_t i = 1; i < operands.size(); ++i) {
      Expr right = std::move(operands[i]);
      if (i + 1 < operands.size()) operands[i] = Again(right);
      links.push_back(Apply(Syntax::kComparison, chain.comparisons(static_cast<int>(i) - 1),
                            InOrder(std::move(operands[i - 1]), std::move(right))));
    }
    return Conjunction(links);
  }

  Expr Comprehension(const Expression& comprehension) {
    const Expressions& parts = comprehension.operands();
    Expr expr{Expr::Kind::kCollect, InOrder(Lower(parts[2]))};
    std::vector<std::string_view> names;
    ListTargets(parts[1], names);
    std::map<std::string_view, std::optional<size_t>> hidden;
    for (const std::string_view name : names) {
      if (hidden.contains(name)) continue;
      hidden[name] = slots_.contains(name) ? std::optional(slots_[name]) : std::nullopt;
      slots_[name] = NewSlot(name);
    }
    std::vector<Expr> filter;
    expr.slot = BindItem(parts[1], filter);
    std::vector<Expr> conditions = LowerAll(parts, 3);
    filter.push_back(Conjunction(conditions));
    expr.operands.push_back(filter.size() == 1 ? std::move(filter[0])
                                               : Expr{Expr::Kind::kSequence, std::move(filter)});
    expr.operands.push_back(Lower(parts[0]));
    expr.steps += CountExprs(std::span(expr.operands).subspan(1)) / kExprsPerStep;
    for (const auto& [name, slot] : hidden) {
      slots_.erase(name);
      if (slot) slots_[name] = *slot;
    }
    if (comprehension.name() != "flatten") return expr;
    return Apply(Syntax::kOther, "Flatten", InOrder(std::move(expr)));
  }

  Expr Call(const Expression& call) {
    const Function* callee = find_callee_(call.name());
    if (callee == nullptr || std::cmp_not_equal(callee->num_parameters, call.operands_size())) {
      return Refusal(rules::Join("no function '", call.name(), "' takes these arguments"));
    }
    return {.kind = Expr::Kind::kCall, .operands = LowerAll(call.operands()), .callee = callee};
  }

  Expr Lower(const Expression& expression) {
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
        if (name == "and") return {Expr::Kind::kAnd, operands()};
        if (name == "or") return {Expr::Kind::kOr, operands()};
        return Apply(Syntax::kBinary, name, operands());
      case Expression::COMPARE:
        return Compare(expression);
      case Expression::CONDITIONAL:
        return {Expr::Kind::kChoose, operands()};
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

  void Bind(const Expression& target, Expr value, std::vector<Expr>& exprs) {
    if (target.kind() == Expression::NAME) {
      exprs.push_back(Assign(slots_.at(target.name()), std::move(value)));
      MarkAssigned(exprs.back().slot);
    } else if (target.kind() == Expression::LIST) {
      const size_t items = NewSlot();
      exprs.push_back(
          Assign(items, Apply(Syntax::kOther, "Unpack",
                              InOrder(std::move(value), Constant(target.operands_size())))));
      for (int i = 0; i < target.operands_size(); ++i) {
        Bind(target.operands(i),
             Apply(Syntax::kOther, "Index", InOrder(Variable(items), Constant(i))), exprs);
      }
    } else {
      std::vector<Expr> operands = LowerAll(target.operands());
      operands.insert(operands.begin(), std::move(value));
      exprs.push_back(Apply(Syntax::kOther, "Store", std::move(operands)));
    }
  }

  // Returns the slot in which a loop is to put each item.
  size_t BindItem(const Expression& target, std::vector<Expr>& exprs) {
    const bool is_name = target.kind() == Expression::NAME;
    const size_t slot = is_name ? slots_.at(target.name()) : NewSlot();
    MarkAssigned(slot);
    if (!is_name) Bind(target, Variable(slot), exprs);
    return slot;
  }

  void Update(const Statement& update, std::vector<Expr>& exprs) {
    const Expression& target = update.operands(0);
    Expr old = Lower(target);
    std::vector<Expr> place;
    if (target.kind() != Expression::NAME) {
      for (Expr& operand : old.operands) place.push_back(Again(operand));
    }
    Expr value =
        Apply(Syntax::kUpdate, update.name(), InOrder(std::move(old), Lower(update.operands(1))));
    if (target.kind() == Expression::NAME) return Bind(target, std::move(value), exprs);
    place.insert(place.begin(), std::move(value));
    exprs.push_back(Apply(Syntax::kOther, "Store", std::move(place)));
  }

  Expr Message(const Statement& assertion) {
    if (assertion.operands_size() < 2) return Constant(rules::kNone);
    const Expression& message = assertion.operands(1);
    if (message.kind() != Expression::FORMAT) return Lower(message);
    return Apply(Syntax::kOther, "Message", LowerAll(message.operands()));
  }

  // Fills in the operands, and returns the kind.
  Stmt::Kind Head(const Statement& statement, Stmt& stmt) {
    const Expressions& operands = statement.operands();
    switch (statement.kind()) {
      case Statement::ASSIGN:
        Bind(operands[0], Lower(operands[1]), stmt.operands);
        return Stmt::Kind::kEvaluate;
      case Statement::UPDATE:
        Update(statement, stmt.operands);
        return Stmt::Kind::kEvaluate;
      case Statement::FOR:
        stmt.operands.push_back(Lower(operands[1]));
        stmt.slot = BindItem(operands[0], stmt.operands);
        return Stmt::Kind::kFor;
      case Statement::ASSERT:
        stmt.operands.push_back(Lower(operands[0]));
        stmt.operands.push_back(Message(statement));
        return IsComparison(stmt.operands[0]) ? Stmt::Kind::kAssertComparison : Stmt::Kind::kAssert;
      case Statement::RETURN:
        stmt.operands.push_back(operands.empty() ? Constant(rules::kNone) : Lower(operands[0]));
        return Stmt::Kind::kReturn;
      case Statement::BREAK:
        return Stmt::Kind::kBreak;
      case Statement::CONTINUE:
        return Stmt::Kind::kContinue;
      default:
        stmt.operands = LowerAll(operands);
        if (statement.kind() == Statement::IF) return Stmt::Kind::kIf;
        return statement.kind() == Statement::WHILE ? Stmt::Kind::kWhile : Stmt::Kind::kEvaluate;
    }
  }

  Stmt Lower(const Statement& statement) {
    const size_t before = newly_assigned_.size();
    Stmt stmt;
    shown_.clear();
    stmt.kind = Head(statement, stmt);
    std::string& shown = function_.texts.emplace_back();
    for (const std::string& name : shown_) shown += (shown.empty() ? "" : " ") + name;
    stmt.site = {statement.line(), statement.text(), shown, 0,
                 1 + CountExprs(stmt.operands) / kExprsPerStep};
    if (stmt.kind == Stmt::Kind::kFor || stmt.kind == Stmt::Kind::kWhile) {
      stmt.body = Block(statement.body());
      Unassign(before);
    } else if (stmt.kind == Stmt::Kind::kIf) {
      stmt.body = Block(statement.body());
      const std::set<size_t> in_body = Unassign(before);
      stmt.else_body = Block(statement.else_body());
      for (const size_t slot : Unassign(before)) {
        if (in_body.contains(slot)) MarkAssigned(slot);
      }
    }
    return stmt;
  }

  std::vector<Stmt> Block(const Statements& statements) {
    std::vector<Stmt> stmts;
    for (const Statement& statement : statements) stmts.push_back(Lower(statement));
    return stmts;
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
