#include "engine/ranges/sizes/prefixes.h"

#include <algorithm>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/ops/positions.h"
#include "engine/ranges/moves.h"
#include "engine/ranges/tensor/grid.h"

namespace einloom::ranges {
namespace {

using ops::Primitive;

// Each block of a repeated size takes a search through the box.
constexpr int64_t kMostBlocksOfSize = 1024;

bool Moves(const Window& window, int axis) {
  return !window.origin[axis].IsFixed() ||
         std::ranges::any_of(window.axes, [&](const ops::AxisStep& to) {
           return to.axis == axis && !to.step.IsFixed();
         });
}

Shape GreatestShape(const Window& window) {
  for (size_t axis = 0; axis < window.axes.size(); ++axis) {
    if (window.axes[axis].axis >= 0) Greatest(window.shape[axis]);
  }
  return window.shape.Examples();
}

AbstractTensor MergeSpan(const AbstractTensor& x, size_t axis, const SizeRange& span) {
  Splits splits = x.splits;
  std::erase_if(splits[axis], [&](int64_t start) {
    return start > std::max<int64_t>(span.lo, 0) && start <= span.hi;
  });
  return SplitBy(x, splits);
}

// Whether only the outermost of these axes may be open, so that no stride is.
bool HasFixedStrides(const Sizes& shape, size_t first, size_t end) {
  while (first < end && Same(shape[first], 1)) ++first;
  while (++first < end) {
    if (!shape[first].IsFixed()) return false;
  }
  return true;
}

Interval ValuesOf(const SizeRange& span, DType dtype) {
  constexpr int64_t kExact = int64_t{1} << 53;
  const Interval any = AnyNumber(dtype);
  if (span.lo <= -kExact || span.hi >= kExact) return any;
  return Meet({static_cast<double>(span.lo), static_cast<double>(span.hi)}, any);
}

// The first element is a block by itself, since a causal mask always shows it.
Starts StartsOfPositions(int64_t size, int64_t max_blocks) {
  Starts starts = EvenStarts(size, std::min(size, max_blocks));
  if (starts.size() > 1) starts[1] = 1;
  return starts;
}

}  // namespace

std::optional<Reach> ReachOf(const Window& window, int axis) {
  Reach reach{window.origin[axis], window.origin[axis]};
  for (size_t own = 0; own < window.axes.size(); ++own) {
    const auto& [source, step] = window.axes[own];
    if (source != axis) continue;
    if (!step.IsFixed()) return std::nullopt;
    (step.example() < 0 ? reach.first : reach.last) += (window.shape[own] - 1) * step;
  }
  return reach;
}

std::optional<Tensor> ElementsAt(const Tensor& source, const Window& window) {
  for (int axis = 0; axis < std::ssize(window.origin); ++axis) {
    if (Moves(window, axis)) return std::nullopt;
  }
  Tensor view = source;
  view.data = static_cast<std::byte*>(view.data) +
              int64_t{ops::OffsetOf(window.origin, view.strides) * ElementSize(view.dtype)};
  view.strides = ops::StridesAlong(window.axes, view.strides);
  view.shape = GreatestShape(window);
  return view;
}

std::optional<Tensor> ElementsOf(const ops::Term& term) {
  if (term.IsConstant()) return term.tensor();
  const Primitive& view = term.primitive();
  if (view.kind != Primitive::Kind::kView || !view.inputs[0].IsConstant()) return std::nullopt;
  return ElementsAt(view.inputs[0].tensor(), {view.shape, view.axes, view.origins[0]});
}

AbstractTensor MergeAxis(const AbstractTensor& x, size_t axis) {
  return MergeSpan(x, axis, {0, x.shape[axis]});
}

AbstractTensor FillAbsent(AbstractTensor x, size_t axis, const Size& extent,
                          const Interval& filling, OpenSizes& sizes) {
  // A tensor that is empty in some runs is a constant in those, and they are walked apart.
  const int64_t least = std::max<int64_t>(sizes.Span(extent).lo, 1);
  if (least >= x.shape[axis]) return x;
  Splits splits = x.splits;
  splits[axis].push_back(least);
  SortStarts(splits[axis]);
  x = SplitBy(x, splits);
  const int64_t stride = RowMajorStrides(CountsOf(splits))[axis];
  const int64_t first = BlockAt(splits[axis], least);
  for (int64_t block = 0; block < std::ssize(x.blocks); ++block) {
    if (block / stride % std::ssize(splits[axis]) >= first)
      x.blocks[block] = Join(x.blocks[block], filling);
  }
  return x;
}

AbstractTensor ViewOpen(const AbstractTensor& x, const Window& window, OpenSizes& sizes,
                        int64_t max_blocks) {
  std::optional<AbstractTensor> merged;
  for (int axis = 0; axis < std::ssize(window.origin); ++axis) {
    if (x.splits[axis].size() == 1 || !Moves(window, axis)) continue;
    SizeRange span{0, x.shape[axis]};
    if (const std::optional<Reach> reach = ReachOf(window, axis))
      span = {sizes.Span(reach->first).lo, sizes.Span(reach->last).hi};
    merged = MergeSpan(merged ? *merged : x, axis, span);
  }
  ops::AxisMap axes = window.axes;
  for (ops::AxisStep& to : axes) to.step = to.step.example();
  return View(merged ? *merged : x, GreatestShape(window), axes, window.origin.Examples(),
              max_blocks);
}

// From the last axis on, the two shapes are cut into groups that have the same count in every run.
AbstractTensor ReshapeOpen(const Primitive& reshape, AbstractTensor x, int64_t max_blocks) {
  const Sizes& from = reshape.inputs[0].shape();
  const Sizes& to = reshape.shape;
  for (size_t i = from.size(), k = to.size(); i > 0;) {
    const size_t from_end = i;
    const size_t to_end = k;
    Size left = from[--i];
    Size right = 1;
    while (!Same(left, right) && (i > 0 || k > 0)) {
      if (k > 0 && (i == 0 || right.example() < left.example())) {
        right *= to[--k];
      } else {
        left *= from[--i];
      }
    }
    if (HasFixedStrides(from, i, from_end) && HasFixedStrides(to, k, to_end)) continue;
    for (size_t axis = i; axis < from_end; ++axis) x = MergeAxis(x, axis);
  }
  return Reshape(x, to.Examples(), max_blocks);
}

// Each part is stretched over all the places that it has in any run, so parts may overlap.
AbstractTensor AssembleOpen(const Primitive& whole, std::vector<AbstractTensor> parts,
                            OpenSizes& sizes, int64_t max_blocks) {
  const Shape shape = whole.shape.Examples();
  std::vector<Shape> origins(parts.size());
  std::vector<const AbstractTensor*> pointers;
  for (size_t i = 0; i < parts.size(); ++i) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Size& origin = whole.origins[i][axis];
      if (!origin.IsFixed()) parts[i] = MergeAxis(parts[i], axis);
      const int64_t first = std::max<int64_t>(sizes.Span(origin).lo, 0);
      const int64_t end = sizes.Span(origin + whole.inputs[i].shape()[axis]).hi;
      origins[i].push_back(first);
      parts[i].shape[axis] = std::min(end, shape[axis]) - first;
    }
    pointers.push_back(&parts[i]);
  }
  return Assemble(shape, pointers, origins, max_blocks);
}

