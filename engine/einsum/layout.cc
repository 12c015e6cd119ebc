#include "engine/einsum/layout.h"

#include <algorithm>
#include <initializer_list>
#include <span>
#include <utility>

namespace einloom {
namespace {

// The labels of `order` that are among `members`.
Labels Select(const Labels& order, Labels members) {
  std::ranges::sort(members);
  Labels selected;
  for (const Label label : order) {
    if (std::ranges::binary_search(members, label)) selected.push_back(label);
  }
  return selected;
}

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
  const Labels k = Select(right.is_leaf() ? right.labels : left.labels, classes.k);
  Request(left, {outer_batch, Select(left.labels, classes.r), k, classes.m, inner_batch});
  Request(right, {outer_batch, Select(right.labels, classes.r), classes.n, k, inner_batch});
}

}  // namespace

EinsumTree OptimizeLayout(EinsumTree tree) {
  // A parent comes after its children, so going backwards goes from the root down.
  for (int index = static_cast<int>(tree.nodes.size()) - 1; index >= 0; --index) {
    if (!tree.nodes[index].is_leaf()) LayOutChildren(tree, index);
  }
  return tree;
}

}  // namespace einloom
