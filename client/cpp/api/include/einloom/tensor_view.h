// How arrays go into einloom and come out. A view describes memory that the caller keeps alive
// until the call returns, and making one copies no element. Strides count elements, not bytes.
#ifndef CLIENT_CPP_API_INCLUDE_EINLOOM_TENSOR_VIEW_H_
#define CLIENT_CPP_API_INCLUDE_EINLOOM_TENSOR_VIEW_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/export.h"
#include "engine/core/dtype.h"
#include "engine/core/half.h"

namespace einloom {

// The element type that T stands for, if it stands for one.
template <typename T>
inline constexpr std::optional<DType> kElementType = []() -> std::optional<DType> {
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_same_v<T, Float16>) return DType::kFloat16;
  if (std::is_same_v<T, BFloat16>) return DType::kBFloat16;
  if (std::is_same_v<T, float>) return DType::kFloat32;
  if (std::is_same_v<T, double>) return DType::kFloat64;
  if (std::is_same_v<T, std::complex<float>>) return DType::kComplex64;
  if (std::is_same_v<T, std::complex<double>>) return DType::kComplex128;
  // A plain char is left out, since it is signed on x86-64 and unsigned on AArch64.
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, char>) {
    for (const DType dtype : kAllDTypes) {
      if (KindOf(dtype) == DTypeKind::kInteger && ElementSize(dtype) == int64_t{sizeof(T)} &&
          IsSignedInteger(dtype) == std::is_signed_v<T>) {
        return dtype;
      }
    }
  }
  return std::nullopt;
}();

template <typename T>
concept TensorElement = !std::is_const_v<T> && kElementType<T>.has_value();

// Such as std::vector<float>, std::array<double, 4> or std::span<int32_t>.
template <typename Range>
concept ElementRange = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                       TensorElement<std::ranges::range_value_t<Range>>;

// An array that einloom only reads. With no strides it is row-major. The constructors throw Error
// if the shape or the strides are impossible.
class EINLOOM_EXPORT TensorView {
 public:
  // `data` is the element at index (0, ..., 0). Strides may be zero or negative.
  TensorView(DType dtype, const void* data, std::vector<int64_t> shape,
             std::vector<int64_t> strides = {});

  // The pointer is taken by reference so that a C array doesn't decay, and is checked as a range.
  template <TensorElement T>
  TensorView(const T* const& data, std::vector<int64_t> shape, std::vector<int64_t> strides = {})
      : TensorView(*kElementType<T>, data, std::move(shape), std::move(strides)) {}

  // This form also checks that the view stays within `elements`.
  template <ElementRange Range>
  TensorView(const Range& elements, std::vector<int64_t> shape, std::vector<int64_t> strides = {})
      : TensorView(std::ranges::data(elements), std::move(shape), std::move(strides)) {
    CheckWithin(std::ranges::size(elements));
  }

  DType dtype() const { return dtype_; }
  const void* data() const { return data_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  const std::vector<int64_t>& strides() const { return strides_; }

 private:
  friend class OwnedTensor;

  void CheckWithin(size_t elements) const;

  DType dtype_;
  const void* data_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  // Here and not in OwnedTensor, so that a result stays alive when it is converted to a view.
  std::shared_ptr<const void> owner_;
};

// An array that einloom may write. It is made in the same three ways, from memory that isn't const.
class MutableTensorView : public TensorView {
 public:
  MutableTensorView(DType dtype, void* data, std::vector<int64_t> shape,
                    std::vector<int64_t> strides = {})
      : TensorView(dtype, data, std::move(shape), std::move(strides)) {}

  template <TensorElement T>
  MutableTensorView(T* const& data, std::vector<int64_t> shape, std::vector<int64_t> strides = {})
      : TensorView(data, std::move(shape), std::move(strides)) {}

  template <ElementRange Range>
    requires std::ranges::borrowed_range<Range> &&
             std::ranges::output_range<Range, std::ranges::range_value_t<Range>>
  MutableTensorView(Range&& elements, std::vector<int64_t> shape, std::vector<int64_t> strides = {})
      : TensorView(elements, std::move(shape), std::move(strides)) {}
};

// A row-major result. Its copies share its elements, which live until the last copy goes, even
// after the Client has gone.
class EINLOOM_EXPORT OwnedTensor : public TensorView {
 public:
  // `owner` keeps `data` alive.
  OwnedTensor(DType dtype, const void* data, std::vector<int64_t> shape,
              std::shared_ptr<const void> owner);

  // Throws Error (kInvalidArgument) unless T is the type of the elements.
  template <TensorElement T>
  std::span<const T> elements() const& {
    return {static_cast<const T*>(data()), CountAs(*kElementType<T>)};
  }
  // The elements of a temporary would be freed before they were read. Give the result a name.
  template <TensorElement T>
  void elements() const&& = delete;

 private:
  size_t CountAs(DType wanted) const;
};

}  // namespace einloom

#endif  // CLIENT_CPP_API_INCLUDE_EINLOOM_TENSOR_VIEW_H_
