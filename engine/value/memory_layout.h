// Where an array's elements lie: a shape and a stride for each axis, fixed when a kernel is
// written.
#ifndef ENGINE_VALUE_MEMORY_LAYOUT_H_
#define ENGINE_VALUE_MEMORY_LAYOUT_H_

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "engine/core/shape.h"

namespace einloom::value {

using einloom::Shape;
using einloom::Strides;

// The constructors throw Error for a negative extent, or a size that overflows.
class MemoryLayout {
 public:
  MemoryLayout() = default;  // Of a scalar.

  // Row-major.
  // NOLINTBEGIN(google-explicit-constructor)
  MemoryLayout(int64_t size) : MemoryLayout(Shape{size}) {}
  MemoryLayout(std::initializer_list<int64_t> shape) : MemoryLayout(Shape(shape)) {}
  MemoryLayout(Shape shape);
  // NOLINTEND(google-explicit-constructor)

  // Without gaps. `order` lists the axes from the outermost in: {1, 0} is column-major.
  static MemoryLayout Ordered(Shape shape, const std::vector<int>& order);

  // Strides count elements, and may be zero or negative.
  static MemoryLayout Strided(Shape shape, Strides strides);

  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  int Rank() const { return static_cast<int>(shape_.size()); }
  int64_t Size() const { return ElementCount(shape_); }
  bool IsRowMajor() const;

  // The offset of the lowest element from the one at index 0, and the elements from there to the
  // highest, gaps included.
  int64_t LowestOffset() const;
  int64_t Span() const;

  // Strides along which no step is ever taken don't count.
  bool operator==(const MemoryLayout& other) const;

 private:
  Shape shape_;
  Strides strides_;
};

}  // namespace einloom::value

#endif  // ENGINE_VALUE_MEMORY_LAYOUT_H_
