// A point of a nest that is being written with Values: an index for each axis, and a run of lanes
// along one of them. It loads, stores and works out formulas there.
#ifndef ENGINE_STEPS_POINT_H_
#define ENGINE_STEPS_POINT_H_

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/exec/nest.h"
#include "engine/steps/kernel_sizes.h"
#include "engine/value/control_flow.h"
#include "engine/value/program.h"

namespace einloom {

// An array's indexed axes, and then the nest's.
struct ArrayLayout {
  Sizes shape;
  Sizes strides;
};
ArrayLayout LayoutOf(const Nest& nest, int array);

value::Parameter ParameterOf(const Nest& nest, int array);

// The values of formulas that are known at a point.
using Known = std::vector<std::optional<value::Scalar>>;

class Point {
 public:
  // Each of `arrays` has its LayoutOf. Every index starts as 0.
  Point(const Nest& nest, std::span<const value::Value> arrays, KernelSizes& sizes, int lane_axis)
      : nest_(nest),
        arrays_(arrays),
        sizes_(sizes),
        lane_axis_(lane_axis),
        index_(nest.axes.size()) {}

  void MoveTo(int axis, const value::Scalar& index) { index_[axis].emplace(index); }
  void Reset(int axis) { index_[axis].reset(); }
  value::Scalar IndexOf(int axis) const { return index_[axis].value_or(int64_t{0}); }
  // Takes the index along each of `axes` from a position among them, in row-major order.
  void MoveTo(std::span<const int> axes, const value::Scalar& position);
  // Visits each index along `axes`, and leaves them at 0.
  void Sweep(std::span<const int> axes, const std::function<void()>& body);

  value::Lanes Lanes() const;
  value::Scalar Load(int array, std::span<const value::Scalar> gathered = {}) const;
  // Works out, into `known`, what it doesn't have yet.
  const value::Scalar& Evaluate(int formula, Known& known) const;
  void Store(int formula, Known& known) const;
  void Store(int array, const value::Scalar& result) const;

  int width = 1;
  std::optional<value::Scalar> count;  // If present, no more lanes than this are touched.

 private:
  // Along the axis of the lanes.
  value::Value LineOf(int array, std::span<const value::Scalar> gathered) const;

  const Nest& nest_;
  std::span<const value::Value> arrays_;
  KernelSizes& sizes_;
  int lane_axis_;
  std::vector<std::optional<value::Scalar>> index_;
};

}  // namespace einloom

#endif  // ENGINE_STEPS_POINT_H_
