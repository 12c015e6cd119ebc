#include "engine/model/nest.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace einloom::model {

int Nest::AddArray(Array array, const Strides& strides) {
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis].strides.push_back(strides[axis]);
  arrays.push_back(std::move(array));
  return static_cast<int>(arrays.size()) - 1;
}

void Nest::SortAxes(Role role, int array) {
  std::ranges::stable_sort(axes, {}, [&](const Axis& axis) {
    return std::pair(axis.role, axis.role == role ? -std::abs(axis.strides[array]) : 0);
  });
}

void Nest::MergeAxes() {
  std::vector<Axis> merged;
  for (Axis& axis : axes) {
    const auto follows = [&](int64_t outer, int64_t inner) { return outer == inner * axis.extent; };
    if (!merged.empty() && merged.back().role == axis.role &&
        std::ranges::equal(merged.back().strides, axis.strides, follows)) {
      axis.extent *= merged.back().extent;
      merged.pop_back();
    }
    merged.push_back(std::move(axis));
  }
  axes = std::move(merged);
}

std::vector<int> Nest::AxesOf(Role role) const {
  std::vector<int> found;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (axes[axis].role == role) found.push_back(axis);
  }
  return found;
}

int64_t Nest::CountOf(Role role) const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.role == role ? axis.extent : 1;
  return count;
}

value::Parameter Nest::ParameterOf(int array) const {
  Shape shape = arrays[array].indexed_shape;
  Strides strides = arrays[array].indexed_strides;
  for (const Axis& axis : axes) {
    shape.push_back(axis.extent);
    strides.push_back(axis.strides[array]);
  }
  return {"array", arrays[array].dtype, value::MemoryLayout::Strided(shape, strides)};
}

}  // namespace einloom::model
