// Hands open sizes to a kernel that is being written. It takes them as one more array, which has
// each that it has asked for.
#ifndef ENGINE_STEPS_KERNEL_SIZES_H_
#define ENGINE_STEPS_KERNEL_SIZES_H_

#include <algorithm>
#include <cstdint>

#include "engine/core/size.h"
#include "engine/value/operators.h"
#include "engine/value/program.h"
#include "engine/value/value.h"

namespace einloom {

class KernelSizes {
 public:
  static value::Parameter Parameter() { return {"sizes", DType::kInt64, INT32_MAX}; }

  // An array of this layout. If that is open, the parameter has only its first element.
  static value::Parameter ParameterOf(const char* name, DType dtype, const Sizes& shape,
                                      const Sizes& strides) {
    if (!shape.IsFixed() || !strides.IsFixed()) return {name, dtype};
    return {name, dtype, value::MemoryLayout::Strided(shape, strides)};
  }

  KernelSizes() = default;  // For a kernel whose sizes are all fixed.
  explicit KernelSizes(value::Value array) : array_(std::move(array)) {}

  value::Scalar operator()(const Size& size) {
    if (size.IsFixed()) return size.example();
    const int64_t index =
        std::ranges::find_if(asked_, [&](Size other) { return Same(size, other); }) -
        asked_.begin();
    if (index == std::ssize(asked_)) asked_.push_back(size);
    return array_(index);
  }

  // Divides an int64 that is not negative, and returns the remainder. Unsigned division by a
  // constant is the cheaper, but LLVM would repeat one by an open size in each round of the
  // innermost loop.
  value::Scalar TakeDigit(value::Scalar& number, const Size& base) {
    const DType dtype = base.IsFixed() ? DType::kUint64 : DType::kInt64;
    const value::Scalar dividend = Cast(number, dtype);
    const value::Scalar divisor = Cast((*this)(base), dtype);
    number = value::Cast<int64_t>(dividend / divisor);
    return value::Cast<int64_t>(dividend % divisor);
  }

  // The whole of an array that was given as ParameterOf says.
  value::Value Open(const value::Value& array, const Sizes& shape, const Sizes& strides) {
    if (shape.IsFixed() && strides.IsFixed() && array.Rank() == std::ssize(shape)) return array;
    value::Index extents;
    value::Index steps;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      extents.push_back((*this)(shape[axis]));
      steps.push_back((*this)(strides[axis]));
    }
    return array.Open(extents, steps);
  }

  const Sizes& asked() const { return asked_; }

 private:
  value::Value array_;
  Sizes asked_;
};

}  // namespace einloom

#endif  // ENGINE_STEPS_KERNEL_SIZES_H_
