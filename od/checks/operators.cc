#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "einloom/v1/domain_spec.pb.h"
#include "od/bodies.h"
#include "od/checks/checks.h"
#include "od/master_file.h"
#include "od/properties.h"
#include "od/text.h"

namespace einloom::od {
namespace {

using v1::AttributeSpec;
using v1::Constant;
using v1::OperatorSpec;

// For the number of arguments, results and fields. Whoever runs an operator allocates by them.
constexpr uint32_t kMaxCount = 1024;

using NamePair = std::pair<std::string_view, std::string_view>;

// docs/how-to/domain-builds.md repeats these two tables.
constexpr NamePair kExclusiveProperties[] = {
    {"EXPR", "STMT"},    {"EXPR", "STORE"}, {"EXPR", "END_BB"}, {"STMT", "COMPARE"},
    {"STMT", "BOOLEAN"}, {"LOAD", "STORE"}, {"SCF", "NON_SCF"}, {"LEAF", "EX_CHILD"}};
constexpr NamePair kCategoryExcludes[] = {
    {"ENTRY", "EXPR"},  {"PRAGMA", "EXPR"},  {"STMT", "EXPR"},  {"CFLOW", "LOAD"},
    {"CFLOW", "STORE"}, {"CALL", "LOAD"},    {"CALL", "STORE"}, {"LDST", "CALL"},
    {"LDST", "SCF"},    {"LDST", "NON_SCF"}, {"EXPR", "STMT"},  {"EXPR", "STORE"},
    {"EXPR", "END_BB"}, {"EXPR", "ENTRY"}};

std::string OperatorPlace(const v1::DomainSpec& spec, int index) {
  return PlaceOf(spec.operators(index), fmt::format("operators[{}]", index));
}

bool Fits(const Constant& value, AttributeSpec::Type type) {
  const auto is_list_of = [&](AttributeSpec::Type item_type) {
    return value.has_list_value() &&
           std::ranges::all_of(value.list_value().items(),
                               [&](const Constant& item) { return Fits(item, item_type); });
  };
  switch (type) {
    case AttributeSpec::BOOL:
      return value.has_bool_value();
    case AttributeSpec::INT:
      return value.has_int_value();
    case AttributeSpec::FLOAT:
      return value.has_float_value() || value.has_int_value();
    case AttributeSpec::STRING:
      return value.has_string_value();
    case AttributeSpec::INTS:
      return is_list_of(AttributeSpec::INT);
    case AttributeSpec::FLOATS:
      return is_list_of(AttributeSpec::FLOAT);
    case AttributeSpec::STRINGS:
      return is_list_of(AttributeSpec::STRING);
    case AttributeSpec::PRIME_TYPE:
      return value.type_value() != v1::PRIME_TYPE_UNSPECIFIED &&
             v1::PrimeType_IsValid(value.type_value());
    default:
      return false;
  }
}

class OperatorChecker {
 public:
  OperatorChecker(Validation& validation, int index)
      : validation_(validation),
        report_(validation.report),
        op_(validation.spec.operators(index)),
        index_(index),
        where_(WhereOperator(validation.spec, index)),
        results_(op_.has_res_num() ? op_.res_num() : 1),
        runs_(!op_.body().empty() || !op_.einsum().empty()) {
    // Where the two disagree, one fault is enough, so later checks count what is declared.
    if (!op_.arguments().empty()) {
      arguments_ = op_.arguments_size();
    } else if (op_.has_arg_num()) {
      arguments_ = op_.arg_num();
    }
  }

  void Check() {
    CheckIdentifier(op_.name(), where_, report_);
    if (op_.description().find_first_not_of(" \t\r\n") == std::string::npos) {
      report_.Add(where_, "it has no description (desc); add one with .description()");
    }
    CheckCounts();
    CheckArguments();
    CheckAttributes();
    CheckProperties();
    if (op_.einsum().empty()) {
      CheckRule();
      if (!op_.body().empty()) CheckBody();
    } else {
      CheckContraction();
    }
  }

 private:
  template <typename Part>
  std::string WherePart(const Part& part, std::string_view noun, int position) const {
    const std::string place =
        PlaceOf(part, PlaceOf(op_, fmt::format("operators[{}].{}s[{}]", index_, noun, position)));
    return fmt::format("{}: {} {}", WhereOperator(validation_.spec, index_, place), noun,
                       Printable(part.name()));
  }

