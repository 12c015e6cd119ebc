// The parts of the validator. Each reports what it finds and goes on, and none assumes that an
// earlier one found nothing.
#ifndef OD_CHECKS_CHECKS_H_
#define OD_CHECKS_CHECKS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "od/report.h"
#include "od/spec_fwd.h"

namespace einloom::od {

// From a name to the position of its first declaration. A tree, since a client could choose names
// whose hashes collide.
using NameIndex = std::map<std::string_view, int>;

// What every check reads and writes.
struct Validation {
  const v1::DomainSpec& spec;
  NameIndex types;
  NameIndex functions;
  Report report;
};

// What a function does that is right or wrong only for the operators that reach it. Each map leads
// from a thing to the place where it is first used.
struct FunctionUses {
  std::set<int> callees;
  std::map<std::string_view, std::string> attributes;
  std::map<std::string, std::string> rule_only;
  std::map<std::string, std::string> body_only;
  std::map<std::string, std::string> arrays_only;
  std::string returns_value;  // The place where it first surely does, if any.
  bool may_return_value = false;
};

// How a fault of an operator starts: "PLACE: operator NAME". `place` defaults to its own.
std::string WhereOperator(const v1::DomainSpec& spec, int index, const std::string& place = {});

// Reports a name that is missing or is no identifier.
void CheckIdentifier(std::string_view name, std::string_view where, Report& report);

void CheckOperators(Validation& validation);

// The syntax of an einsum, and whether it has `operands` terms, if that is known.
void CheckEinsum(std::string_view text, std::optional<uint32_t> operands, std::string_view where,
                 Report& report);

// Checks each function by itself, and returns their uses in the same order.
std::vector<FunctionUses> CheckFunctions(Validation& validation);

// Checks each rule and body, with the helpers that it calls, against its operators.
void CheckUses(Validation& validation, const std::vector<FunctionUses>& uses);

}  // namespace einloom::od

#endif  // OD_CHECKS_CHECKS_H_
