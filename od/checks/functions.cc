#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "einloom/v1/domain_spec.pb.h"
#include "od/checks/checks.h"
#include "od/checks/vocabulary.h"
#include "od/text.h"
#include "od/validate.h"

namespace einloom::od {
namespace {

using v1::Expression;
using v1::Statement;
using Statements = google::protobuf::RepeatedPtrField<Statement>;

struct Arity {
  int min;
  int max;
};

// By the number of the kind, from 1.
constexpr Arity kStatementArities[] = {{1, 1}, {2, 2}, {2, 2}, {1, 1}, {2, 2},
                                       {1, 1}, {0, 0}, {0, 0}, {0, 1}, {1, 2}};
constexpr Arity kExpressionArities[] = {{0, 0},     {0, 0},     {0, kMany}, {1, 1},     {2, 2},
                                        {2, kMany}, {3, 3},     {1, kMany}, {4, 4},     {1, 1},
                                        {0, kMany}, {0, kMany}, {1, kMany}, {3, kMany}, {0, kMany}};
static_assert(std::size(kStatementArities) == Statement::Kind_MAX);
static_assert(std::size(kExpressionArities) == Expression::Kind_MAX);

// Python's identifiers go beyond ASCII, and generated code mangles them anyway.
bool IsVariableName(std::string name) {
  std::ranges::replace_if(name, [](char c) { return (c & 0x80) != 0; }, '_');
  return IsIdentifier(name);
}

const std::string* ConstantString(const Expression& node) {
  const bool is_string = node.kind() == Expression::CONSTANT && node.constant().has_string_value();
  return is_string ? &node.constant().string_value() : nullptr;
}

bool MayBeNone(const Expression& node) {
  if (node.kind() == Expression::CALL || node.kind() == Expression::CONDITIONAL) return true;
  return node.kind() == Expression::CONSTANT &&
         node.constant().value_case() == v1::Constant::VALUE_NOT_SET;
}

class FunctionChecker {
 public:
  FunctionChecker(Validation& validation, int index, bool is_rule)
      : validation_(validation),
        function_(validation.spec.functions(index)),
        index_(index),
        is_rule_(is_rule && function_.parameters_size() == 3),
        line_(function_.place().line()) {
    path_.Push("functions", index);
  }

  FunctionUses Check() {
    const std::string& name = function_.name();
    if (name.empty() || Printable(name, 4 * kMaxNameLength) != name) {
      Fault("it needs a name of at most {} printable characters", 4 * kMaxNameLength);
    }
    if (validation_.functions.at(name) != index_) Fault("the name is already taken");
    for (const auto* names : {&function_.parameters(), &function_.keywords()}) {
      for (const std::string& parameter : *names) {
        CheckVariableName(parameter);
        if (!defined_.insert(parameter).second) {
          Fault("the parameter {} is repeated", Quoted(parameter));
        }
      }
    }
    FindAssigned(function_.statements(), assigned_, 0);
    CheckBlock(function_.statements(), "statements");
    return std::move(uses_);
  }

 private:
  using Names = std::set<std::string_view>;

  std::string Place() const { return PlaceText(function_.place().file(), line_, path_.Text()); }

  template <typename... Args>
  void Fault(fmt::format_string<Args...> format, Args&&... args) {
    validation_.report.Add(fmt::format("{}: function {}", Place(), Printable(function_.name())),
                           format, std::forward<Args>(args)...);
  }

  // Runs `check` one message deeper, unless that is too deep.
  template <typename Check>
  void Nest(std::string_view key, int index, const Check& check) {
    path_.Push(key, index);
    if (++depth_ <= kMaxNesting) {
      check();
    } else if (!std::exchange(too_deep_, true)) {
      Fault(
          "it nests more than {} deep, where each 'elif' and each operator of a chain such as "
          "'a + b + c' is a level; split it with variables, helpers or early returns",
          kMaxNesting);
    }
    --depth_;
    path_.Pop();
  }

  static void FindBound(const Expression& target, Names& names, int depth) {
    if (target.kind() == Expression::NAME) names.insert(target.name());
    if (target.kind() != Expression::LIST || depth > kMaxNesting) return;
    for (const Expression& item : target.operands()) FindBound(item, names, depth + 1);
  }

