// A strided view of elements in native byte order. Copying a Tensor shares its elements, as with
// a NumPy array. It keeps them alive if it has an owner, and borrows them otherwise.
#ifndef ENGINE_CORE_TENSOR_H_
#define ENGINE_CORE_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/export.h"
#include "engine/core/dtype.h"
#include "engine/core/shape.h"

namespace einloom {

class MemoryBudget;

struct Tensor {
  DType dtype = DType::kFloat32;
  Shape shape;
  Strides strides;
  void* data = nullptr;  // The element at index (0, ..., 0), aligned for its real type.
  std::shared_ptr<void> owner;
};

// A row-major tensor whose elements are not initialised. It is charged to `budget`, if there is
// one, for as long as it lives; a refusal (kResourceExhausted) comes before any allocation.
EINLOOM_EXPORT Tensor AllocateTensor(DType dtype, Shape shape, MemoryBudget* budget = nullptr);

// A row-major view of memory that the caller keeps alive.
EINLOOM_EXPORT Tensor BorrowTensor(DType dtype, Shape shape, void* data);

EINLOOM_EXPORT bool IsRowMajor(const Tensor& tensor);

// `tensor` itself if it is row-major, and otherwise a row-major copy.
EINLOOM_EXPORT Tensor ToRowMajor(const Tensor& tensor, MemoryBudget* budget = nullptr);

// They have the same type and shape and any strides, and don't overlap.
EINLOOM_EXPORT void CopyElements(const Tensor& from, const Tensor& to);

// A new row-major tensor with the same elements.
EINLOOM_EXPORT Tensor CopyTensor(const Tensor& tensor, MemoryBudget* budget);

// The bytes that a tensor spans, from its element at index 0. An empty one spans none.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};
ByteRange ReachOf(const Tensor& tensor);

// Whether the ranges of addresses that two tensors span intersect.
bool MayOverlap(const Tensor& first, const Tensor& second);

}  // namespace einloom

#endif  // ENGINE_CORE_TENSOR_H_
