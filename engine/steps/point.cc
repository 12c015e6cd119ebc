#include "engine/steps/point.h"

#include <algorithm>
#include <string>

#include "engine/value/error_place.h"
#include "engine/value/simd.h"

namespace einloom {

using value::Scalar;
using Kind = Nest::Formula::Kind;

namespace {

Scalar CheckedIndex(const Scalar& given, const Scalar& size) {
  const Scalar index = Cast<int64_t>(IsSignedInteger(given.Type()) ? given : Min(given, INT64_MAX));
  value::RequireShowing(index >= -size && index < size, "the index ", index,
                        size.IsConstant() ? " is out of range for an axis of size " +
                                                std::to_string(size.Get<int64_t>())
                                          : " is out of range for its axis");
  return Select(index < 0, index + size, index);
}

}  // namespace

ArrayLayout LayoutOf(const Nest& nest, int array) {
  ArrayLayout layout{nest.arrays[array].indexed_shape, nest.arrays[array].indexed_strides};
  for (const Nest::Axis& axis : nest.axes) {
    layout.shape.push_back(axis.extent);
    layout.strides.push_back(axis.strides[array]);
  }
  return layout;
}

value::Parameter ParameterOf(const Nest& nest, int array) {
  const auto [shape, strides] = LayoutOf(nest, array);
  return KernelSizes::ParameterOf("array", nest.arrays[array].dtype, shape, strides);
}

void Point::MoveTo(std::span<const int> axes, const Scalar& position) {
  Scalar rest = position;
  for (size_t i = axes.size(); i-- > 1;)
    MoveTo(axes[i], sizes_.TakeDigit(rest, nest_.axes[axes[i]].extent));
  if (!axes.empty()) MoveTo(axes[0], rest);
}

void Point::Sweep(std::span<const int> axes, const std::function<void()>& body) {
  if (axes.empty()) return body();
  value::For(sizes_(nest_.axes[axes[0]].extent), [&](const Scalar& index) {
    MoveTo(axes[0], index);
    Sweep(axes.subspan(1), body);
  });
  Reset(axes[0]);
}

value::Value Point::LineOf(int array, std::span<const Scalar> gathered) const {
  value::Value view = arrays_[array];
  for (const Scalar& index : gathered)
    view = view.SliceAlong(0, CheckedIndex(index, view.Extent(0)));
  for (int axis = static_cast<int>(index_.size()); axis-- > 0;) {
    if (axis == lane_axis_) continue;
    view =
        view.SliceAlong(axis, Same(nest_.axes[axis].strides[array], 0) ? Scalar(0) : IndexOf(axis));
  }
  return view;
}

value::Lanes Point::Lanes() const {
  return count ? value::Lanes(IndexOf(lane_axis_), width, *count)
               : value::Lanes(IndexOf(lane_axis_), width);
}

Scalar Point::Load(int array, std::span<const Scalar> gathered) const {
  const value::Value line = LineOf(array, gathered);
  const Size stride = nest_.axes[lane_axis_].strides[array];
  if (Same(stride, 0)) return line(0);
  if (stride.IsFixed()) return line(Lanes());
  const Scalar first = IndexOf(lane_axis_);
  Scalar lanes = value::Splat(line(first), width);
  for (int lane = 1; lane < width; ++lane) {
    lanes = Select(value::LaneNumbers(width) == lane,
                   line(first + (count ? Min(*count - 1, lane) : Scalar(lane))), lanes);
  }
  return lanes;
}

const Scalar& Point::Evaluate(int formula, Known& known) const {
  std::optional<Scalar>& result = known[formula];
  if (result) return *result;
  const Nest::Formula& what = nest_.formulas[formula];
  if (what.kind == Kind::kLiteral) return result.emplace(value::Value(what.literal));
  std::vector<Scalar> operands;
  operands.reserve(what.operands.size());
  for (const int operand : what.operands) operands.push_back(Evaluate(operand, known));
  if (what.kind == Kind::kLoad) return result.emplace(Load(what.array, operands));
  const auto is_vector = [](const Scalar& operand) { return operand.NumLanes() > 1; };
  if (!count || std::ranges::none_of(operands, is_vector))
    return result.emplace(what.map(operands));
  value::WithOnly(Lanes(), [&] { result.emplace(what.map(operands)); });
  return *result;
}

void Point::Store(int formula, Known& known) const {
  Store(nest_.formulas[formula].stored_in, Evaluate(formula, known));
}

void Point::Store(int array, const Scalar& result) const {
  const value::Value line = LineOf(array, {});
  const Size stride = nest_.axes[lane_axis_].strides[array];
  if (Same(stride, 0)) return line(0) = result;
  if (stride.IsFixed()) return line(Lanes()) = result;
  for (int lane = 0; lane < width; ++lane) {
    value::If(count ? *count > lane : Scalar(true), [&] {
      line(IndexOf(lane_axis_) + lane) = result.NumLanes() == 1 ? result : Lane(result, lane);
    });
  }
}

}  // namespace einloom
