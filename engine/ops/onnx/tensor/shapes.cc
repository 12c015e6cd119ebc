// Operators that keep every element, and arrange them in another shape.
#include <algorithm>

#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

Term Reshaped(const TypedNode& node) { return Reshape(node[0], node.shape()); }

Term Expanded(const TypedNode& node) { return Broadcast(node[0], node.shape()); }

// The rule has refused to drop anything.
Terms Dropout(const TypedNode& node) {
  if (node.results.size() == 1) return {node[0]};
  return {node[0], Full(node.results[1].dtype, node.shape(), 1)};
}

Term Transposed(const TypedNode& node) {
  Axes order = AxesBetween(0, node[0].rank());
  std::ranges::reverse(order);
  if (node.HasAttribute("perm")) order = AxesOf(node.Ints("perm"), node[0].rank());
  return Permute(node[0], order);
}

// Each repeated axis gets a new one before it, to broadcast along.
Term Tiled(const TypedNode& node) {
  const Sizes repeats = node[1].Elements();
  Sizes once;
  Sizes repeated;
  for (int axis = 0; axis < node[0].rank(); ++axis) {
    if (repeats[axis] != 1) {
      once.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    once.push_back(node[0].size(axis));
    repeated.push_back(node[0].size(axis));
  }
  return Reshape(Broadcast(Reshape(node[0], once), repeated), node.shape());
}

Term DepthToSpace(const TypedNode& node) {
  const Term& x = node[0];
  const int64_t block = node.Int("blocksize");
  const int64_t channels = node.shape()[1];
  const Term squares =
      node.HasAttribute("mode") && node.String("mode") == "CRD"
          ? Permute(Reshape(x, {x.size(0), channels, block, block, x.size(2), x.size(3)}),
                    {0, 1, 4, 2, 5, 3})
          : Permute(Reshape(x, {x.size(0), block, block, channels, x.size(2), x.size(3)}),
                    {0, 3, 4, 1, 5, 2});
  return Reshape(squares, node.shape());
}

Term SpaceToDepth(const TypedNode& node) {
  const Sizes& shape = node.shape();
  const int64_t block = node.Int("blocksize");
  const Term squares =
      Reshape(node[0], {shape[0], node[0].size(1), shape[2], block, shape[3], block});
  const bool by_channel = node.HasAttribute("mode") && node.String("mode") == "CRD";
  return Reshape(Permute(squares, by_channel ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4}),
                 shape);
}

}  // namespace

void AddShapes(Definitions& all) {
  all["Identity"] = all["Flatten"] = {Kind::kView, Single(Reshaped)};
  for (const char* name : {"Reshape", "Squeeze", "Unsqueeze"}) {
    all[name] = {.kind = Kind::kView, .define = Single(Reshaped), .known = {1}};
  }
  all["Dropout"] = {.kind = Kind::kView, .define = Dropout, .known = {1, 2}};
  all["Transpose"] = {Kind::kView, Single(Transposed)};
  all["Expand"] = {.kind = Kind::kView, .define = Single(Expanded), .known = {1}};
  all["Tile"] = {.kind = Kind::kView, .define = Single(Tiled), .known = {1}};
  all["DepthToSpace"] = {Kind::kView, Single(DepthToSpace)};
  all["SpaceToDepth"] = {Kind::kView, Single(SpaceToDepth)};
}

}  // namespace einloom::ops::tensor
