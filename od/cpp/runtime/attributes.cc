// Checks a call's attributes against the declared ones, and lets a rule read them.
#include <algorithm>
#include <set>
#include <type_traits>

#include "od/cpp/runtime/call.h"
#include "od/cpp/runtime/operations.h"

namespace einloom::od::rules {
namespace {

// `new_list` makes a list with a place for each item, or for as many as are wanted.
template <typename NewItems>
Value AttributeValue(const Attribute& attribute, const NewItems& new_list) {
  const auto convert = [&]<typename T>(const T& held) -> Value {
    if constexpr (std::is_same_v<T, Subgraph>) {
      return true;
    } else if constexpr (std::is_same_v<T, std::string>) {
      return std::string_view(held);
    } else if constexpr (std::is_constructible_v<Value, const T&>) {
      return held;
    } else {
      Items& items = new_list(std::ssize(held));
      for (size_t i = 0; i < items.size(); ++i) items[i] = Value(held[i]);
      return items;
    }
  };
  return std::visit(convert, attribute);
}

std::optional<Attribute> ParsePrimeType(std::string_view name) {
  for (int i = 1; i <= static_cast<int>(PrimeType::kComplex64) + 1; ++i) {
    auto type = static_cast<PrimeType>(i);
    if (type > PrimeType::kComplex64) type = PrimeType::kVoid;
    if (name == AirName(type) || name == NumpyName(type)) return type;
  }
  return std::nullopt;
}

template <typename T>
bool IsEmptyList(const Attribute& attribute) {
  const auto* list = std::get_if<std::vector<T>>(&attribute);
  return list != nullptr && list->empty();
}

[[noreturn]] void RefuseAttribute(const AttributeInfo& declared, const Attribute* given) {
  static constexpr std::string_view kExpected[] = {
      "a bool, 0 or 1",     "an integer",
      "a number",           "a string",
      "a list of integers", "a list of numbers",
      "a list of strings",  "an element type, such as 'float32'",
      "a tensor",           "a graph"};
  throw RuleError(Join("the attribute '", declared.name, "' must be ",
                       kExpected[static_cast<size_t>(declared.type) - 1], ", but is ",
                       given != nullptr ? AttributeRepr(*given) : "missing"));
}

void RefuseUndeclared(std::span<const AttributeInfo> declared, const Attributes& given) {
  std::set<std::string_view> names;
  std::string listed;
  for (const AttributeInfo& attribute : declared) {
    names.insert(attribute.name);
    listed += Join(listed.empty() ? "" : ", ", attribute.name);
  }
  for (const auto& [name, value] : given) {
    if (names.contains(name)) continue;
    throw RuleError(Join("it has no attribute '", OneLine(name, 80), "'; it has ",
                         listed.empty() ? "none" : OneLine(listed, 400)));
  }
}

const std::optional<Attribute>& FindAttribute(Args args) {
  if (args[0].kind != Kind::kAttributes) FailType("attrs", args[0]);
  if (args[1].kind != Kind::kString) FailType("the name of an attribute", args[1]);
  const Run& run = Run::Current();
  Charge(std::ssize(run.attributes) * (1 + args[1].length / 64) / 16);
  for (size_t i = 0; i < run.attributes.size(); ++i) {
    if (run.op.attributes[i].name == args[1].text()) return run.attributes[i];
  }
  Fail(Join("the attribute ", Repr(args[1]), " is not declared"));
}

}  // namespace

std::optional<Attribute> CoerceAttribute(const Attribute& given, AttributeType type) {
  if (given.index() + 1 == static_cast<size_t>(type)) return given;
  if (const auto* number = std::get_if<int64_t>(&given)) {
    if (type == AttributeType::kFloat) return static_cast<double>(*number);
    if (type == AttributeType::kBool && (*number == 0 || *number == 1)) return *number == 1;
  }
  const auto* name = std::get_if<std::string>(&given);
  if (name != nullptr && type == AttributeType::kPrimeType) return ParsePrimeType(*name);
  const auto* numbers = std::get_if<std::vector<int64_t>>(&given);
  if (numbers != nullptr && type == AttributeType::kFloats) {
    return std::vector<double>(numbers->begin(), numbers->end());
  }
  if (IsEmptyList<int64_t>(given) || IsEmptyList<double>(given) ||
      IsEmptyList<std::string>(given)) {
    if (type == AttributeType::kInts) return std::vector<int64_t>();
    if (type == AttributeType::kFloats) return std::vector<double>();
    if (type == AttributeType::kStrings) return std::vector<std::string>();
  }
  return std::nullopt;
}

std::vector<std::optional<Attribute>> CheckAttributes(std::span<const AttributeInfo> declared,
                                                      const Attributes& given) {
  // A misspelt name is reported as such, and not as the attribute that it leaves missing.
  const auto is_given = [&](const AttributeInfo& info) { return given.contains(info.name); };
  if (std::ranges::count_if(declared, is_given) < std::ssize(given))
    RefuseUndeclared(declared, given);
  std::vector<std::optional<Attribute>> complete;
  complete.reserve(declared.size());
  for (const AttributeInfo& info : declared) {
    const auto found = given.find(info.name);
    if (found == given.end()) {
      if (info.required) RefuseAttribute(info, nullptr);
      complete.push_back(info.default_value);
    } else if (!complete.emplace_back(CoerceAttribute(found->second, info.type))) {
      RefuseAttribute(info, &found->second);
    }
  }
  return complete;
}

std::string AttributeRepr(const Attribute& attribute) {
  if (std::holds_alternative<Subgraph>(attribute)) return "a graph";
  Items items;
  return Repr(AttributeValue(attribute, [&](int64_t size) -> Items& {
    items.resize(static_cast<size_t>(std::min<int64_t>(size, 200)));
    return items;
  }));
}

Value Has(Args args) { return FindAttribute(args).has_value(); }

Value Get(Args args) {
  const std::optional<Attribute>& attribute = FindAttribute(args);
  if (!attribute) return args.Or(2, kNone);
  return AttributeValue(*attribute, [](int64_t size) -> Items& {
    Items& items = NewList(size);
    items.resize(static_cast<size_t>(size));
    return items;
  });
}

}  // namespace einloom::od::rules
