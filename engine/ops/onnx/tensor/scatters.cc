// Operators that write at places which a tensor gives. Each becomes a list of updates to "cells",
// which are the slices at the positions of some first axes, numbered in row-major order. Updates
// are made in order, so the last of several to one cell stays.
#include <numeric>
#include <optional>
#include <string>

#include "engine/ops/onnx/tensor/running_sums.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::tensor {
namespace {

using value::Value;
using X = const Scalar&;

// Of the old element and the update. Null overwrites.
using Combine = Scalar (*)(X, X);

// The longest list of constant places that is looked into, since that is outside the budget.
constexpr int64_t kMostExamined = 1 << 22;

Scalar Plus(X a, X b) { return a + b; }

Combine CombineOf(const TypedNode& node) {
  const std::string name = node.HasAttribute("reduction") ? node.String("reduction") : "none";
  if (name == "add") return Plus;
  if (name == "mul") return [](X a, X b) { return a * b; };
  if (name == "max") return [](X a, X b) { return Max(a, b); };
  if (name == "min") return [](X a, X b) { return Min(a, b); };
  return nullptr;
}

struct Block {
  Shape start;
  Shape shape;
};

// The block whose cells these are, in order. It is how exporters write an assignment to a slice.
std::optional<Block> BlockOf(const std::vector<int64_t>& cells, const Shape& grid) {
  const Strides strides = RowMajorStrides(grid);
  Block block;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    block.start.push_back(cells.front() / strides[axis] % grid[axis]);
    block.shape.push_back(cells.back() / strides[axis] % grid[axis] + 1 - block.start[axis]);
    if (block.shape[axis] <= 0) return std::nullopt;
  }
  if (ElementCount(block.shape) != std::ssize(cells)) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(cells); ++i) {
    int64_t cell = cells.front();
    int64_t rest = i;
    for (size_t axis = grid.size(); axis-- > 0; rest /= block.shape[axis]) {
      cell += rest % block.shape[axis] * strides[axis];
    }
    if (cells[i] != cell) return std::nullopt;
  }
  return block;
}

// `x` has been cut down to the block along the axes before `axis`.
Term WriteBlock(const Term& x, const Block& block, int axis, const Term& updates, Combine combine) {
  if (axis == std::ssize(block.shape)) {
    const Term shaped = Reshape(updates, x.shape());
    return combine != nullptr ? Map(combine, x, shaped) : shaped;
  }
  const int64_t start = block.start[axis];
  const int64_t end = start + block.shape[axis];
  Terms parts;
  if (start > 0) parts.push_back(Slice(x, axis, 0, start));
  parts.push_back(
      WriteBlock(Slice(x, axis, start, end - start), block, axis + 1, updates, combine));
  if (end < x.size(axis)) parts.push_back(Slice(x, axis, end, x.size(axis) - end));
  return parts.size() == 1 ? parts[0] : Concat(parts, axis);
}

// In these two, `x` and `updates` have a row for each cell.

Term OverwriteByTable(const Term& x, const std::vector<int64_t>& cells, const Term& updates) {
  std::vector<int64_t> sources(x.size(0));
  std::iota(sources.begin(), sources.end(), 0);
  for (int64_t i = 0; i < std::ssize(cells); ++i) sources[cells[i]] = x.size(0) + i;
  return Take(Concat({x, updates}, 0), 0, IntegerConstant({x.size(0)}, sources));
}

Term WriteInTurn(const Term& x, const Term& cells, const Term& updates, Combine combine) {
  const auto kernel = [combine](const std::vector<Value>& inputs,
                                const std::vector<Value>& results) {
    const Value& result = results[0];
    value::For(result.Extent(0), [&](X cell) {
      value::For(result.Extent(1), [&](X k) { result(cell, k) = inputs[0](cell, k); });
    });
    value::For(inputs[1].Extent(0), [&](X i) {
      const Scalar cell = inputs[1](i);
      value::For(result.Extent(1), [&](X k) {
        const Scalar update = Cast(Scalar(inputs[2](i, k)), result.Type());
        result(cell, k) = combine != nullptr ? combine(result(cell, k), update) : update;
      });
    });
  };
  return OpaqueInto(kernel, {x, cells, updates}, {{x.dtype(), x.shape()}})[0];
}

// Of each cell's old row and its updates. No sum may overflow, so the widest types are divided
// first. Of integers, the quotients and the remainders are then added up apart.
Term Average(const Term& x, const Term& cells, const Term& updates) {
  const bool whole = KindOf(x.dtype()) == DTypeKind::kInteger;
  DType wide = whole ? DType::kInt64 : DType::kFloat64;
  if (x.dtype() == DType::kUint64) wide = x.dtype();
  const Term counts =
      WriteInTurn(Full(wide, {x.size(0), 1}, 1), cells, Full(wide, {cells.size(0), 1}, 1), Plus);
  const auto sum_of = [&](Combine part) {
    return WriteInTurn(Map(part, Cast(x, wide), counts), cells,
                       Map(part, Cast(updates, wide), Take(counts, 0, cells)), Plus);
  };
  if (x.dtype() == DType::kFloat64) return sum_of([](X a, X count) { return a / count; });
  if (!whole) return Cast(WriteInTurn(Cast(x, wide), cells, updates, Plus) / counts, x.dtype());
  return Cast(sum_of([](X a, X count) { return value::FloorDiv(a, count); }) +
                  sum_of([](X a, X count) { return Mod(a, count); }) / counts,
              x.dtype());
}

