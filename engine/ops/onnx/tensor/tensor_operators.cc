#include "engine/ops/onnx/tensor/tensor_operators.h"

#include <utility>

namespace einloom::ops::tensor {

void AddTensorOperators(Definitions& all) {
  AddCutting(all);
  AddElementwise(all);
  AddGathers(all);
  AddRandom(all);
  AddReductions(all);
  AddScans(all);
  AddScatters(all);
  AddSelections(all);
  AddSequences(all);
  AddShapes(all);
  AddSources(all);
  all["If"] = {.kind = Kind::kControlFlow};
  all["Loop"] = {.kind = Kind::kControlFlow};
}

Define Single(Term (*define)(const TypedNode&)) {
  return [define](const TypedNode& node) { return Terms{define(node)}; };
}

Sizes ListOf(const TypedNode& node, std::string_view attribute, size_t input) {
  return node.Has(input) ? node[input].Elements() : Sizes(node.Ints(attribute));
}

bool Flag(const TypedNode& node, std::string_view name, bool fallback) {
  return node.HasAttribute(name) ? node.Int(name) != 0 : fallback;
}

Term Around(const Term& x, int axis) {
  const auto middle = x.shape().begin() + axis;
  return Reshape(x, {ElementCount(Sizes(x.shape().begin(), middle)), *middle,
                     ElementCount(Sizes(middle + 1, x.shape().end()))});
}

Term CheckedIndices(const Term& indices, Size count) {
  // A gather would count a negative index from the end.
  const Term forward = Map([](const Scalar& i, const Scalar& end) { return Select(i < 0, end, i); },
                           Cast(indices, DType::kInt64), SizeTerm(count));
  return Take(Positions(1, 0, count), 0, forward);
}

Term TakeAlong(const Term& x, int axis, const Term& indices) {
  // The axis moves to the front, and leaves one of size 1 in its place.
  Sizes shape = x.shape();
  shape.insert(shape.begin(), 1);
  Axes order = AxesBetween(0, x.rank() + 1);
  std::swap(order[0], order[axis + 1]);
  return Gather(Permute(Reshape(x, shape), order), {indices});
}

}  // namespace einloom::ops::tensor
