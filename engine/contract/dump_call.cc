#include <fmt/format.h>

#include "engine/contract/prepared_call.h"
#include "engine/einsum/drawing.h"
#include "engine/exec/dump_program.h"

namespace einloom {
namespace {

// A part's steps are numbered as in its own tree, whose leaves are its `inputs`.
std::string DumpPart(const Program& program, size_t inputs, DumpStage stage) {
  if (stage != DumpStage::kGroups) return DumpProgram(program, stage);
  std::string text;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    text += fmt::format("group {}: {} for the tree's step", i,
                        step.arrays.size() == 2  ? "a copy"
                        : step.nodes.size() == 1 ? "a product"
                                                 : "products");
    for (const int node : step.nodes) text += fmt::format(" {}", node - static_cast<int>(inputs));
    text += step.is_partial ? ", in parts that the next adds up\n" : "\n";
  }
  return text;
}

}  // namespace

std::string DumpCall(const PreparedCall& call, DumpStage stage) {
  if (stage == DumpStage::kPrimitives)
    return DrawText(call.expr, call.tree, call.result_dtype, call.slicing);
  if (call.loop) {
    const auto& [expr, value, gradients] = call.loop->variants[0];
    return "for each whole slice:\n" + DumpPart(value, expr.inputs.size(), stage) +
           DumpPart(gradients, expr.inputs.size(), stage);
  }
  if (!call.sliced) return DumpPart(call.program, call.expr.inputs.size(), stage);
  std::string text;
  for (const SlicedProgram::Subtree& subtree : call.sliced->subtrees)
    text += "before the slices:\n" + DumpPart(subtree.program, subtree.inputs.size(), stage);
  for (const SlicedProgram::Variant& variant : call.sliced->variants)
    text += "for each slice of one shape:\n" +
            DumpPart(variant.contract, call.sliced->inputs.size(), stage);
  return text;
}

}  // namespace einloom
