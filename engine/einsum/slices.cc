#include "engine/einsum/slices.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "base/refuse.h"
#include "engine/einsum/text.h"

namespace einloom {
namespace {

[[noreturn]] void RefuseSlicing(std::string_view label, std::string_view fault) {
  Refuse("einsum: can't slice label '{}': {}", Printable(label.substr(0, 64)), fault);
}

}  // namespace

Slicing ResolveSlicing(const Expression& expr, std::span<const NamedSlice> named) {
  if (named.empty()) return {};
  std::unordered_map<std::string_view, Label> labels;
  for (Label label = 0; label < std::ssize(expr.names); ++label) labels[expr.names[label]] = label;
  const bool is_empty = std::ranges::count(expr.extents, 0) > 0;
  std::vector<bool> seen(expr.extents.size());
  Slicing sliced;
  for (const auto& [name, block] : named) {
    const auto found = labels.find(name);
    if (found == labels.end()) RefuseSlicing(name, "the expression has no such label");
    if (seen[found->second]) RefuseSlicing(name, "it is listed twice");
    if (block < 1) RefuseSlicing(name, "its block must be 1 or more");
    seen[found->second] = true;
    if (!is_empty && block < expr.extents[found->second]) sliced.push_back({found->second, block});
  }
  CheckSlicing(expr, sliced);
  return sliced;
}

std::vector<NamedSlice> NameSlicing(const Expression& expr, const Slicing& sliced) {
  std::vector<NamedSlice> named;
  named.reserve(sliced.size());
  for (const auto [label, block] : sliced) named.push_back({expr.names[label], block});
  return named;
}

void CheckSlicing(const Expression& expr, const Slicing& sliced) {
  int64_t count = 1;
  int uneven = 0;
  for (const auto [label, block] : sliced) {
    if (label < 0 || label >= std::ssize(expr.extents) || block < 1 ||
        block >= expr.extents[label] ||
        std::ranges::count(sliced, label, &SlicedLabel::label) > 1) {
      Refuse("einsum: the slicing is for another expression");
    }
    const int64_t blocks = BlockCount(expr.extents[label], block);
    if (blocks > kMostSlices / count)
      RefuseSlicing(expr.names[label], "there would be over 2^62 slices");
    count *= blocks;
    if (expr.extents[label] % block != 0 && ++uneven > kMostUnevenLabels) {
      RefuseSlicing(expr.names[label],
                    fmt::format("at most {} labels may have a block that doesn't divide their size",
                                kMostUnevenLabels));
    }
  }
}

int64_t SliceCount(const Expression& expr, const Slicing& sliced) {
  int64_t count = 1;
  for (const auto [label, block] : sliced) count *= BlockCount(expr.extents[label], block);
  return count;
}

Expression OneSlice(Expression expr, const Slicing& sliced) {
  for (const auto [label, block] : sliced) expr.extents[label] = block;
  return expr;
}

std::vector<bool> SlicedOperands(const Expression& expr, const Slicing& sliced) {
  std::vector<bool> is_sliced(expr.extents.size());
  for (const SlicedLabel& cut : sliced) is_sliced[cut.label] = true;
  std::vector<bool> operands;
  operands.reserve(expr.inputs.size());
  for (const Labels& input : expr.inputs) {
    operands.push_back(std::ranges::any_of(
        input, [&](Label label) { return label != kBroadcastAxis && is_sliced[label]; }));
  }
  return operands;
}

std::vector<bool> OperandsWithOwnLabels(const Expression& expr) {
  constexpr int kNone = -1;
  constexpr int kSeveral = -2;
  std::vector<int> owners(expr.extents.size(), kNone);
  for (const Label label : expr.output) owners[label] = kSeveral;
  for (int operand = 0; operand < std::ssize(expr.inputs); ++operand) {
    for (const Label label : expr.inputs[operand]) {
      if (label == kBroadcastAxis || expr.extents[label] == 1) continue;
      owners[label] = owners[label] == kNone || owners[label] == operand ? operand : kSeveral;
    }
  }
  std::vector<bool> operands(expr.inputs.size());
  for (const int owner : owners) {
    if (owner >= 0) operands[owner] = true;
  }
  return operands;
}

std::vector<bool> SlicedNodes(const Expression& expr, const EinsumTree& tree,
                              const Slicing& sliced) {
  std::vector<bool> nodes = SlicedOperands(expr, sliced);
  for (const TreeNode& node : tree.nodes) {
    if (!node.is_leaf())
      nodes.push_back(nodes[node.left] || (node.right >= 0 && nodes[node.right]));
  }
  return nodes;
}

}  // namespace einloom
