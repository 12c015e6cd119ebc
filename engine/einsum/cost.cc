#include "engine/einsum/cost.h"

#include <algorithm>

namespace einloom {

TimeModel::TimeModel(DType dtype, const CostRates& rates) {
  const auto bytes = static_cast<double>(WorkingElementSize(dtype));
  // Wider elements fill a vector sooner, and a complex product is four real ones on twice the data.
  const double slowdown = std::max(bytes / 4, 1.0) * (IsComplex(dtype) ? 2 : 1);
  per_step_ = rates.seconds_per_step;
  per_multiply_add_ = slowdown / rates.multiply_adds_per_second;
  per_memory_element_ = bytes / rates.memory_bytes_per_second;
  per_cache_element_ = bytes / rates.cache_bytes_per_second;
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
  const int64_t stored = ElementSize(dtype);
  const int64_t working = WorkingElementSize(dtype);
  return elements * static_cast<double>(working == stored ? stored : stored + working);
}

TreeCost CostOf(const Expression& expr, const EinsumTree& tree, DType dtype,
                const CostRates& rates) {
  const TimeModel time(dtype, rates);
  const int count = static_cast<int>(tree.nodes.size());
  std::vector<double> sizes(count);
  TreeCost cost;
  double live = 0;
  double most_live = 0;
  for (int index = 0; index < count; ++index) {
    const TreeNode& node = tree.nodes[index];
    sizes[index] = CountOf(expr, node.labels);
    if (node.is_leaf()) continue;
    const LabelClasses classes = ClassifyLabels(tree, index);
    cost.multiply_adds += StepMultiplyAdds(expr, classes);
    // R labels are summed before the product, in a pass that costs only its reading.
    cost.seconds +=
        time.StepSeconds(Saturate(sizes[index] * CountOf(expr, classes.k)), sizes[node.left],
                         node.right >= 0 ? sizes[node.right] : 0, sizes[index]);
    if (index + 1 < count) live += sizes[index];
    most_live = std::max(most_live, live);
    for (const int child : {node.left, node.right}) {
      if (child >= 0 && !tree.nodes[child].is_leaf()) live -= sizes[child];
    }
  }
  cost.peak_bytes =
      FixedBytes(expr, dtype) + (most_live * static_cast<double>(WorkingElementSize(dtype)));
  return cost;
}

double PeakBytes(const Expression& expr, const Plan& plan, DType dtype) {
  return CostOf(expr, BuildTree(expr, plan), dtype).peak_bytes;
}

}  // namespace einloom