  static void FindAssigned(const Statements& block, Names& names, int depth) {
    if (depth > kMaxNesting) return;
    for (const Statement& node : block) {
      const bool binds = node.kind() == Statement::ASSIGN || node.kind() == Statement::FOR;
      if (binds && !node.operands().empty()) FindBound(node.operands(0), names, depth);
      FindAssigned(node.body(), names, depth + 1);
      FindAssigned(node.else_body(), names, depth + 1);
    }
  }

  void CheckVariableName(const std::string& name) {
    if (!IsVariableName(name)) Fault("{} is not an identifier", Quoted(name));
  }

  bool CheckCount(std::string_view what, int count, Arity arity) {
    if (count >= arity.min && count <= arity.max) return true;
    std::string wanted = std::to_string(arity.min);
    if (arity.max != arity.min) {
      wanted += arity.max == kMany ? " or more" : fmt::format(" to {}", arity.max);
    }
    Fault("{} takes {} operand(s), not {}", what, wanted, count);
    return false;
  }

  template <typename Message>
  bool CheckKind(const Message& node, std::span<const Arity> arities) {
    if (node.kind() == Message::KIND_UNSPECIFIED || !Message::Kind_IsValid(node.kind())) {
      Fault("this {} needs a 'kind'", Message::descriptor()->name());
      return false;
    }
    return CheckCount(Message::Kind_Name(node.kind()), node.operands_size(),
                      arities[node.kind() - 1]);
  }

  template <typename Message>
  void RefuseField(const Message& node, bool is_stray, std::string_view field) {
    if (is_stray) Fault("{} takes no '{}'", Message::Kind_Name(node.kind()), field);
  }

  template <typename Message>
  void CheckOperands(const Message& node, int begin, int end = kMany) {
    for (int i = begin; i < std::min(end, node.operands_size()); ++i) {
      Nest("operands", i, [&] { CheckExpression(node.operands(i)); });
    }
  }

  void CheckBlock(const Statements& block, std::string_view key) {
    const uint32_t outer_line = line_;
    for (int i = 0; i < block.size(); ++i) {
      line_ = block[i].line();
      Nest(key, i, [&] { CheckStatement(block[i]); });
    }
    line_ = outer_line;
  }

  void CheckStatement(const Statement& node) {
    if (!CheckKind(node, kStatementArities)) return;
    const Statement::Kind kind = node.kind();
    const bool is_loop = kind == Statement::FOR || kind == Statement::WHILE;
    RefuseField(node, !node.name().empty() && kind != Statement::UPDATE, "name");
    RefuseField(node, !node.body().empty() && !is_loop && kind != Statement::IF, "body");
    RefuseField(node, !node.else_body().empty() && kind != Statement::IF, "else_body");
    if (kind == Statement::ASSIGN || kind == Statement::FOR) {
      CheckOperands(node, 1);
      Nest("operands", 0, [&] { CheckTarget(node.operands(0), /*items_too=*/true); });
      FindBound(node.operands(0), defined_, 0);
    } else {
      CheckOperands(node, 0);
    }
    if (kind == Statement::UPDATE) {
      if (!IsAmong(node.name(), kArithmeticOperators)) {
        Fault("an UPDATE's name is one of {}, not {}", kArithmeticOperators, Quoted(node.name()));
      }
      const Expression::Kind target = node.operands(0).kind();
      if (target != Expression::NAME && target != Expression::INDEX) {
        Fault("only a NAME or an INDEX can be updated");
      }
    }
    if ((kind == Statement::BREAK || kind == Statement::CONTINUE) && loops_ == 0) {
      Fault("{} is outside a loop", kind == Statement::BREAK ? "'break'" : "'continue'");
    }
    uses_.may_return_value |= kind == Statement::RETURN && !node.operands().empty();
    if (kind == Statement::RETURN && uses_.returns_value.empty() && !node.operands().empty() &&
        !MayBeNone(node.operands(0))) {
      uses_.returns_value = Place();
    }
    // A later round may read what any statement of the loop assigns.
    if (is_loop && loops_++ == 0) FindAssigned(node.body(), defined_, 0);
    CheckBlock(node.body(), "body");
    if (is_loop) --loops_;
    CheckBlock(node.else_body(), "else_body");
  }

  void CheckTarget(const Expression& node, bool items_too) {
    if (node.kind() == Expression::INDEX && items_too) return CheckExpression(node);
    if (node.kind() != Expression::NAME && node.kind() != Expression::LIST) {
      return Fault("a target must be a NAME{} or a LIST of targets", items_too ? ", an INDEX" : "");
    }
    if (!CheckShape(node)) return;
    if (node.kind() == Expression::NAME) CheckVariableName(node.name());
    for (int i = 0; i < node.operands_size(); ++i) {
      Nest("operands", i, [&] { CheckTarget(node.operands(i), items_too); });
    }
  }

