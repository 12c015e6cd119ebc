// The properties and categories that an operator may have, with the numbers that generated code
// gives them. The numbers are public, so both tables only ever grow at the end.
#ifndef OD_PROPERTIES_H_
#define OD_PROPERTIES_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace einloom::od {

// The property at index i has the bit 1 << i.
inline constexpr auto kProperties = std::to_array<std::string_view>(
    {"EX_CHILD", "ENTRY", "RET_VAR",  "SCF",   "NON_SCF", "END_BB",   "LEAF",     "STMT",
     "EXPR",     "STORE", "LOAD",     "CALL",  "COMPARE", "BOOLEAN",  "NOT_EXEC", "SYM",
     "TYPE",     "LABEL", "OFFSET",   "VALUE", "FLAGS",   "FIELD_ID", "CONST_ID", "BARRIER",
     "PREFETCH", "ATTR",  "ACC_TYPE", "PREG",  "LIB_CALL"});

// A category's number is its index.
inline constexpr auto kCategories =
    std::to_array<std::string_view>({"ENTRY", "PRAGMA", "CFLOW", "LDST", "STMT", "EXPR", "CALL"});

// 0 if there is no such property.
constexpr uint32_t PropertyBit(std::string_view name) {
  for (size_t i = 0; i < kProperties.size(); ++i) {
    if (kProperties[i] == name) return uint32_t{1} << i;
  }
  return 0;
}

// The bits of a range of names, such as OperatorSpec::properties().
template <typename Names>
constexpr uint32_t PropertyBits(const Names& names) {
  uint32_t bits = 0;
  for (const auto& name : names) bits |= PropertyBit(name);
  return bits;
}

constexpr std::optional<uint32_t> CategoryNumber(std::string_view name) {
  for (uint32_t i = 0; i < kCategories.size(); ++i) {
    if (kCategories[i] == name) return i;
  }
  return std::nullopt;
}

// The category of an operator that names none.
constexpr std::string_view ImpliedCategory(uint32_t properties) {
  const auto has = [&](std::string_view name) { return (properties & PropertyBit(name)) != 0; };
  if (has("ENTRY")) return "ENTRY";
  if (has("CALL")) return "CALL";
  if (has("SCF") || has("NON_SCF") || has("END_BB")) return "CFLOW";
  if (has("LOAD") || has("STORE")) return "LDST";
  if (has("NOT_EXEC") && !has("EXPR")) return "PRAGMA";
  return has("STMT") ? "STMT" : "EXPR";
}

// The category of an OperatorSpec, named or implied. A template, to keep protobuf out of here.
template <typename Operator>
std::string_view CategoryOf(const Operator& op) {
  if (op.category().empty()) return ImpliedCategory(PropertyBits(op.properties()));
  return op.category();
}

}  // namespace einloom::od

#endif  // OD_PROPERTIES_H_