  void CheckCounts() {
    if (!op_.has_arg_num()) {
      report_.Add(where_, "it has no number of arguments (arg_num); add .set_arg_num()");
    } else if (op_.arg_num() != arguments_) {
      report_.Add(where_, "arg_num is {}, but {} argument(s) are declared", op_.arg_num(),
                  op_.arguments_size());
    }
    for (const auto& [name, count] :
         {std::pair{"arg_num", op_.arg_num()}, {"res_num", results_}, {"fld_num", op_.fld_num()}}) {
      if (count > kMaxCount) {
        report_.Add(where_, "{} is {}, and the most is {}", name, count, kMaxCount);
      }
    }
  }

  void CheckArguments() {
    std::set<std::string_view> names;
    bool after_optional = false;
    for (int i = 0; i < op_.arguments_size(); ++i) {
      const v1::ArgumentSpec& argument = op_.arguments(i);
      const std::string at = WherePart(argument, "argument", i);
      CheckIdentifier(argument.name(), at, report_);
      if (!names.insert(argument.name()).second) report_.Add(at, "the name is already taken");
      if (after_optional && !argument.optional()) {
        report_.Add(at, "it follows an optional argument, so it must be optional too");
      }
      after_optional |= argument.optional();
      if (argument.variadic() && i + 1 != op_.arguments_size()) {
        report_.Add(at, "a variadic argument must come last");
      }
      if (!op_.einsum().empty() && (argument.optional() || argument.variadic())) {
        report_.Add(at, "an einsum's operands can't be optional or variadic");
      }
      const auto type = validation_.types.find(argument.type());
      if (type == validation_.types.end()) {
        report_.Add(at, "its type {} is not declared", Quoted(argument.type()));
        continue;
      }
      const v1::TypeSpec::Trait trait = validation_.spec.types(type->second).trait();
      if (runs_ && (trait == v1::TypeSpec::POINTER || trait == v1::TypeSpec::RECORD ||
                    trait == v1::TypeSpec::SIGNATURE)) {
        report_.Add(at, "its type is a {}, but a body or an einsum takes arrays and primitives",
                    v1::TypeSpec::Trait_Name(trait));
      }
    }
  }

  void CheckAttributes() {
    std::set<std::string_view> names;
    for (int i = 0; i < op_.attributes_size(); ++i) {
      const AttributeSpec& attribute = op_.attributes(i);
      const AttributeSpec::Type type = attribute.type();
      const std::string at = WherePart(attribute, "attribute", i);
      CheckIdentifier(attribute.name(), at, report_);
      if (!names.insert(attribute.name()).second) report_.Add(at, "the name is already taken");
      if (type == AttributeSpec::TYPE_UNSPECIFIED || !AttributeSpec::Type_IsValid(type)) {
        report_.Add(at, "it needs a type, such as INT, FLOAT, STRING or INTS");
        continue;
      }
      if (!attribute.has_default_value()) continue;
      if (attribute.required()) report_.Add(at, "it is required, so it can't have a default");
      if (type == AttributeSpec::TENSOR || type == AttributeSpec::GRAPH) {
        report_.Add(at, "a {} can't have a default", AttributeSpec::Type_Name(type));
      } else if (!Fits(attribute.default_value(), type)) {
        report_.Add(at, "its default is not of its type, {}", AttributeSpec::Type_Name(type));
      }
    }
  }