AbstractTensor BoundTable(const Primitive& table, OpenSizes& sizes, int64_t max_blocks) {
  AbstractTensor result{table.dtype, table.shape.Examples()};
  if (!table.elements.empty()) {
    for (const int64_t size : result.shape) result.splits.push_back(EvenStarts(size, size));
    for (const Size& size : table.elements)
      result.blocks.push_back(ValuesOf(sizes.Span(size), table.dtype));
    return result;
  }
  if (!ops::IsPositions(table)) throw Error(ErrorCode::kInternal, "a table has no bounds");
  for (const int64_t size : result.shape)
    result.splits.push_back(StartsOfPositions(size, max_blocks));
  const int64_t count = ElementCount(result.shape);
  const Starts starts = StartsOfPositions(count, max_blocks);
  for (int64_t block = 0; block < std::ssize(starts); ++block)
    result.blocks.push_back(
        ValuesOf({starts[block], EndOf(starts, block, count) - 1}, table.dtype));
  return result;
}

AbstractTensor RepeatSize(const Size& size, DType dtype, const Sizes& frame, OpenSizes& sizes,
                          int64_t max_blocks) {
  const Interval any = ValuesOf(sizes.Span(size), dtype);
  AbstractTensor result = Uniform(dtype, frame.Examples(), any);
  for (size_t axis = 0; axis < frame.size(); ++axis) {
    const auto from = [&](int64_t index) {
      return ValuesOf(sizes.SpanWhere(size, frame[axis], index), dtype);
    };
    const int64_t extent = result.shape[axis];
    if (frame[axis].IsFixed() || from(extent - 1) == any) continue;
    result.splits[axis] = EvenStarts(extent, std::min({extent, max_blocks, kMostBlocksOfSize}));
    result.blocks.clear();
    for (const int64_t start : result.splits[axis]) result.blocks.push_back(from(start));
    break;
  }
  return result;
}

}  // namespace einloom::ranges
