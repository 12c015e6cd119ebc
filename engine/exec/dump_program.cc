#include "engine/exec/dump_program.h"

#include <fmt/format.h>

#include <array>

#include "engine/value/dump.h"

namespace einloom {
namespace {

using Formula = Nest::Formula;

std::string NameOf(const Program& program, const Location& location) {
  constexpr std::array kKinds = {"input", "output", "constant", "temporary"};
  const Program::Buffer& buffer = program.buffers[location.buffer];
  const bool is_argument = buffer.kind <= Program::Buffer::Kind::kOutput;
  const std::string offset = location.offset.ToString();
  return fmt::format("{}{}{}", kKinds[static_cast<size_t>(buffer.kind)],
                     is_argument ? buffer.position : location.buffer,
                     offset == "0" ? "" : (offset[0] == '-' ? "" : "+") + offset);
}

std::string TextOf(const Formula& formula) {
  std::string text = "map";
  if (formula.kind == Formula::Kind::kLiteral) text = "literal";
  if (formula.kind == Formula::Kind::kLoad) text = fmt::format("load a{}", formula.array);
  if (formula.kind == Formula::Kind::kReduce) text = ReductionName(formula.reduction);
  if (formula.kind == Formula::Kind::kProduct) {
    text = formula.reduction == Reduction::kSum
               ? "sum of a0 * a1"
               : fmt::format("{} of a0 + a1", ReductionName(formula.reduction));
  }
  for (const int operand : formula.operands) text += fmt::format(" %{}", operand);
  return formula.stored_in < 0 ? text : fmt::format("{}, stored in a{}", text, formula.stored_in);
}

std::string TextOf(const Nest& nest) {
  std::string text = "  loops";
  for (const Nest::Axis& axis : nest.axes)
    text +=
        fmt::format(" {}{}", axis.extent.ToString(), axis.role == Role::kDepth ? "(reduced)" : "");
  for (size_t array = 0; array < nest.arrays.size(); ++array) {
    text += fmt::format("\n    a{}: {}, strides", array, DTypeName(nest.arrays[array].dtype));
    for (const Nest::Axis& axis : nest.axes)
      text += fmt::format(" {}", axis.strides[array].ToString());
  }
  for (size_t i = 0; i < nest.formulas.size(); ++i)
    text += fmt::format("\n    %{} = {}", i, TextOf(nest.formulas[i]));
  return text + "\n";
}

std::string Buffers(const Program& program) {
  std::string text =
      fmt::format("workspace of {} bytes, and {} of scratch for each of {} threads\n",
                  program.workspace_bytes, program.scratch_bytes, program.slots);
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    const Program::Buffer& buffer = program.buffers[i];
    if (buffer.kind != Program::Buffer::Kind::kWorkspace) continue;
    text += fmt::format("  {}: {} bytes at {}\n", NameOf(program, {i}), buffer.bytes.ToString(),
                        buffer.position);
  }
  for (const auto* branches : {&program.branches, &program.last_branches}) {
    for (const auto& [begin, end] : *branches)
      text += fmt::format("steps {} to {} run on a thread of their own\n", begin, end - 1);
  }
  return text;
}

}  // namespace

std::string DumpProgram(const Program& program, DumpStage stage) {
  if (stage < DumpStage::kProgram) return "";
  std::string text = stage == DumpStage::kProgram ? Buffers(program) : "";
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    text += fmt::format("step {}{}{}: {}\n", i, step.sites.empty() ? "" : " for ",
                        NameSites(step.sites), step.kernel->best().Describe());
    if (stage == DumpStage::kProgram) {
      text += "  on";
      for (const Location& array : step.arrays) text += " " + NameOf(program, array);
      text += fmt::format(", in {} tasks\n", step.kernel->size().tasks);
      for (const Nest& nest : step.kernel->nests()) text += TextOf(nest);
      continue;
    }
    const size_t length = text.size();
    step.kernel->VisitCode([&](const value::Program& code) {
      text += stage == DumpStage::kIr ? code.ToString() : value::DumpAssembly(code);
    });
    if (text.size() == length) text += "  It is prebuilt, so no code is generated.\n";
  }
  return text;
}

std::string NameSites(std::span<const std::shared_ptr<const Site>> sites) {
  std::string text;
  for (const auto& site : sites)
    text += fmt::format("{}{} {:?}", text.empty() ? "" : ", ", site->op_type, site->name);
  return text;
}

std::string_view ReductionName(Reduction reduction) {
  constexpr std::array kNames = {"sum", "product", "max", "min"};
  return kNames[static_cast<size_t>(reduction)];
}

}  // namespace einloom
