#include "engine/einsum/layout.h"

#include <algorithm>
#include <initializer_list>
#include <span>
#include <utility>

namespace einloom {
namespace {

void Request(TreeNode& child, std::initializer_list<std::span<const Label>> groups) {
  Labels wanted;
  wanted.reserve(child.labels.size());
  for (const auto group : groups) wanted.insert(wanted.end(), group.begin(), group.end());
  if (!child.is_leaf()) {
    child.labels = std::move(wanted);
  } else {
    child.permuted = wanted == child.labels ? Labels() : std::move(wanted);
  }
}

void LayOutChildren(EinsumTree& tree, int index) {
  TreeNode& step = tree.nodes[index];
  LabelClasses classes = ClassifyLabels(tree, index);
  // Batch labels that are innermost in the result stay innermost, to be vectorised over.
  const auto [innermost, batch_end] =
      std::mismatch(step.labels.rbegin(), step.labels.rend(), classes.c.rbegin(), classes.c.rend());
  const std::span<const Label> outer_batch(classes.c.begin(), batch_end.base());
  const std::span<const Label> inner_batch(batch_end.base(), classes.c.end());
  if (!classes.n.empty() && *innermost == classes.n.back()) {
    std::swap(step.left, step.right);
    std::swap(classes.m, classes.n);
  }
  TreeNode& left = tree.nodes[step.left];
  if (step.right < 0) {
    Request(left, {classes.r, classes.m});
    return;
  }
  TreeNode& right = tree.nodes[step.right];
  // Any order of K will do if both children share it, so take it from a leaf, which can't change.
  // The right one comes first, since K is its innermost class.
  const Labels k = Selected(right.is_leaf() ? right.labels : left.labels, classes.k, true);
  Request(left, {outer_batch, Selected(left.labels, classes.r, true), k, classes.m, inner_batch});
  Request(right, {outer_batch, Selected(right.labels, classes.r, true), classes.n, k, inner_batch});
}

}  // namespace

Labels Selected(Labels labels, Labels members, bool keep_members) {
  std::ranges::sort(members);
  std::erase_if(labels, [&](Label label) {
    return std::ranges::binary_search(members, label) != keep_members;
  });
  return labels;
}

EinsumTree OptimizeLayout(EinsumTree tree) {
  // A parent comes after its children, so going backwards goes from the root down.
  for (int index = static_cast<int>(tree.nodes.size()) - 1; index >= 0; --index) {
    if (!tree.nodes[index].is_leaf()) LayOutChildren(tree, index);
  }
  return tree;
}

}  // namespace einloom