  bool CheckShape(const Expression& node) {
    if (!CheckKind(node, kExpressionArities)) return false;
    const Expression::Kind kind = node.kind();
    const bool is_nameless = kind == Expression::CONSTANT || kind == Expression::LIST ||
                             kind == Expression::COMPARE || kind == Expression::CONDITIONAL ||
                             kind == Expression::INDEX || kind == Expression::SLICE ||
                             kind == Expression::FORMAT;
    RefuseField(node, !node.name().empty() && is_nameless, "name");
    RefuseField(node, node.has_constant() && kind != Expression::CONSTANT, "constant");
    RefuseField(node, !node.comparisons().empty() && kind != Expression::COMPARE, "comparisons");
    return true;
  }

  void CheckExpression(const Expression& node) {
    if (!CheckShape(node)) return;
    const std::string& name = node.name();
    switch (node.kind()) {
      case Expression::CONSTANT:
        return Nest("constant", -1, [&] { CheckConstant(node.constant()); });
      case Expression::NAME:
        return CheckRead(name);
      case Expression::COMPREHENSION:
        return CheckComprehension(node);
      case Expression::UNARY:
        if (!IsAmong(name, kUnaryOperators)) Fault("{} is not a unary operator", Quoted(name));
        break;
      case Expression::BINARY:
        if (!IsAmong(name, kArithmeticOperators) && !IsAmong(name, kLogicalOperators)) {
          Fault("{} is not a binary operator", Quoted(name));
        }
        break;
      case Expression::COMPARE:
        CheckComparisons(node);
        break;
      case Expression::INDEX:
        if (node.operands_size() != 2) Confine(Scope::kBody, "indexing by axes");
        break;
      case Expression::FIELD:
        if (IsAmong(name, kFields)) {
          Confine(Scope::kBody, "the field ." + name);
        } else if (IsAmong(name, kFieldsOfWholeArrays)) {
          Confine(Scope::kArrays, "the field ." + name);
        } else {
          Fault("{} is not a field; they are {} {}", Quoted(name), kFields, kFieldsOfWholeArrays);
        }
        break;
      case Expression::CALL:
        CheckCall(node);
        break;
      case Expression::BUILTIN:
        CheckWord(kBuiltIns, "built-in", name, node.operands_size());
        break;
      case Expression::METHOD:
        CheckMethod(node);
        break;
      default:
        break;
    }
    CheckOperands(node, 0);
  }

  void CheckConstant(const v1::Constant& value) {
    if (value.has_type_value() && (value.type_value() == v1::PRIME_TYPE_UNSPECIFIED ||
                                   !v1::PrimeType_IsValid(value.type_value()))) {
      Fault("{} is not a prime type", static_cast<int>(value.type_value()));
    }
    if (!value.has_list_value()) return;
    Nest("list_value", -1, [&] {
      for (int i = 0; i < value.list_value().items_size(); ++i) {
        Nest("items", i, [&] { CheckConstant(value.list_value().items(i)); });
      }
    });
  }

  void CheckRead(const std::string& name) {
    if (defined_.contains(name) || comprehension_names_.contains(name)) return;
    if (!undefined_.insert(name).second) return;
    if (assigned_.contains(name)) {
      Fault("the name {} is read before it is assigned", Quoted(name));
    } else {
      Fault("the name {} is not defined", Quoted(name));
    }
  }

  void CheckComprehension(const Expression& node) {
    if (!node.name().empty() && node.name() != "flatten") {
      Fault("a COMPREHENSION's name is empty or 'flatten', not {}", Quoted(node.name()));
    }
    Nest("operands", 1, [&] { CheckTarget(node.operands(1), /*items_too=*/false); });
    CheckOperands(node, 2, 3);
    Names bound;
    FindBound(node.operands(1), bound, 0);
    comprehension_names_.insert(bound.begin(), bound.end());
    CheckOperands(node, 3);
    CheckOperands(node, 0, 1);
    for (const std::string_view name : bound) {
      comprehension_names_.erase(comprehension_names_.find(name));
    }
  }

