// einloom infer: runs an operator's rule on types that may be partly unknown.

#include <fmt/format.h>

#include <variant>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/flag_values.h"
#include "client/cli/json_line.h"
#include "client/cli/operator_flags.h"
#include "client/cli/progress.h"
#include "client/cli/timeout.h"

namespace einloom {
namespace {

using registry::PendingCheck;
using registry::TensorType;

// As an argument is written, so that one operator's result can be given to the next.
std::string FormatType(const TensorType& type) {
  if (!type.type_name.empty()) return "type:" + type.type_name;
  return fmt::format("{}:{}", type.dtype ? DTypeName(*type.dtype) : "?", FormatDims(type.dims));
}

JsonValue DimToJson(const graph::Dim& dim) {
  if (const auto* size = std::get_if<int64_t>(&dim)) return *size;
  if (const auto* name = std::get_if<std::string>(&dim)) return *name;
  return nullptr;
}

std::vector<JsonField> FieldsOfType(const TensorType& type) {
  std::vector<JsonField> fields = {
      {"shape", type.dims ? JsonList(*type.dims, DimToJson) : JsonValue(nullptr)},
      {"dtype", type.dtype ? DTypeName(*type.dtype) : JsonValue(nullptr)}};
  if (!type.type_name.empty()) fields.emplace_back("type_name", type.type_name);
  return fields;
}

std::vector<JsonField> FieldsOfCheck(const PendingCheck& check) {
  return {{"file", check.file}, {"line", int64_t{check.line}}, {"text", check.text}};
}

}  // namespace

ExitStatus RunInfer(const InferArgs& args, Session& session) {
  Service& client = session.client();
  InferRequest request{.op = ParseOperatorUse(args.op, client.budget())};
  for (const std::string& text : args.op.arguments) {
    request.arguments.push_back(ParseArgumentType(text, args.dtype, client.budget()));
  }
  const auto [results, pending] =
      WithinTimeout("the rule", session, InterruptibleContext(),
                    [&](const CallContext& context) { return client.Infer(request, context); });
  if (session.json()) {
    std::vector<JsonField> fields;
    if (!results.empty()) fields = FieldsOfType(results[0]);
    fields.emplace_back("results", JsonList(results, FieldsOfType));
    fields.emplace_back("pending", JsonList(pending, FieldsOfCheck));
    PrintJsonLine(fields);
    return ExitStatus::kDone;
  }
  for (const TensorType& type : results) PrintLine(FormatType(type));
  for (const PendingCheck& check : pending) {
    PrintLine(fmt::format("pending: {}:{}: {}", check.file, check.line, check.text));
  }
  return ExitStatus::kDone;
}

}  // namespace einloom
