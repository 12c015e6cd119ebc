#include "engine/einsum/cost.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/einsum/slices.h"

namespace einloom {
namespace {

// How many times the slices between them do each multiply-add of a step that they change.
double RepeatsOf(const Expression& expr, const EinsumTree& tree, const TreeNode& step,
                 const Slicing& sliced) {
  double repeats = 1;
  for (const SlicedLabel& cut : sliced) {
    const auto has = [&](int child) {
      return child >= 0 && std::ranges::count(tree.nodes[child].labels, cut.label) > 0;
    };
    if (!has(step.left) && !has(step.right))
      repeats *= static_cast<double>(BlockCount(expr.extents[cut.label], cut.block));
  }
  return repeats;
}

// An operand of 16-bit floats is converted just before its step.
double MostElements(const EinsumTree& tree, const std::vector<double>& sizes,
                    const std::vector<bool>& in_slices, DType dtype) {
  std::vector<double> held(sizes.size());
  double kept = 0;
  for (size_t index = 0; index + 1 < sizes.size(); ++index)
    held[index] = tree.nodes[index].is_leaf() && WorkingType(dtype) == dtype ? 0 : sizes[index];
  for (size_t index = 0; index < sizes.size(); ++index) {
    for (const int child : {tree.nodes[index].left, tree.nodes[index].right}) {
      if (child >= 0 && in_slices[index] && !in_slices[child])
        kept += std::exchange(held[child], 0);
    }
  }
  std::array<double, 2> lives = {};  // Before the slices, and in them.
  double most = 0;
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (tree.nodes[index].is_leaf()) continue;
    double& live = lives[in_slices[index] ? 1 : 0];
    for (const int child : {tree.nodes[index].left, tree.nodes[index].right}) {
      if (child >= 0 && tree.nodes[child].is_leaf()) live += held[child];
    }
    most = std::max(most, live += held[index]);
    for (const int child : {tree.nodes[index].left, tree.nodes[index].right}) {
      if (child >= 0) live -= held[child];
    }
  }
  return kept + most;
}

}  // namespace

TimeModel::TimeModel(DType dtype, const CostRates& rates) {
  const auto bytes = static_cast<double>(WorkingElementSize(dtype));
  // Wider elements fill a vector sooner, and a complex product is four real ones on twice the data.
  const double slowdown = std::max(bytes / 4, 1.0) * (IsComplex(dtype) ? 2 : 1);
  per_step_ = rates.seconds_per_step;
  per_multiply_add_ = slowdown / rates.multiply_adds_per_second;
  per_memory_element_ = bytes / rates.memory_bytes_per_second;
  per_cache_element_ = bytes / rates.cache_bytes_per_second;
  per_fresh_element_ = bytes / rates.fresh_bytes_per_second;
  cache_elements_ = rates.cache_bytes / bytes;
}

double CountOf(const Expression& expr, std::span<const Label> labels) {
  double count = 1;
  for (const Label label : labels) {
    if (label != kBroadcastAxis) count = Saturate(count * static_cast<double>(expr.extents[label]));
  }
  return count;
}

double StepMultiplyAdds(const Expression& expr, const LabelClasses& classes) {
  double count = 1;
  for (const Labels* labels : {&classes.m, &classes.n, &classes.k, &classes.c, &classes.r}) {
    count = Saturate(count * CountOf(expr, *labels));
  }
  return count;
}

int64_t WorkingElementSize(DType dtype) { return ElementSize(WorkingType(dtype)); }

double FixedBytes(const Expression& expr, DType dtype) {
  double elements = CountOf(expr, expr.output);
  for (const Labels& input : expr.inputs) elements += CountOf(expr, input);
  const int64_t sum = WorkingType(dtype) == dtype ? 0 : WorkingElementSize(dtype);
  return (elements * static_cast<double>(ElementSize(dtype))) +
         (CountOf(expr, expr.output) * static_cast<double>(sum));
}

TreeCost CostOf(const Expression& expr, const EinsumTree& tree, DType dtype, const Slicing& sliced,
                const CostRates& rates) {
  const TimeModel time(dtype, rates);
  const Expression slice = OneSlice({.extents = expr.extents}, sliced);
  const auto slices = static_cast<double>(SliceCount(expr, sliced));
  const std::vector<bool> in_slices = SlicedNodes(expr, tree, sliced);
  const int count = static_cast<int>(tree.nodes.size());
  std::vector<double> sizes(count);
  TreeCost cost;
  for (int index = 0; index < count; ++index) {
    const TreeNode& node = tree.nodes[index];
    sizes[index] = CountOf(slice, node.labels);
    if (node.is_leaf()) continue;
    const LabelClasses classes = ClassifyLabels(tree, index);
    const double multiply_adds = StepMultiplyAdds(expr, classes);
    const double repeats = in_slices[index] ? RepeatsOf(expr, tree, node, sliced) : 1;
    cost.multiply_adds += multiply_adds * repeats;
    cost.extra_multiply_adds += multiply_adds * (repeats - 1);
    // R labels are summed before the product, in a pass that costs only its reading.
    cost.seconds +=
        (in_slices[index] ? slices : 1) *
        time.StepSeconds(Saturate(sizes[index] * CountOf(slice, classes.k)), sizes[node.left],
                         node.right >= 0 ? sizes[node.right] : 0, sizes[index]);
  }
  cost.peak_bytes = FixedBytes(expr, dtype) + (MostElements(tree, sizes, in_slices, dtype) *
                                               static_cast<double>(WorkingElementSize(dtype)));
  return cost;
}

double PeakBytes(const Expression& expr, const Plan& plan, DType dtype) {
  const EinsumTree tree = BuildTree(expr, plan);
  const Expression slice = OneSlice({.extents = expr.extents}, plan.sliced);
  std::vector<double> sizes;
  sizes.reserve(tree.nodes.size());
  for (const TreeNode& node : tree.nodes) sizes.push_back(CountOf(slice, node.labels));
  return FixedBytes(expr, dtype) +
         (MostElements(tree, sizes, SlicedNodes(expr, tree, plan.sliced), dtype) *
          static_cast<double>(WorkingElementSize(dtype)));
}

}  // namespace einloom
