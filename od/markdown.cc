#include "od/markdown.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <map>
#include <string_view>
#include <vector>

#include "einloom/v1/domain_spec.pb.h"
#include "od/properties.h"

namespace einloom::od {
namespace {

using v1::OperatorSpec;
using v1::TypeSpec;

// One line that renders as `text`, in a paragraph, a heading or a cell. With no line breaks left,
// only its very start could open a block.
std::string Escape(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  constexpr std::string_view kSpecial = "\\`*_[]|~#$!{}@";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlank) + 1);
  const size_t after_digits = text.find_first_not_of("0123456789");
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const auto byte = static_cast<unsigned char>(c);
    const bool opens_block = i == after_digits && std::ispunct(byte) != 0;
    const bool opens_link =
        text.substr(i, 3) == "://" || (i >= 3 && text.substr(i - 3, 4) == "www.");
    if (c == '\n') {
      escaped += "<br>";
    } else if (c == '<' || c == '>' || c == '&') {
      escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
    } else if (byte < 0x20 || byte == 0x7f) {
      if (text.substr(i, 2) != "\r\n") escaped += ' ';
    } else {
      if (opens_block || opens_link || kSpecial.find(c) != std::string_view::npos) escaped += '\\';
      escaped += c;
    }
  }
  return escaped;
}

// For names, which the validator has limited to characters that are safe here.
std::string Code(std::string_view name) { return fmt::format("`{}`", name); }

std::string Row(std::initializer_list<std::string_view> cells) {
  return fmt::format("| {} |\n", fmt::join(cells, " | "));
}

std::string TableHead(std::initializer_list<std::string_view> titles) {
  std::string text = "\n" + Row(titles) + "|";
  for (size_t i = 0; i < titles.size(); ++i) text += "---|";
  return text + "\n";
}

std::string Paragraph(std::string_view text) {
  const std::string escaped = Escape(text);
  return escaped.empty() ? "" : "\n" + escaped + "\n";
}

template <typename Items, typename Show>
std::string Join(const Items& items, const Show& show) {
  std::vector<std::string> shown;
  for (const auto& item : items) shown.push_back(show(item));
  return fmt::format("{}", fmt::join(shown, ", "));
}

std::string PrimeName(int type) {
  return v1::PrimeType_Name(type).substr(std::string_view("PRIME_TYPE_").size());
}

// As Python writes it.
std::string Show(const v1::Constant& value) {
  switch (value.value_case()) {
    case v1::Constant::kBoolValue:
      return value.bool_value() ? "True" : "False";
    case v1::Constant::kIntValue:
      return std::to_string(value.int_value());
    case v1::Constant::kFloatValue:
      return fmt::format("{}", value.float_value());
    case v1::Constant::kStringValue:
      return '"' + value.string_value() + '"';
    case v1::Constant::kTypeValue:
      return PrimeName(value.type_value());
    case v1::Constant::kListValue:
      return "[" + Join(value.list_value().items(), Show) + "]";
    default:
      return "None";
  }
}

std::string Definition(const TypeSpec& type) {
  std::string primes = Join(type.prime_types(), [](int prime) { return Code(PrimeName(prime)); });
  const std::string members = Join(type.members(), [](const TypeSpec::Member& member) {
    return Code(member.name() + ": " + member.type());
  });
  switch (type.trait()) {
    case TypeSpec::PRIMITIVE:
      return primes;
    case TypeSpec::POINTER:
      return "Pointer to " + Code(type.target());
    case TypeSpec::RECORD:
      return fmt::format("Record ({})", members);
    case TypeSpec::SIGNATURE:
      return fmt::format("Function of ({}){}", members,
                         type.target().empty() ? "" : " to " + Code(type.target()));
    default: {
      const std::string sizes = Join(
          type.dims().sizes(), [](int64_t size) { return size < 0 ? "?" : std::to_string(size); });
      return fmt::format("Array of {}{}", primes.empty() ? "any type" : primes,
                         type.has_dims() ? ", with the shape " + Code("[" + sizes + "]") : "");
    }
  }
}

std::string Opcode(const MasterFile& master, std::string_view name) {
  return fmt::format("`0x{:04x}`", OpcodeOf(master, name).value());
}

uint32_t Version(const OperatorSpec* op) { return std::max(op->since_version(), 1u); }

std::string Section(const OperatorSpec& op, const MasterFile& master) {
  std::string text = Paragraph(op.description()) + "\n";
  const auto fact = [&](std::string_view name, const auto& value) {
    text += fmt::format("- {}: {}\n", name, value);
  };
  if (!op.display_name().empty()) fact("Shown as", Escape(op.display_name()));
  fact("Opcode", Opcode(master, op.name()));
  fact("Category", Code(CategoryOf(op)));
  fact("Properties", Join(op.properties(), Code));
  fact("Arguments", op.arg_num());
  fact("Results", fmt::format("{}{}", op.has_res_num() ? op.res_num() : 1,
                              op.variadic_results() ? ", or another number" : ""));
  if (op.fld_num() != 0) fact("Fields", op.fld_num());
  if (!op.einsum().empty()) fact("Einsum", Code(op.einsum()));
  if (!op.rule().empty()) fact("Type rule", Escape(op.rule()));
  if (!op.body().empty()) fact("Body", Escape(op.body()));
  if (!op.arguments().empty()) text += TableHead({"Argument", "Type", "Operands", "Description"});
  for (const v1::ArgumentSpec& argument : op.arguments()) {
    const std::string_view count = argument.variadic()
                                       ? (argument.optional() ? "Any number" : "One or more")
                                       : (argument.optional() ? "Optional" : "One");
    text +=
        Row({Code(argument.name()), Code(argument.type()), count, Escape(argument.description())});
  }
  if (!op.attributes().empty()) text += TableHead({"Attribute", "Type", "Default", "Description"});
  for (const v1::AttributeSpec& attribute : op.attributes()) {
    text += Row({Code(attribute.name()), Code(v1::AttributeSpec::Type_Name(attribute.type())),
                 attribute.required() ? "Required" : Escape(Show(attribute.default_value())),
                 Escape(attribute.description())});
  }
  return text;
}

}  // namespace

std::string MarkdownReference(const v1::DomainSpec& spec, const MasterFile& master) {
  std::map<std::string_view, std::vector<const OperatorSpec*>> versions;
  for (const OperatorSpec& op : spec.operators()) versions[op.name()].push_back(&op);
  std::string text = fmt::format("# Domain {}\n{}\nIts id is {}. einloom generated this page.\n",
                                 Code(spec.name()), Paragraph(spec.description()), spec.id());
  if (!master.operators.empty()) text += TableHead({"Opcode", "Operator", "Description"});
  std::string sections;
  for (const std::string& name : master.operators) {
    std::vector<const OperatorSpec*>& ops = versions[name];
    std::ranges::sort(ops, std::greater(), Version);
    text += Row({Opcode(master, name), Code(name),
                 ops.empty() ? "*Retired*" : Escape(ops.front()->description())});
    if (!ops.empty()) sections += fmt::format("\n## {}\n", Code(name));
    for (const OperatorSpec* op : ops) {
      if (Version(ops.front()) > 1)
        sections += fmt::format("\n### Since version {}\n", Version(op));
      sections += Section(*op, master);
    }
  }
  text += sections;
  if (!spec.types().empty()) text += "\n## Types\n" + TableHead({"Type", "Is", "Description"});
  for (const TypeSpec& type : spec.types()) {
    text += Row({Code(type.name()), Definition(type), Escape(type.description())});
  }
  return text;
}

}  // namespace einloom::od
