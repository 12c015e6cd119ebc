#include "engine/ops/onnx/layers/layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace einloom::ops::layers {

void AddLayers(Definitions& all) {
  AddAttention(all);
  AddConvolutions(all);
  AddGridSample(all);
  AddLosses(all);
  AddNormalizations(all);
  AddPools(all);
  AddProducts(all);
  AddQuantized(all);
  AddRecurrent(all);
  AddResize(all);
  AddRoiAlign(all);
  AddSignal(all);
  AddStateful(all);
  AddSuppression(all);
}

Definition& Add(Definitions& all, const std::string& name, Kind kind, Define define) {
  Definition& definition = all[name];
  definition.kind = kind;
  definition.define = [define = std::move(define)](const TypedNode& node) {
    const auto is_empty = [](const TermType& type) { return ElementCount(type.shape) == 0; };
    if (!std::ranges::all_of(node.results, is_empty)) return define(node);
    Terms results;
    for (const TermType& type : node.results) results.push_back(Full(type.dtype, type.shape, 0));
    return results;
  };
  return definition;
}

Term InsertAxes(const Term& x, int axis, int count) {
  Sizes shape = x.shape();
  shape.insert(shape.begin() + axis, count, 1);
  return Reshape(x, shape);
}

Term Along(const Term& vector, int axis, int rank) {
  Sizes shape(rank, 1);
  shape[axis] = vector.count();
  return Reshape(vector, shape);
}

Term Reverse(const Term& x, int axis) {
  const Size size = x.size(axis);
  return size < 2 ? x : Slice(x, axis, size - 1, size, -1);
}

Term WithLength(const Term& x, int axis, Size length) {
  if (length == x.size(axis)) return x;
  if (length < x.size(axis)) return Slice(x, axis, 0, length);
  Sizes after(x.rank(), 0);
  after[axis] = length - x.size(axis);
  return Pad(x, Sizes(x.rank(), 0), after, Full(x.dtype(), {}, 0));
}

Term Mean(const Term& x, const Axes& axes) {
  Size count = 1;
  for (const int axis : axes) count *= x.size(axis);
  return Reduce(Reduction::kSum, x, axes) / Cast(SizeTerm(count), x.dtype());
}

int64_t TableSize(const Shape& shape, std::string_view what) {
  constexpr int64_t kMostEntries = int64_t{1} << 25;
  const int64_t entries = ElementCount(shape);
  if (entries > kMostEntries) {
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("{} would need a table of {} entries, and the most is {}", what,
                            entries, kMostEntries));
  }
  return entries;
}

}  // namespace einloom::ops::layers
