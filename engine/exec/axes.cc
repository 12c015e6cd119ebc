#include "engine/exec/axes.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace einloom {
namespace {

bool IsRagged(const Axis& axis) { return axis.extent % axis.block != 0; }

bool Continues(const Axis& inner, const Axis& outer) {
  return std::ranges::all_of(
      kSides, [&](Side side) { return outer.stride[side] == inner.stride[side] * inner.extent; });
}

// The axis that carries on a contiguous run of `length` elements, or null.
template <typename T>
T* NextInRun(std::span<T> axes, Side side, int64_t length) {
  for (T& axis : axes) {
    if (axis.stride[side] == length && axis.extent > 1) return &axis;
  }
  return nullptr;
}

}  // namespace

Axes Simplify(Axes axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
  for (Axis& inner : axes) {
    for (bool joined = inner.extent > 1; joined;) {
      joined = false;
      for (Axis& outer : axes) {
        int64_t extent = 0;
        if (&outer == &inner || outer.extent == 1 || !Continues(inner, outer) ||
            __builtin_mul_overflow(inner.extent, outer.extent, &extent)) {
          continue;
        }
        inner.extent = extent;
        outer.extent = 1;
        joined = true;
      }
    }
  }
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
  return axes;
}

double ElementsOf(std::span<const Axis> axes, Side side) {
  double count = 1;
  for (const Axis& axis : axes) {
    if (axis.stride[side] != 0) count *= static_cast<double>(axis.extent);
  }
  return count;
}

int64_t BlockElementsOf(std::span<const Axis> axes, Side side) {
  int64_t count = 1;
  for (const Axis& axis : axes) {
    if (axis.stride[side] != 0) count *= axis.block;
  }
  return count;
}

int64_t ContiguousRun(std::span<const Axis> axes, Side side) {
  int64_t length = 1;
  while (const Axis* axis = NextInRun(axes, side, length)) {
    length *= axis->block;
    if (axis->block < axis->extent) break;
  }
  return length;
}

void GrowBlock(Axis& axis, int64_t wanted, int64_t unit) {
  if (wanted <= axis.block) return;
  // A block up to a quarter over what is wanted is better than one more, short, block.
  const int64_t parts = CeilDiv(axis.extent - std::min(axis.extent - 1, wanted / 4), wanted);
  const int64_t even = CeilDiv(axis.extent, parts);
  const int64_t block = even * 2 > unit ? RoundUp(even, unit) : even;
  axis.block =
      std::clamp(axis.extent - block <= block / 4 ? axis.extent : block, axis.block, axis.extent);
}

void GrowContiguousRun(std::span<Axis> axes, Side side, int64_t wanted, int64_t unit) {
  for (int64_t length = 1; length < wanted;) {
    Axis* axis = NextInRun(axes, side, length);
    if (axis == nullptr) return;
    GrowBlock(*axis, CeilDiv(wanted, length), length == 1 ? unit : 1);
    if (axis->block < axis->extent) return;
    length *= axis->extent;
  }
}

std::vector<size_t> OrderOfLoops(std::span<const Axis> axes) {
  PerSide<Side> by_size = kSides;
  std::ranges::stable_sort(by_size, {}, [&](Side side) { return -ElementsOf(axes, side); });
  std::vector<size_t> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(std::abs(axes[i].stride[by_size[0]]), std::abs(axes[i].stride[by_size[1]]));
  });
  return order;
}

int VariantCount(std::span<const Axis> axes) { return 1 << std::ranges::count_if(axes, IsRagged); }

Axes AxesOfVariant(Axes axes, int variant) {
  for (Axis& axis : axes) {
    if (!IsRagged(axis)) continue;
    if (variant % 2 == 1) axis.block = axis.extent % axis.block;
    variant /= 2;
  }
  return axes;
}

void BlockLoop::Add(std::span<const Axis> axes, size_t index,
                    const PerSide<int64_t>& element_bytes) {
  const Axis& axis = axes[index];
  if (axis.blocks() == 1) return;
  Loop loop{axis.blocks(),
            {},
            IsRagged(axis) ? VariantCount(axes.first(index)) : 0,
            axis.mark * axis.block};
  for (const Side side : kSides) {
    loop.step[side] = axis.block * axis.stride[side] * element_bytes[side];
  }
  loops_.push_back(loop);
  count_ *= loop.count;
}

}  // namespace einloom
