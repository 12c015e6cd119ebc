#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <iterator>

#include "engine/value/ir/ir.h"
#include "engine/value/numbers.h"

namespace einloom::value::ir {
namespace {

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"constant", "parameter", "global",   "apply",        "shuffle", "special", "variable",
     "get",      "set",       "allocate", "fill",         "load",    "store",   "prefetch",
     "check",    "if",        "for",      "parallel_for", "while",   "call"});
static_assert(kKindNames.size() == static_cast<size_t>(Kind::kCall) + 1);

std::string TypeText(Type type) {
  return type.lanes == 1 ? std::string(DTypeName(type.dtype))
                         : fmt::format("{}x{}", DTypeName(type.dtype), type.lanes);
}

// Exact: a float is given in decimal only if it is finite.
std::string LaneText(DType dtype, uint64_t bits) {
  if (KindOf(dtype) != DTypeKind::kFloat) return fmt::to_string(static_cast<int64_t>(bits));
  const auto number = internal::FromBits<double>(
      internal::Retype(Op::kCast, {{dtype}, -1, bits}, DType::kFloat64).bits);
  return std::isfinite(number) ? fmt::to_string(number) : fmt::format("{:#x}", bits);
}

class Printer {
 public:
  Printer(const Module& module, const Function& function, bool names, std::string& text)
      : module_(module),
        function_(function),
        names_(names),
        text_(text),
        numbers_(function.instructions.size(), -1) {}

  void PrintBlock(const Block& block, int indent) {
    for (const Id id : block) PrintInstruction(id, indent);
  }

 private:
  // Registers are numbered as they appear, so that those which a pass removed leave no trace.
  std::string Name(Id id) {
    const Instruction& instruction = function_[id];
    if (instruction.kind == Kind::kParameter) return fmt::format("p{}", instruction.number);
    if (instruction.kind == Kind::kGlobal) return fmt::format("g{}", instruction.number);
    if (instruction.kind == Kind::kConstant) {
      std::vector<std::string> lanes;
      for (const uint64_t bits : instruction.lanes)
        lanes.push_back(LaneText(instruction.type.dtype, bits));
      return fmt::format("{}({})", TypeText(instruction.type), fmt::join(lanes, " "));
    }
    if (numbers_[id] < 0) numbers_[id] = next_++;
    return fmt::format("%{}", numbers_[id]);
  }

  void PrintInstruction(Id id, int indent) {
    const Instruction& instruction = function_[id];
    const Kind kind = instruction.kind;
    const auto out = std::back_inserter(text_);
    text_.append(indent, ' ');
    if (kind <= Kind::kGet || kind == Kind::kAllocate || kind == Kind::kLoad ||
        kind == Kind::kFor || kind == Kind::kParallelFor) {
      fmt::format_to(out, "{}: {} = ", Name(id), TypeText(instruction.type));
    }
    text_ += kind == Kind::kApply ? internal::OpName(instruction.op)
                                  : kKindNames[static_cast<size_t>(kind)];
    if (instruction.number != 0) fmt::format_to(out, "[{}]", instruction.number);
    if (!instruction.lanes.empty()) fmt::format_to(out, "[{}]", fmt::join(instruction.lanes, " "));
    for (const Id operand : instruction.operands) text_ += " " + Name(operand);
    if (instruction.unroll != 0) fmt::format_to(out, " unroll {}", instruction.unroll);
    if (instruction.poll_work != 0) fmt::format_to(out, " poll {}", instruction.poll_work);
    if (names_ && kind == Kind::kCheck) {
      const internal::Complaint& complaint = module_.complaints[instruction.number];
      fmt::format_to(out, " {:?}",
                     complaint.before + (complaint.after ? "_" + *complaint.after : ""));
    }
    for (const Block& block : instruction.blocks) {
      text_ += " {\n";
      PrintBlock(block, indent + 2);
      text_.append(indent, ' ') += '}';
    }
    text_ += '\n';
  }

  const Module& module_;
  const Function& function_;
  bool names_;
  std::string& text_;
  std::vector<int> numbers_;
  int next_ = 0;
};

}  // namespace

std::string Print(const Module& module, bool names) {
  std::string text = fmt::format("vectors of {} bytes{}\n", module.vector_bytes,
                                 module.recursive ? ", recursive" : "");
  const auto out = std::back_inserter(text);
  const auto named = [&](const std::string& name) {
    return names ? fmt::format(" {:?}", name) : "";
  };
  for (size_t i = 0; i < module.globals.size(); ++i) {
    const Global& global = module.globals[i];
    fmt::format_to(out, "{} g{}{}: {} {}", global.constant ? "constant" : "global", i,
                   named(global.name), global.count, DTypeName(global.dtype));
    if (global.IsPartOfCode()) {
      text += " = ";
      for (const std::byte byte : global.initial)
        fmt::format_to(out, "{:02x}", static_cast<int>(byte));
    }
    text += '\n';
  }
  for (size_t i = 0; i < module.functions.size(); ++i) {
    const Function& function = module.functions[i];
    fmt::format_to(out, "function {}{}", i, named(function.name));
    for (size_t p = 0; p < function.parameters.size(); ++p) {
      fmt::format_to(out, " p{}: {}{}", p, function.writes[p] ? "" : "const ",
                     TypeText(function[function.parameters[p]].type));
    }
    if (module.recursive) fmt::format_to(out, " check[{}]", function.too_deep);
    if (function.poll_work != 0) fmt::format_to(out, " poll {}", function.poll_work);
    text += " {\n";
    Printer(module, function, names, text).PrintBlock(function.body, 2);
    text += "}\n";
  }
  return text;
}

}  // namespace einloom::value::ir
