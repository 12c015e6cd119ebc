#include "od/cpp/write_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <type_traits>
#include <utility>

#include "od/cpp/cpp_text.h"
#include "od/properties.h"

namespace einloom::od {
namespace {

constexpr std::string_view kTraits[] = {"Primitive", "Pointer", "Array", "Record", "Signature"};
constexpr std::string_view kAttributeTypes[] = {
    "Bool", "Int", "Float", "String", "Ints", "Floats", "Strings", "PrimeType", "Tensor", "Graph"};

Code Write(std::string_view text) { return {StringLiteral(text)}; }
Code Write(const std::string& text) { return {"std::string(" + StringLiteral(text) + ")"}; }
Code Write(rules::PrimeType type) {
  return {type == rules::PrimeType::kUnknown ? "PrimeType::kUnknown" : ValueLiteral(type)};
}

template <typename Number>
  requires std::is_arithmetic_v<Number>
Code Write(Number number) {
  return {ValueLiteral(number)};
}

Code Write(const rules::MemberInfo& member) {
  return {"{", {Write(member.name), Write(member.type)}, "}"};
}

Code Write(const rules::ArgumentInfo& argument) {
  Code code{"{", {Write(argument.name), Write(argument.type), Write(argument.description)}, "}"};
  if (argument.optional || argument.variadic) {
    code.items.push_back(Surround("/*optional=*/", Write(argument.optional)));
    code.items.push_back(Surround("/*variadic=*/", Write(argument.variadic)));
  }
  return code;
}

Code Write(const rules::AttributeInfo& attribute);

template <typename Item>
Code Write(const std::vector<Item>& items) {
  Code code{"{", {}, "}"};
  for (const Item& item : items) code.items.push_back(Write(item));
  return code;
}

Code WriteDefault(const rules::Attribute& value) {
  const auto write = []<typename T>(const T& held) -> Code {
    if constexpr (std::is_same_v<T, rules::TensorType> || std::is_same_v<T, rules::Subgraph>) {
      return {"std::nullopt"};
    } else if constexpr (std::is_same_v<T, int64_t>) {
      return Surround("std::int64_t{", Write(held), "}");
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      return Surround("std::vector<std::int64_t>", Write(held));
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      return Surround("std::vector<double>", Write(held));
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      return Surround("std::vector<std::string>", Write(held));
    } else {
      return Write(held);
    }
  };
  return std::visit(write, value);
}

Code Write(const rules::AttributeInfo& attribute) {
  const std::string_view type = kAttributeTypes[static_cast<size_t>(attribute.type) - 1];
  Code code{"{",
            {Write(attribute.name),
             {fmt::format("AttributeType::k{}", type)},
             Write(attribute.description),
             Surround("/*required=*/", Write(attribute.required))},
            "}"};
  if (attribute.default_value) code.items.push_back(WriteDefault(*attribute.default_value));
  return code;
}

// A function that fills in a struct. Assignments compile much faster than one nested initialiser.
class Builder {
 public:
  Builder(std::string_view type, std::string_view name, std::string& out) : out_(out) {
    out_ += fmt::format("{0} {1}() {{\n  {0} info;\n", type, name);
  }

  void Line(const Code& code) { WriteCode(code, 2, out_); }
  void Assign(std::string_view field, Code code) {
    Line(Surround(fmt::format("info.{} = ", field), std::move(code), ";"));
  }

  template <typename T>
  void Set(std::string_view field, const T& value) {
    if constexpr (requires { value.empty(); }) {
      if (value.empty()) return;
    }
    Assign(field, Write(value));
  }

  template <typename Item>
  void Add(std::string_view field, const std::vector<Item>& items) {
    for (const Item& item : items)
      Line(Surround(fmt::format("info.{}.push_back(", field), Write(item), ");"));
  }

  void Finish() { out_ += "  return info;\n}\n\n"; }

 private:
  std::string& out_;
};

void WriteType(const rules::TypeInfo& type, std::string_view function, std::string& out) {
  Builder builder("TypeInfo", function, out);
  builder.Set("name", type.name);
  builder.Assign("trait",
                 {fmt::format("Trait::k{}", kTraits[static_cast<size_t>(type.trait) - 1])});
  builder.Set("description", type.description);
  builder.Set("prime_types", type.prime_types);
  if (type.dims) builder.Assign("dims", Surround("std::vector<std::int64_t>", Write(*type.dims)));
  builder.Add("members", type.members);
  builder.Set("target", type.target);
  builder.Finish();
}

void WriteOperator(const rules::OperatorInfo& op, std::string_view function, std::string& out) {
  std::vector<std::string> properties;
  for (const std::string_view name : kProperties) {
    if ((op.properties & PropertyBit(name)) != 0)
      properties.push_back("Property::" + ConstantName(name));
  }
  Builder builder("OperatorInfo", function, out);
  builder.Assign("opcode", {fmt::format("{:#06x}", op.opcode)});
  builder.Set("name", op.name);
  builder.Set("display_name", op.display_name);
  builder.Set("description", op.description);
  builder.Set("since_version", op.since_version);
  builder.Assign("category",
                 {"Category::" + ConstantName(kCategories[static_cast<size_t>(op.category)])});
  if (!properties.empty())
    builder.Assign("properties", {fmt::to_string(fmt::join(properties, " | "))});
  builder.Set("arg_num", op.arg_num);
  builder.Set("fld_num", op.fld_num);
  builder.Set("res_num", op.res_num);
  builder.Set("variadic_results", op.variadic_results);
  builder.Add("arguments", op.arguments);
  builder.Add("attributes", op.attributes);
  builder.Set("einsum", op.einsum);
  builder.Set("file", op.file);
  builder.Set("line", op.line);
  builder.Finish();
}

}  // namespace

std::string WriteTables(const rules::DomainInfo& domain) {
  std::string out;
  std::vector<std::string> calls;
  for (size_t i = 0; i < domain.types.size(); ++i) {
    WriteType(domain.types[i], fmt::format("MakeType{}", i), out);
    calls.push_back(fmt::format("info.types.push_back(MakeType{}());", i));
  }
  for (size_t i = 0; i < domain.operators.size(); ++i) {
    WriteOperator(domain.operators[i], fmt::format("MakeOperator{}", i), out);
    calls.push_back(fmt::format("info.operators.push_back(MakeOperator{}());", i));
  }
  Builder builder("DomainInfo", "MakeDomain", out);
  builder.Set("name", domain.name);
  builder.Set("id", domain.id);
  builder.Set("description", domain.description);
  for (const std::string& call : calls) builder.Line({call});
  builder.Finish();
  return out;
}

}  // namespace einloom::od
