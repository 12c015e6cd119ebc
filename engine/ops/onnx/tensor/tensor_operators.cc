#include "engine/ops/onnx/tensor/tensor_operators.h"

#include <algorithm>
#include <numeric>

#include "engine/ops/onnx/groups.h"

namespace einloom::ops {

void AddTensorOperators(Definitions& all) {
  tensor::AddCutting(all);
  tensor::AddElementwise(all);
  tensor::AddGathers(all);
  tensor::AddReductions(all);
  tensor::AddScans(all);
  tensor::AddScatters(all);
  tensor::AddSelections(all);
  tensor::AddShapes(all);
  tensor::AddSources(all);
  all["If"] = {.kind = Kind::kControlFlow};
  all["Loop"] = {.kind = Kind::kControlFlow};
}

namespace tensor {

Define Single(Term (*define)(const TypedNode&)) {
  return [define](const TypedNode& node) { return Terms{define(node)}; };
}

std::vector<int64_t> ListOf(const TypedNode& node, std::string_view attribute, size_t input) {
  return node.Has(input) ? node[input].Integers() : node.Ints(attribute);
}

bool Flag(const TypedNode& node, std::string_view name, bool fallback) {
  return node.HasAttribute(name) ? node.Int(name) != 0 : fallback;
}

Axes AllAxes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes AxesOf(const std::vector<int64_t>& axes, int rank) {
  Axes found(axes.size());
  std::ranges::transform(axes, found.begin(), [&](int64_t axis) { return AxisOf(axis, rank); });
  return found;
}

Term Around(const Term& x, int axis) {
  const std::span shape(x.shape());
  return Reshape(
      x, {ElementCount(shape.first(axis)), shape[axis], ElementCount(shape.subspan(axis + 1))});
}

Term TakeAlong(const Term& x, int axis, const Term& indices) {
  // The axis moves to the front, and leaves one of size 1 in its place.
  Shape shape = x.shape();
  shape.insert(shape.begin(), 1);
  Axes order = AllAxes(x.rank() + 1);
  std::swap(order[0], order[axis + 1]);
  return Gather(Permute(Reshape(x, shape), order), {indices});
}

}  // namespace tensor
}  // namespace einloom::ops
