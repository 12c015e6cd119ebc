#include "client/cli/domain_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "einloom/v1/domain_spec.pb.h"

namespace einloom {
namespace {

std::string FormatConstant(const v1::Constant& value) {
  if (value.has_bool_value()) return fmt::to_string(value.bool_value());
  if (value.has_int_value()) return fmt::to_string(value.int_value());
  if (value.has_float_value()) return fmt::to_string(value.float_value());
  if (value.has_string_value()) return fmt::format("{:?}", value.string_value());
  if (value.has_type_value()) {
    return v1::PrimeType_Name(value.type_value()).substr(std::string_view("PRIME_TYPE_").size());
  }
  if (!value.has_list_value()) return "None";
  std::vector<std::string> items;
  for (const v1::Constant& item : value.list_value().items()) items.push_back(FormatConstant(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string WithDescription(const std::string& text, const std::string& description) {
  return description.empty() ? text : text + ": " + description;
}

std::string DescribeArgument(const v1::ArgumentSpec& argument) {
  return WithDescription(
      fmt::format("  argument {} ({}{}{})", argument.name(), argument.type(),
                  argument.optional() ? ", optional" : "", argument.variadic() ? ", variadic" : ""),
      argument.description());
}

std::string DescribeAttribute(const v1::AttributeSpec& attribute) {
  std::string need = attribute.required() ? "required" : "optional";
  if (attribute.has_default_value()) need = "default " + FormatConstant(attribute.default_value());
  return WithDescription(fmt::format("  attribute {} ({}, {})", attribute.name(),
                                     v1::AttributeSpec::Type_Name(attribute.type()), need),
                         attribute.description());
}

std::string DescribeResults(const v1::OperatorSpec& op) {
  const uint32_t count = op.has_res_num() ? op.res_num() : 1;
  std::string source = op.body().empty() ? "with no body" : "from the body " + op.body();
  if (!op.einsum().empty()) source = "from einsum " + op.einsum();
  return fmt::format("  {} {}{}, {}", count, count == 1 ? "result" : "results",
                     op.variadic_results() ? " by default" : "", source);
}

}  // namespace

std::string Headline(const DomainInfo& info) {
  const std::string contents = info.damaged ? "damaged"
                                            : fmt::format("{} operator{}", info.operator_count,
                                                          info.operator_count == 1 ? "" : "s");
  return fmt::format("{} (id {}, version {}, {})", info.name, info.id, info.version, contents);
}

std::vector<std::string> DescribeDomain(const RegisteredDomain& domain) {
  std::vector<std::string> lines = {
      WithDescription(Headline(domain.info), domain.info.description)};
  for (const v1::OperatorSpec& op : domain.spec->operators()) {
    const std::string since =
        op.since_version() > 1 ? fmt::format(", since {}", op.since_version()) : "";
    lines.emplace_back();
    lines.push_back(WithDescription(
        fmt::format("{} (opcode {:#06x}{})", op.name(), domain.opcodes.at(op.name()), since),
        op.description()));
    if (op.arguments().empty()) lines.push_back(fmt::format("  arguments: {}", op.arg_num()));
    for (const auto& argument : op.arguments()) lines.push_back(DescribeArgument(argument));
    for (const auto& attribute : op.attributes()) lines.push_back(DescribeAttribute(attribute));
    lines.push_back(DescribeResults(op));
  }
  return lines;
}

}  // namespace einloom
