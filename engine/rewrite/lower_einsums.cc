#include <algorithm>

#include "engine/rewrite/lower.h"

namespace einloom::rewrite {
namespace {

// Each equation has letters of its own, so only one step has to fit in the alphabet.
std::string EquationFor(const std::vector<Labels>& inputs, const Labels& output) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  Labels seen;
  const auto spell = [&](const Labels& labels) {
    std::string term;
    for (const Label label : labels) {
      if (!Has(seen, label)) seen.push_back(label);
      if (seen.size() > kLetters.size())
        throw LeftAlone("a step has more labels than there are letters");
      term += kLetters[std::ranges::find(seen, label) - seen.begin()];
    }
    return term;
  };
  std::string equation = spell(inputs[0]);
  if (inputs.size() > 1) equation += "," + spell(inputs[1]);
  return equation + "->" + spell(output);
}

}  // namespace

bool NeedsWideIntermediates(const Network& network, const RewriteOptions& options) {
  if (options.float16_intermediates) return false;
  if (!network.dtype) {
    throw LeftAlone(
        "its element type is unknown, and another order could overflow float16; "
        "--float16-intermediates accepts that");
  }
  return WorkingType(*network.dtype) != *network.dtype;
}

RewriteCost LowerToEinsums(const Network& network, const std::string& output,
                           const RewriteOptions& options, NodeWriter& writer) {
  const bool widens = network.operands.size() > 2 && NeedsWideIntermediates(network, options);
  const DType dtype = network.dtype.value_or(DType::kFloat32);
  const DType working = widens ? DType::kFloat32 : dtype;
  const EinsumTree tree = PlanTree(LabelsOf(network), network.output, network.extents, working,
                                   options.stage == RewriteStage::kLayout);
  RewriteCost total;
  std::vector<std::string> names;
  std::vector<Labels> labels;
  const auto einsum = [&](std::vector<std::string> inputs, const std::vector<Labels>& terms,
                          const Labels& result) {
    const RewriteCost cost = CostAsEinsum(terms, result, network.extents, working);
    total = {total.multiply_adds + cost.multiply_adds,
             total.transposed_bytes + cost.transposed_bytes};
    return writer.Add("Einsum", std::move(inputs), {{"equation", EquationFor(terms, result)}});
  };
  for (const TreeNode& node : tree.nodes) {
    if (node.is_leaf()) {
      const Network::Operand& operand = network.operands[node.operand];
      names.push_back(widens ? writer.Cast(operand.name, working) : operand.name);
      labels.push_back(node.permuted.empty() ? operand.labels : node.permuted);
      if (labels.back() != operand.labels)
        names.back() = einsum({names.back()}, {operand.labels}, labels.back());
      continue;
    }
    names.push_back(node.right < 0 ? einsum({names[node.left]}, {labels[node.left]}, node.labels)
                                   : einsum({names[node.left], names[node.right]},
                                            {labels[node.left], labels[node.right]}, node.labels));
    labels.push_back(node.labels);
  }
  writer.Finish(widens ? writer.Cast(names.back(), dtype) : names.back(), output);
  return total;
}

}  // namespace einloom::rewrite
