#include "engine/value/memory_layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/refuse.h"

namespace einloom::value {

MemoryLayout::MemoryLayout(Shape shape) : shape_(std::move(shape)) {
  ByteSize(DType::kComplex128, shape_);
  strides_ = RowMajorStrides(shape_);
}

MemoryLayout MemoryLayout::Ordered(Shape shape, const std::vector<int>& order) {
  MemoryLayout layout(std::move(shape));
  std::vector<int> axes(layout.Rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) {
    Refuse("the order [{}] must name each of the {} axes once", fmt::join(order, ", "),
           axes.size());
  }
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    layout.strides_[order[i]] = stride;
    stride *= std::max<int64_t>(layout.shape_[order[i]], 1);
  }
  return layout;
}

MemoryLayout MemoryLayout::Strided(Shape shape, Strides strides) {
  MemoryLayout layout(std::move(shape));
  if (strides.size() != layout.shape_.size()) {
    Refuse("the shape {} needs {} strides, not {}", FormatShape(layout.shape_), layout.Rank(),
           strides.size());
  }
  double reach = 0;
  for (size_t i = 0; i < strides.size(); ++i) {
    reach += std::abs(static_cast<double>(strides[i])) *
             static_cast<double>(std::max<int64_t>(layout.shape_[i], 1));
  }
  if (reach > 0x1p58) Refuse("the strides [{}] reach too far", fmt::join(strides, ", "));
  layout.strides_ = std::move(strides);
  return layout;
}

bool MemoryLayout::IsRowMajor() const { return *this == MemoryLayout(shape_); }

int64_t MemoryLayout::LowestOffset() const {
  if (Size() == 0) return 0;
  int64_t offset = 0;
  for (int i = 0; i < Rank(); ++i) offset += std::min<int64_t>(strides_[i], 0) * (shape_[i] - 1);
  return offset;
}

int64_t MemoryLayout::Span() const {
  if (Size() == 0) return 0;
  int64_t span = 1;
  for (int i = 0; i < Rank(); ++i) span += std::abs(strides_[i]) * (shape_[i] - 1);
  return span;
}

bool MemoryLayout::operator==(const MemoryLayout& other) const {
  if (shape_ != other.shape_) return false;
  for (int i = 0; i < Rank(); ++i) {
    if (shape_[i] > 1 && strides_[i] != other.strides_[i]) return Size() == 0;
  }
  return true;
}

}  // namespace einloom::value
