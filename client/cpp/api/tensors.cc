#include "client/cpp/api/tensors.h"

#include <fmt/ranges.h>

#include <cmath>
#include <utility>

#include "base/refuse.h"

namespace einloom {
namespace {

// Past any address space, and small enough that no sum of offsets overflows.
constexpr double kMostSpannedBytes = 0x1p60;

}  // namespace

void CheckDType(DType dtype) {
  if (dtype > kAllDTypes.back()) Refuse("{} is not a value of DType", static_cast<int>(dtype));
}

TensorView::TensorView(DType dtype, const void* data, Shape shape, Strides strides)
    : dtype_(dtype), data_(data), shape_(std::move(shape)), strides_(std::move(strides)) {
  CheckDType(dtype);
  const bool is_empty = ByteSize(dtype, shape_) == 0;
  if (strides_.empty()) strides_ = RowMajorStrides(shape_);
  if (strides_.size() != shape_.size()) {
    Refuse("a view of shape {} has the strides {}; give one for each axis, or none",
           FormatShape(shape_), strides_);
  }
  if (is_empty) return;
  if (data == nullptr) Refuse("a view of shape {} has a null pointer", FormatShape(shape_));
  double spanned = 0;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    spanned += std::abs(static_cast<double>(strides_[axis])) * static_cast<double>(shape_[axis]);
  }
  if (spanned * static_cast<double>(ElementSize(dtype)) > kMostSpannedBytes) {
    Refuse("a view of shape {} with the strides {} reaches past any memory", FormatShape(shape_),
           strides_);
  }
}

void TensorView::CheckWithin(size_t elements) const {
  if (ElementCount(shape_) == 0) return;
  int64_t last = 0;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (strides_[axis] < 0 && shape_[axis] > 1) {
      Refuse(
          "the strides {} reach before the start of the container; give a pointer to the element "
          "at index 0 instead",
          strides_);
    }
    last += strides_[axis] * (shape_[axis] - 1);
  }
  if (std::cmp_greater_equal(last, elements)) {
    Refuse("a view of shape {} with the strides {} needs {} elements, but its container has {}",
           FormatShape(shape_), strides_, last + 1, elements);
  }
}

OwnedTensor::OwnedTensor(DType dtype, const void* data, Shape shape,
                         std::shared_ptr<const void> owner)
    : TensorView(dtype, data, std::move(shape)) {
  owner_ = std::move(owner);
}

size_t OwnedTensor::CountAs(DType wanted) const {
  if (wanted != dtype_) {
    Refuse("the elements are {}, and can't be read as {}", DTypeName(dtype_), DTypeName(wanted));
  }
  return ElementCount(shape_);
}

Tensor TensorOf(const TensorView& view) {
  return {view.dtype(), view.shape(), view.strides(), const_cast<void*>(view.data())};
}

OwnedTensor OwnResult(Tensor result) {
  if (!result.owner) result = CopyTensor(result, nullptr);
  return {result.dtype, result.data, std::move(result.shape), std::move(result.owner)};
}

}  // namespace einloom
