#include "engine/steps/point.h"

#include <string>

#include "engine/value/error_place.h"

namespace einloom {

using value::Scalar;
using Kind = Nest::Formula::Kind;

namespace {

Scalar CheckedIndex(const Scalar& given, int64_t size) {
  const Scalar index = Cast<int64_t>(IsSignedInteger(given.Type()) ? given : Min(given, INT64_MAX));
  value::RequireShowing(index >= -size && index < size, "the index ", index,
                        " is out of range for an axis of size " + std::to_string(size));
  return Select(index < 0, index + size, index);
}

}  // namespace

value::Parameter ParameterOf(const Nest& nest, int array) {
  Shape shape = nest.arrays[array].indexed_shape;
  Strides strides = nest.arrays[array].indexed_strides;
  for (const Nest::Axis& axis : nest.axes) {
    shape.push_back(axis.extent);
    strides.push_back(axis.strides[array]);
  }
  return {"array", nest.arrays[array].dtype, value::MemoryLayout::Strided(shape, strides)};
}

void Point::MoveTo(std::span<const int> axes, const Scalar& position) {
  // Unsigned division by a constant is the cheaper.
  Scalar rest = Cast<uint64_t>(position);
  for (size_t i = axes.size(); i-- > 0;) {
    const auto extent = static_cast<uint64_t>(nest_.axes[axes[i]].extent);
    MoveTo(axes[i], Cast<int64_t>(i == 0 ? rest : rest % extent));
    if (i > 0) rest = rest / extent;
  }
}

void Point::Sweep(std::span<const int> axes, const std::function<void()>& body) {
  if (axes.empty()) return body();
  value::For(nest_.axes[axes[0]].extent, [&](const Scalar& index) {
    MoveTo(axes[0], index);
    Sweep(axes.subspan(1), body);
  });
  Reset(axes[0]);
}

value::Element Point::ElementOf(int array, std::span<const Scalar> gathered) const {
  value::Value view = arrays_[array];
  for (const Scalar& index : gathered) view = view.SliceAlong(0, CheckedIndex(index, view.Size(0)));
  for (int axis = static_cast<int>(index_.size()); axis-- > 0;) {
    if (axis == lane_axis_) continue;
    view = view.SliceAlong(axis, nest_.axes[axis].strides[array] == 0 ? Scalar(0) : IndexOf(axis));
  }
  if (nest_.axes[lane_axis_].strides[array] == 0) return view(0);
  return view(value::Lanes(IndexOf(lane_axis_), width));
}

Scalar Point::Load(int array, std::span<const Scalar> gathered) const {
  return ElementOf(array, gathered);
}

const Scalar& Point::Evaluate(int formula, Known& known) const {
  std::optional<Scalar>& result = known[formula];
  if (result) return *result;
  const Nest::Formula& what = nest_.formulas[formula];
  if (what.kind == Kind::kLiteral) return result.emplace(value::Value(what.literal));
  std::vector<Scalar> operands;
  operands.reserve(what.operands.size());
  for (const int operand : what.operands) operands.push_back(Evaluate(operand, known));
  return result.emplace(what.kind == Kind::kLoad ? Load(what.array, operands) : what.map(operands));
}

void Point::Store(int formula, Known& known) const {
  const Scalar& result = Evaluate(formula, known);
  ElementOf(nest_.formulas[formula].stored_in, {}) = result;
}

}  // namespace einloom