  void CheckComparisons(const Expression& node) {
    if (node.comparisons_size() != node.operands_size() - 1) {
      Fault("a COMPARE of {} operands needs {} comparison(s), not {}", node.operands_size(),
            node.operands_size() - 1, node.comparisons_size());
    }
    for (const std::string& word : node.comparisons()) {
      if (!IsAmong(word, kOneWordComparisons) && word != "not in" && word != "is not") {
        Fault("{} is not a comparison", Quoted(word));
      }
    }
  }

  void CheckCall(const Expression& node) {
    const auto found = validation_.functions.find(node.name());
    if (found == validation_.functions.end()) {
      return Fault("the function {} is not defined", Quoted(node.name()));
    }
    const v1::FunctionSpec& callee = validation_.spec.functions(found->second);
    if (!callee.keywords().empty()) {
      Fault("{} has keywords, so it can only be an operator's body", Quoted(node.name()));
    }
    const int count = callee.parameters_size();
    CheckCount(Quoted(node.name()), node.operands_size(), {count, count});
    uses_.callees.insert(found->second);
  }

  void Confine(Scope scope, const std::string& what) {
    if (scope == Scope::kAnywhere) return;
    auto& uses = scope == Scope::kBody     ? uses_.body_only
                 : scope == Scope::kArrays ? uses_.arrays_only
                                           : uses_.rule_only;
    if (!uses.contains(what)) uses.emplace(what, Place());
  }

  const Words* CheckWord(std::span<const Words> table, std::string_view noun,
                         const std::string& name, int operands) {
    for (const Words& words : table) {
      if (!IsAmong(name, words.names)) continue;
      const std::string what = fmt::format("the {} '{}'", noun, name);
      Confine(words.scope, what);
      const bool fits = CheckCount(what, operands, {words.min_operands, words.max_operands});
      return fits ? &words : nullptr;
    }
    Fault("there is no {} {}; docs/reference/rules-and-bodies.md lists them", noun, Quoted(name));
    return nullptr;
  }

  // Which of its parameters a rule's expression surely is, as the scope of that one's methods.
  std::optional<Scope> KnownObject(const Expression& node) const {
    if (!is_rule_ || node.kind() != Expression::NAME) return std::nullopt;
    const std::string& name = node.name();
    if (assigned_.contains(name) || comprehension_names_.contains(name)) return std::nullopt;
    if (name == function_.parameters(0)) return Scope::kCtx;
    if (name == function_.parameters(1)) return Scope::kAnywhere;
    if (name == function_.parameters(2)) return Scope::kAttrs;
    return std::nullopt;
  }

  void CheckMethod(const Expression& node) {
    const Words* words = CheckWord(kMethods, "method", node.name(), node.operands_size() - 1);
    if (words == nullptr) return;
    if (KnownObject(node.operands(0)).value_or(words->scope) != words->scope) {
      return Fault("{} has no method {}", Quoted(node.operands(0).name()), Quoted(node.name()));
    }
    // Nothing but `attrs` has `get` and `has`, so their names find every use of an attribute,
    // however `attrs` was passed on or renamed.
    if (words->scope == Scope::kAttrs) {
      if (const std::string* attribute = ConstantString(node.operands(1))) {
        if (!uses_.attributes.contains(*attribute)) uses_.attributes.emplace(*attribute, Place());
      } else {
        Fault("attrs.{}() needs the attribute's name as a constant string", node.name());
      }
    } else if (node.name() == "set_out_type") {
      const std::string* type = ConstantString(node.operands(1));
      if (type != nullptr && !validation_.types.contains(*type)) {
        Fault("the type {} is not declared", Quoted(*type));
      }
    }
  }

  Validation& validation_;
  const v1::FunctionSpec& function_;
  const int index_;
  const bool is_rule_;
  FunctionUses uses_;
  JsonPath path_;
  uint32_t line_;
  int depth_ = 0;
  int loops_ = 0;
  bool too_deep_ = false;
  Names assigned_;   // Anywhere in the function.
  Names defined_;    // What may have a value by now.
  Names undefined_;  // Already reported.
  std::multiset<std::string_view> comprehension_names_;
};

}  // namespace

std::vector<FunctionUses> CheckFunctions(Validation& validation) {
  std::set<std::string_view> rules;
  for (const v1::OperatorSpec& op : validation.spec.operators()) rules.insert(op.rule());
  std::vector<FunctionUses> uses;
  for (int i = 0; i < validation.spec.functions_size(); ++i) {
    const bool is_rule = rules.contains(validation.spec.functions(i).name());
    uses.push_back(FunctionChecker(validation, i, is_rule).Check());
  }
  return uses;
}

}  // namespace einloom::od
