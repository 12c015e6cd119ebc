// Reads what `call` and `infer` are told about an operator. Each function throws Error
// (kInvalidArgument) with an example.
#ifndef CLIENT_CLI_OPERATOR_FLAGS_H_
#define CLIENT_CLI_OPERATOR_FLAGS_H_

#include <optional>
#include <string>
#include <string_view>

#include "client/cli/commands.h"
#include "engine/api/domain_requests.h"
#include "engine/core/memory_budget.h"

namespace einloom {

// It stands in the place of an optional argument that is left out.
inline constexpr std::string_view kLeftOut = "none";

// A number, a bool or a string, or a list of one of these. It throws nothing.
std::optional<graph::Attribute> AttributeOfJson(std::string_view text);

// Reads the files that attributes name, and charges them to `budget`.
OperatorUse ParseOperatorUse(const OperatorArgs& args, MemoryBudget& budget);

// One argument of `infer`, in the forms that docs/reference/cli.md lists.
std::optional<registry::TensorType> ParseArgumentType(const std::string& text, DType default_dtype,
                                                      MemoryBudget& budget);

}  // namespace einloom

#endif  // CLIENT_CLI_OPERATOR_FLAGS_H_