  void CheckProperties() {
    if (op_.properties().empty()) {
      report_.Add(where_, "it has no property (prop); add one, as in .add_prop(OprProp.EXPR)");
    }
    for (const std::string& name : op_.properties()) {
      if (PropertyBit(name) != 0) continue;
      report_.Add(where_, "{} is not a property; they are {}", Quoted(name),
                  fmt::join(kProperties, " "));
    }
    if (!op_.category().empty() && !CategoryNumber(op_.category())) {
      report_.Add(where_, "{} is not a category; they are {}", Quoted(op_.category()),
                  fmt::join(kCategories, " "));
    }
    const uint32_t bits = PropertyBits(op_.properties());
    const auto has = [&](std::string_view name) { return (bits & PropertyBit(name)) != 0; };
    for (const auto& [one, other] : kExclusiveProperties) {
      if (!has(one) || !has(other)) continue;
      report_.Add(where_, "the properties {} and {} contradict each other", one, other);
    }
    for (const auto& [category, property] : kCategoryExcludes) {
      if (op_.category() != category || !has(property)) continue;
      report_.Add(where_, "the property {} contradicts the category {}", property, category);
    }
    if (has("LEAF") && arguments_.value_or(0) > 0) {
      report_.Add(where_, "the property LEAF contradicts its {} argument(s)", *arguments_);
    }
    if (has("COMPARE") && arguments_.value_or(2) < 2) {
      report_.Add(where_, "the property COMPARE needs at least two arguments");
    }
    if (has("EXPR") && results_ == 0 && !op_.variadic_results()) {
      report_.Add(where_, "the property EXPR needs a result, but res_num is 0");
    }
    if (has("NOT_EXEC") && runs_) {
      report_.Add(where_, "the property NOT_EXEC contradicts having a body or an einsum");
    }
  }

  const v1::FunctionSpec* FindFunction(const std::string& name, std::string_view role) {
    const auto found = validation_.functions.find(name);
    if (found != validation_.functions.end()) return &validation_.spec.functions(found->second);
    report_.Add(where_, "its {} {} is not among the functions", role, Quoted(name));
    return nullptr;
  }

  void CheckRule() {
    if (op_.rule().empty()) {
      return report_.Add(
          where_, "it has no type rule (typing); add .type_and_shape_inference() or .einsum()");
    }
    const v1::FunctionSpec* rule = FindFunction(op_.rule(), "rule");
    if (rule != nullptr && (rule->parameters_size() != 3 || !rule->keywords().empty())) {
      report_.Add(where_, "its rule {} must take just ctx, args and attrs", Quoted(op_.rule()));
    }
  }

  void CheckBody() {
    const v1::FunctionSpec* body = FindFunction(op_.body(), "body");
    if (body == nullptr || !arguments_ || ReturnsItsResults(op_, *body)) return;
    const int64_t results = op_.variadic_results() ? 1 : results_;
    if (body->parameters_size() != *arguments_ + results) {
      report_.Add(where_,
                  "its body {} takes {} parameter(s) by position, but needs {} for the arguments "
                  "and then {} for the results{}, unless it returns them; attributes follow a '*'",
                  Quoted(op_.body()), body->parameters_size(), *arguments_, results,
                  op_.variadic_results() ? ", which come as a list" : "");
    }
  }

  void CheckContraction() {
    if (!op_.rule().empty() || !op_.body().empty()) {
      report_.Add(where_, "an einsum stands for both the rule and the body; drop it, or them");
    }
    if (results_ != 1 || op_.variadic_results()) {
      report_.Add(where_, "an einsum has exactly one result");
    }
    CheckEinsum(op_.einsum(), arguments_, where_, report_);
  }

  Validation& validation_;
  Report& report_;
  const OperatorSpec& op_;
  const int index_;
  const std::string where_;
  const uint32_t results_;
  const bool runs_;
  std::optional<uint32_t> arguments_;
};

}  // namespace

std::string WhereOperator(const v1::DomainSpec& spec, int index, const std::string& place) {
  return fmt::format("{}: operator {}", place.empty() ? OperatorPlace(spec, index) : place,
                     Printable(spec.operators(index).name()));
}

void CheckOperators(Validation& validation) {
  const v1::DomainSpec& spec = validation.spec;
  std::map<std::pair<std::string_view, uint32_t>, int> versions;
  std::set<std::string_view> names;
  for (int i = 0; i < spec.operators_size(); ++i) {
    const OperatorSpec& op = spec.operators(i);
    const auto [first, is_new] =
        versions.try_emplace({op.name(), std::max(op.since_version(), 1u)}, i);
    if (!is_new) {
      validation.report.Add(WhereOperator(spec, i),
                            "the name is already taken, at {}; rename it, or give it another "
                            "since_version",
                            OperatorPlace(spec, first->second));
    }
    if (names.insert(op.name()).second && names.size() == kMaxOperators + 1) {
      validation.report.Add(WhereOperator(spec, i),
                            "a domain has opcodes for only {} operators; start another domain",
                            kMaxOperators);
    }
    OperatorChecker(validation, i).Check();
  }
}

}  // namespace einloom::od
