// Operators whose results' shapes depend on their inputs' elements, which are therefore constants.
#include <algorithm>
#include <limits>
#include <span>

#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

using X = const Scalar&;

Term Vector(const std::vector<int64_t>& items) {
  return IntegerConstant({std::ssize(items)}, items);
}

// The row-major numbers of the elements that are not 0.
Term PlacesOfTrue(const Term& x) {
  std::vector<int64_t> places = Map([](X each) { return each != 0; }, x).Integers();
  size_t found = 0;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] != 0) places[found++] = i;
  }
  places.resize(found);
  return Vector(places);
}

struct Slices {
  Term of;
  int axis = 0;
};

Slices SlicesOf(const Node& node) {
  if (node.HasAttribute("axis")) return {node[0], AxisOf(node.Int("axis"), node[0].rank())};
  return {Reshape(node[0], {node[0].count()})};
}

Term Compress(const Node& node) {
  const Slices slices = SlicesOf(node);
  return Take(slices.of, slices.axis, PlacesOfTrue(node[1]));
}

Term NonZero(const Node& node) {
  const Shape& shape = node[0].shape();
  const Term places = PlacesOfTrue(node[0]);
  const Shape column = {node[0].rank(), 1};
  return Map([](X place, X stride, X size) { return place / stride % size; }, places,
             IntegerConstant(column, RowMajorStrides(shape)), IntegerConstant(column, shape));
}

// An int64 that sorts as x does. The two zeros are equal, and so are all NaNs, which come last.
Scalar SortKey(X x) {
  using Limits = std::numeric_limits<int64_t>;
  if (x.Type() == DType::kUint64) return BitCast(x, DType::kInt64) ^ Limits::min();
  if (KindOf(x.Type()) != DTypeKind::kFloat) return value::Cast<int64_t>(x);
  const Scalar magnitude = BitCast(Abs(value::Cast<double>(x)), DType::kInt64);
  return Select(x < 0, -magnitude, Select(x >= 0, magnitude, Limits::max()));
}

Terms Unique(const Node& node) {
  const Slices slices = SlicesOf(node);
  const Term rows = Permute(Around(slices.of, slices.axis), {1, 0, 2});
  const int64_t width = rows.size(1) * rows.size(2);
  const std::vector<int64_t> keys = Map(SortKey, rows).Integers();
  const auto less = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };
  std::vector<int64_t> order = Positions(1, 0, rows.size(0)).Integers();
  std::ranges::stable_sort(order, less);

  std::vector<std::span<const int64_t>> groups;  // Of equal slices, with the earliest first.
  for (auto first = order.begin(); first != order.end();) {
    const auto end = std::find_if(first, order.end(), [&](int64_t i) { return less(*first, i); });
    groups.emplace_back(first, end);
    first = end;
  }
  if (!Flag(node, "sorted")) std::ranges::sort(groups, {}, [](auto group) { return group[0]; });

  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  std::vector<int64_t> inverse(order.size());
  for (const std::span<const int64_t> group : groups) {
    for (const int64_t i : group) inverse[i] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  return {Take(slices.of, slices.axis, Vector(firsts)), Vector(firsts), Vector(inverse),
          Vector(counts)};
}

}  // namespace

void AddSelections(Definitions& all) {
  all["Compress"] = {.kind = Kind::kView, .define = Single(Compress), .dynamic = true};
  all["NonZero"] = {.kind = Kind::kOpaque, .define = Single(NonZero), .dynamic = true};
  all["Unique"] = {.kind = Kind::kOpaque, .define = Unique, .dynamic = true};
}

}  // namespace einloom::ops::tensor
