#include "engine/steps/transposed_copy.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/steps/point.h"
#include "engine/steps/shuffles.h"
#include "engine/value/simd.h"

namespace einloom {
namespace {

using value::Range;
using value::Scalar;

constexpr int kSide = 8;
constexpr int64_t kElementsInTask = 16384;

// Along which the array has its neighbours, if that is long enough for a block.
std::optional<int> DenseAxis(const Nest& nest, int array) {
  const auto found = std::ranges::find_if(nest.axes, [&](const Nest::Axis& axis) {
    return Same(axis.strides[array], 1) && axis.extent.Likely() >= kSide;
  });
  if (found == nest.axes.end()) return std::nullopt;
  return static_cast<int>(found - nest.axes.begin());
}

}  // namespace

bool WriteTransposedCopy(const Nest& nest, std::span<const value::Value> arrays,
                         KernelSizes& sizes) {
  if (nest.IsFixed() || nest.arrays.size() != 2 || nest.formulas.size() != 1 ||
      nest.formulas[0].array != 0 || !nest.formulas[0].operands.empty() ||
      nest.arrays[0].dtype != DType::kFloat32)
    return false;
  const std::optional<int> read = DenseAxis(nest, 0);
  const std::optional<int> written = DenseAxis(nest, 1);
  if (!read || !written || read == written) return false;
  std::vector<int> others = nest.AxesOf(Role::kBatch);
  std::erase_if(others, [&](int axis) { return axis == read || axis == written; });
  Size planes = 1;
  for (const int axis : others) planes *= nest.axes[axis].extent;

  const auto extent = [&](int axis) { return sizes(nest.axes[axis].extent); };
  // The last block steps back, and the rows of a short one repeat its last.
  const auto start = [&](int axis, const Scalar& block) {
    return Max(Min(block * kSide, extent(axis) - kSide), 0);
  };
  const auto at = [&](const Scalar& plane, int along, const Scalar& lane, int down,
                      const Scalar& row) {
    Point point(nest, arrays, sizes, along);
    point.width = kSide;
    if (!nest.axes[along].extent.IsFixed()) point.count.emplace(extent(along));
    point.MoveTo(others, plane);
    point.MoveTo(along, lane);
    point.MoveTo(down, Min(row, extent(down) - 1));
    return point;
  };
  const Size strips = CeilDiv(nest.axes[*read].extent, kSide);
  const auto copy_strip = [&](const Scalar& unit) {
    Scalar plane = unit;
    const Scalar left = start(*read, sizes.TakeDigit(plane, strips));
    const Range blocks(sizes(CeilDiv(nest.axes[*written].extent, kSide)));
    value::For(blocks.Unroll(1), [&](const Scalar& block) {
      const Scalar top = start(*written, block);
      std::vector<Scalar> rows;
      rows.reserve(kSide);
      for (int i = 0; i < kSide; ++i)
        rows.push_back(at(plane, *read, left, *written, top + i).Load(0));
      // From the last row up, so that of those that repeat, the true one stays.
      const std::vector<Scalar> columns = Transposed(std::move(rows));
      for (int i = kSide; i-- > 0;) at(plane, *written, top, *read, left + i).Store(1, columns[i]);
    });
  };
  const Scalar units = sizes(planes * strips);
  const Scalar tasks = Min(units, sizes(CeilDiv(nest.CountOf(Role::kBatch), kElementsInTask)));
  value::ParallelFor(tasks, [&](const Scalar& task) {
    value::For(Range(units * task / tasks, units * (task + 1) / tasks).Unroll(1), copy_strip);
  });
  return true;
}

}  // namespace einloom