// There is one of `indices` for each of the first axes, and they broadcast to `shape`.
Term Scatter(const TypedNode& node, const Terms& indices, const Sizes& shape, Running running) {
  const Term& x = node[0];
  const Size count = ElementCount(shape);
  if (count == 0) return x;
  const Sizes grid(x.shape().begin(), x.shape().begin() + std::ssize(indices));
  Term cells = IntegerConstant({}, {0});
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    // Looking an index up among the positions checks it, and makes it count from the start.
    const Term index = Take(Positions(1, 0, grid[axis]), 0, indices[axis]);
    cells = Map([](X cell, X size, X i) { return cell * size + i; }, cells, SizeTerm(grid[axis]),
                index);
  }
  cells = Reshape(Broadcast(cells, shape), {count});

  const Combine combine = CombineOf(node);
  const Size width = node[2].count() / count;
  const Term rows = Reshape(x, {ElementCount(grid), width});
  const Term updates = Reshape(node[2], {count, width});
  if (node.HasAttribute("reduction") && node.String("reduction") == "mean")
    return Reshape(Average(rows, cells, updates), x.shape());
  if (cells.IsConstant() && grid.IsFixed() && count <= kMostExamined) {
    const std::vector<int64_t> known = cells.Integers();
    if (const auto block = BlockOf(known, grid)) return WriteBlock(x, *block, 0, node[2], combine);
    if (combine == nullptr && rows.size(0) <= kMostExamined) {
      return Reshape(OverwriteByTable(rows, known, updates), x.shape());
    }
  }
  const bool rounds = combine != nullptr &&
                      (node.String("reduction") == "add" || node.String("reduction") == "mul");
  const Term start = rounds ? Cast(rows, RunningType(x.dtype(), count, running)) : rows;
  return Reshape(Cast(WriteInTurn(start, cells, updates, combine), x.dtype()), x.shape());
}

// Each slice of the cache looks for its update, so it is a gather and needs no order.
Term TensorScatter(const TypedNode& node) {
  const Term& cache = node[0];
  if (node[1].count() == 0) return cache;
  const int axis = AxisOf(node.Int("axis"), cache.rank());
  const Size room = cache.size(axis);
  const Size count = node[1].size(axis);
  Sizes shape(cache.rank(), 1);
  shape[0] = cache.size(0);
  const Term starts = node.Has(2) ? Reshape(node[2], shape) : Full(DType::kInt64, {}, 0);
  const Term places = Positions(cache.rank(), axis, room);
  const Term sources =
      node.String("mode") == "circular"
          ? Map([](X place, X start, X all) { return Mod(place - Mod(start, all), all); }, places,
                starts, SizeTerm(room))
          : places - CheckedIndices(starts, room - count + 1);
  const Term nearest =
      Map([](X source, X last) { return Min(Max(source, 0), last); }, sources, SizeTerm(count - 1));
  return Where(Map([](X a, X b) { return a == b; }, sources, nearest),
               TakeAlong(node[1], axis, nearest), cache);
}

}  // namespace

Term ScatterElements(const TypedNode& node, Running running) {
  const Term& given = node[1];
  Terms indices(given.rank());
  for (int axis = 0; axis < given.rank(); ++axis) {
    indices[axis] = Positions(given.rank(), axis, given.size(axis));
  }
  indices[AxisOf(node.Int("axis"), given.rank())] = given;
  return Scatter(node, indices, given.shape(), running);
}

Term ScatterTuples(const TypedNode& node, Running running) {
  const Term& tuples = node[1];
  Terms indices(tuples.size(-1));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = Pick(tuples, tuples.rank() - 1, i);
  return Scatter(node, indices, {tuples.shape().begin(), tuples.shape().end() - 1}, running);
}

void AddScatters(Definitions& all) {
  const auto wide = [](Term (*scatter)(const TypedNode&, Running)) {
    return Definition{Kind::kComposition, [scatter](const TypedNode& node) {
                        return Terms{scatter(node, Running::kWide)};
                      }};
  };
  all["Scatter"] = all["ScatterElements"] = wide(ScatterElements);
  all["ScatterND"] = wide(ScatterTuples);
  all["TensorScatter"] = {
      .kind = Kind::kComposition, .define = Single(TensorScatter), .takes_halves = true};
}

}  // namespace einloom::ops::tensor
