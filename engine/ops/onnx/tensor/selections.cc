// Operators whose results' shapes depend on their inputs' elements, which are therefore constants.
#include <algorithm>
#include <compare>
#include <limits>
#include <numeric>
#include <span>

#include "base/call_scope.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"
#include "engine/ops/primitive.h"

namespace einloom::ops::tensor {
namespace {

using X = const Scalar&;

// A list of int64 that is charged to the budget. It starts unset.
struct List {
  explicit List(int64_t count)
      : tensor(Evaluator::Current().Allocate(DType::kInt64, {count})),
        items(static_cast<int64_t*>(tensor.data), count) {}

  Tensor tensor;
  std::span<int64_t> items;
};

// The row-major numbers of the elements that are not 0.
Term PlacesOfTrue(const Term& x) {
  const Tensor dense = Dense(Map([](X each) { return each != 0; }, x));
  const std::span flags(static_cast<const uint8_t*>(dense.data), x.count());
  const auto for_each_true = [&](const auto& visit) {
    for (int64_t i = 0; i < std::ssize(flags); ++i) {
      if (i % kWorkOfPoll == 0) Poll(kWorkOfPoll);
      if (flags[i] != 0) visit(i);
    }
  };
  int64_t count = 0;
  for_each_true([&](int64_t /*place*/) { ++count; });
  const List places(count);
  int64_t* next = places.items.data();
  for_each_true([&](int64_t place) { *next++ = place; });
  return Constant(places.tensor);
}

struct Slices {
  Term of;
  int axis = 0;
};

Slices SlicesOf(const TypedNode& node) {
  if (node.HasAttribute("axis")) return {node[0], AxisOf(node.Int("axis"), node[0].rank())};
  return {Reshape(node[0], {node[0].count()})};
}

Term Compress(const TypedNode& node) {
  const Slices slices = SlicesOf(node);
  return Take(slices.of, slices.axis, PlacesOfTrue(node[1]));
}

Term NonZero(const TypedNode& node) {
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

Terms Unique(const TypedNode& node) {
  const Slices slices = SlicesOf(node);
  const Term rows = Permute(Around(slices.of, slices.axis), {1, 0, 2});
  const int64_t width = rows.size(1) * rows.size(2);
  const int64_t count = rows.size(0);
  const Tensor dense = Dense(Map(SortKey, rows));
  const auto* keys = static_cast<const int64_t*>(dense.data);
  const auto compare = [&](int64_t a, int64_t b) {
    Poll(1 + width);
    return std::lexicographical_compare_three_way(keys + a * width, keys + (a + 1) * width,
                                                  keys + b * width, keys + (b + 1) * width);
  };
  const List order(count);
  std::iota(order.items.begin(), order.items.end(), int64_t{0});
  std::ranges::sort(order.items, [&](int64_t a, int64_t b) {
    const std::strong_ordering found = compare(a, b);
    return std::is_eq(found) ? a < b : std::is_lt(found);
  });

  // At first, each slice has the position of the earliest that equals it.
  const List inverse(count);
  int64_t groups = 0;
  int64_t first = -1;
  for (const int64_t i : order.items) {
    if (first < 0 || std::is_neq(compare(first, i))) {
      first = i;
      ++groups;
    }
    inverse.items[i] = first;
  }
  // Either way, the earliest of a group comes before the others, and gives them its number.
  const bool sorted = Flag(node, "sorted");
  const List firsts(groups);
  const List counts(groups);
  for (int64_t place = 0, next = 0; place < count; ++place) {
    Poll(1);
    const int64_t i = sorted ? order.items[place] : place;
    int64_t& group = inverse.items[i];
    if (group == i) {
      firsts.items[next] = i;
      counts.items[next] = 0;
      group = next++;
    } else {
      group = inverse.items[group];
    }
    ++counts.items[group];
  }
  return {Take(slices.of, slices.axis, Constant(firsts.tensor)), Constant(firsts.tensor),
          Constant(inverse.tensor), Constant(counts.tensor)};
}

}  // namespace

void AddSelections(Definitions& all) {
  all["Compress"] = {.kind = Kind::kView, .define = Single(Compress), .dynamic = true};
  all["NonZero"] = {.kind = Kind::kOpaque, .define = Single(NonZero), .dynamic = true};
  all["Unique"] = {.kind = Kind::kOpaque, .define = Unique, .dynamic = true};
}

}  // namespace einloom::ops::tensor
