#include "engine/exec/nest.h"

#include <algorithm>
#include <utility>

namespace einloom {

int Nest::AddArray(Array array, const Sizes& strides) {
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis].strides.push_back(strides[axis]);
  arrays.push_back(std::move(array));
  return static_cast<int>(arrays.size()) - 1;
}

void Nest::SortAxes(Role role, int array) {
  std::ranges::stable_sort(axes, {}, [&](const Axis& axis) {
    return std::pair(-static_cast<int>(axis.role),
                     axis.role == role ? -axis.strides[array].Magnitude() : 0);
  });
}

void Nest::MergeAxes() {
  std::vector<Axis> merged;
  for (Axis& axis : axes) {
    const auto follows = [&](Size outer, Size inner) { return Same(outer, inner * axis.extent); };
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

Size Nest::CountOf(Role role) const {
  Size count = 1;
  for (const Axis& axis : axes) {
    if (axis.role == role) count *= axis.extent;
  }
  return count;
}

double Nest::LikelyCountOf(Role role) const {
  double count = 1;
  for (const Axis& axis : axes)
    count *= axis.role == role ? static_cast<double>(axis.extent.Likely()) : 1;
  return count;
}

bool Nest::IsFixed() const {
  const auto is_fixed = [](const Axis& axis) {
    return axis.extent.IsFixed() && axis.strides.IsFixed();
  };
  return std::ranges::all_of(axes, is_fixed) && std::ranges::all_of(arrays, [](const Array& array) {
           return array.indexed_shape.IsFixed() && array.indexed_strides.IsFixed();
         });
}

Nest NestOfProduct(const Axes& axes, DType dtype, const PerSide<DType>& stored) {
  Nest nest{.arrays = {{stored[kSideA]}, {stored[kSideB]}, {stored[kSideC]}},
            .formulas = {{.kind = Nest::Formula::Kind::kProduct, .dtype = dtype, .stored_in = 2}}};
  nest.axes.reserve(axes.size());
  for (const Axis& axis : axes) {
    nest.axes.push_back({axis.extent,
                         axis.summed() ? Role::kDepth : Role::kBatch,
                         {axis.stride[kSideA], axis.stride[kSideB], axis.stride[kSideC]}});
  }
  return nest;
}

Nest NestOfCopy(const Axes& axes, DType from, DType to) {
  Nest nest{.arrays = {{from}, {to}}, .formulas = {{.dtype = from, .array = 0, .stored_in = 1}}};
  for (const Axis& axis : axes)
    nest.axes.push_back({axis.extent, Role::kBatch, {axis.stride[kSideA], axis.stride[kSideC]}});
  return nest;
}

}  // namespace einloom
