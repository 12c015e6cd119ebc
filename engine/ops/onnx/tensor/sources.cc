// Operators that make a tensor from attributes, shapes or a few numbers.
#include <algorithm>

#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

using X = const Scalar&;

Term Literal(const TypedNode& node) {
  if (node.HasAttribute("value")) return Constant(node.TensorAttribute("value"));
  if (node.HasAttribute("value_int")) return IntegerConstant({}, {node.Int("value_int")});
  if (node.HasAttribute("value_float")) return Full(DType::kFloat32, {}, node.Float("value_float"));
  if (node.HasAttribute("value_ints"))
    return IntegerConstant(node.shape(), node.Ints("value_ints"));
  return Constant(DType::kFloat32, node.shape(), node.Floats("value_floats"));
}

Term Filled(const TypedNode& node) {
  if (!node.HasAttribute("value")) return Full(DType::kFloat32, node.shape(), 0);
  return Broadcast(Reshape(Constant(node.TensorAttribute("value")), {}), node.shape());
}

Term ShapeOfInput(const TypedNode& node) {
  const int64_t rank = node[0].rank();
  const int64_t start = node.HasAttribute("start") ? node.Int("start") : 0;
  const auto first =
      node[0].shape().begin() + std::clamp<int64_t>(start < 0 ? start + rank : start, 0, rank);
  return ListOfSizes(node.shape(), {first, first + node.shape()[0].example()});
}

Term Count(const TypedNode& node) { return SizeTerm(node[0].count()); }

Term Range(const TypedNode& node) {
  return Map([](X i, X start, X delta) { return start + Cast(i, start.Type()) * delta; },
             Positions(1, 0, node.shape()[0]), Reshape(node[0], {}), Reshape(node[2], {}));
}

Term Eye(const TypedNode& node) {
  const int64_t k = node.Int("k");
  const DType dtype = node.results[0].dtype;
  return Map([=](X row, X column) { return Cast(column - row == k, dtype); },
             Positions(2, 0, node.shape()[0]), Positions(2, 1, node.shape()[1]));
}

Term OneHot(const TypedNode& node) {
  Sizes shape = node.shape();
  const int rank = node[0].rank() + 1;
  const int axis = AxisOf(node.Int("axis"), rank);
  const int64_t depth = std::exchange(shape[axis], 1);
  return Map([depth](X index, X place, X off,
                     X on) { return Select(index == place || index == place - depth, on, off); },
             Reshape(Cast(node[0], DType::kInt64), shape), Positions(rank, axis, depth),
             Pick(node[2], 0, 0), Pick(node[2], 0, 1));
}

}  // namespace

void AddSources(Definitions& all) {
  all["Constant"] = {Kind::kView, Single(Literal)};
  all["ConstantOfShape"] = {.kind = Kind::kView, .define = Single(Filled), .known = {0}};
  all["Shape"] = {Kind::kView, Single(ShapeOfInput)};
  all["Size"] = {Kind::kView, Single(Count)};
  all["Range"] = {.define = Single(Range), .known = {0, 1, 2}};
  all["EyeLike"] = {.define = Single(Eye), .takes_halves = true};
  all["OneHot"] = {.define = Single(OneHot), .known = {1}, .takes_halves = true};
}

}  // namespace einloom::ops::tensor
