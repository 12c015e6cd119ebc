// Operators that read at places which a tensor gives.
#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

Term Slices(const TypedNode& node) {
  return Take(node[0], AxisOf(node.Int("axis"), node[0].rank()), node[1]);
}

Term Elements(const TypedNode& node) {
  Term x = node[0];
  const int axis = AxisOf(node.Int("axis"), x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = Slice(x, other, 0, node[1].size(other));
  }
  return TakeAlong(x, axis, node[1]);
}

Term SlicesAtTuples(const TypedNode& node) {
  const Term& tuples = node[1];
  const int batch = node.HasAttribute("batch_dims") ? static_cast<int>(node.Int("batch_dims")) : 0;
  const int rank = static_cast<int>(node.shape().size());
  Terms indices;
  indices.reserve(batch + tuples.size(-1));
  for (int axis = 0; axis < batch; ++axis) {
    indices.push_back(Positions(rank, axis, tuples.size(axis)));
  }
  Sizes shape(tuples.shape().begin(), tuples.shape().end() - 1);
  shape.resize(rank, 1);
  for (int64_t i = 0, count = tuples.size(-1); i < count; ++i) {
    indices.push_back(Reshape(Pick(tuples, tuples.rank() - 1, i), shape));
  }
  return Gather(node[0], indices);
}

Term ReversedSequences(const TypedNode& node) {
  const Term& x = node[0];
  const int time = static_cast<int>(node.Int("time_axis"));
  Sizes shape(x.rank(), 1);
  shape[1 - time] = x.size(1 - time);
  // A length that is negative or too great becomes an index that the gather refuses.
  const Size steps = x.size(time);
  const Term sources = Map(
      [](const Scalar& step, const Scalar& length, const Scalar& all) {
        return Select(length < 0, all, Select(step < length, length - 1 - step, step));
      },
      Positions(x.rank(), time, steps), Reshape(node[1], shape), SizeTerm(steps));
  return TakeAlong(x, time, sources);
}

}  // namespace

void AddGathers(Definitions& all) {
  all["Gather"] = {Kind::kView, Single(Slices)};
  all["GatherElements"] = {Kind::kView, Single(Elements)};
  all["GatherND"] = {Kind::kView, Single(SlicesAtTuples)};
  all["ReverseSequence"] = {Kind::kView, Single(ReversedSequences)};
}

}  // namespace einloom::ops::tensor
