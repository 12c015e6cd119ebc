#include "engine/core/tensor.h"

#include <cstring>
#include <utility>

#include "base/call_scope.h"
#include "engine/core/memory_budget.h"
#include "engine/core/memory_pool.h"

namespace einloom {
namespace {

struct Storage {
  Reservation reservation;
  PooledBuffer buffer;
};

}  // namespace

Tensor AllocateTensor(DType dtype, Shape shape, MemoryBudget* budget) {
  const int64_t bytes = ByteSize(dtype, shape);
  auto storage = std::make_shared<Storage>();
  if (budget != nullptr) storage->reservation = budget->Reserve(bytes, "a tensor");
  storage->buffer = PooledBuffer(bytes);
  Strides strides = RowMajorStrides(shape);
  void* data = storage->buffer.data();
  return {dtype, std::move(shape), std::move(strides), data, std::move(storage)};
}

Tensor BorrowTensor(DType dtype, Shape shape, void* data) {
  ByteSize(dtype, shape);
  Strides strides = RowMajorStrides(shape);
  return {dtype, std::move(shape), std::move(strides), data, nullptr};
}

bool IsRowMajor(const Tensor& tensor) {
  if (ElementCount(tensor.shape) == 0) return true;
  int64_t expected = 1;
  for (size_t axis = tensor.shape.size(); axis-- > 0;) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected) return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

void CopyElements(const Tensor& from, const Tensor& to) {
  if (ElementCount(from.shape) == 0) return;
  const int64_t size = ElementSize(from.dtype);
  // The last axes make one run, as far as they are dense in both.
  size_t outer = from.shape.size();
  int64_t run = 1;
  while (outer > 0 && (from.shape[outer - 1] == 1 ||
                       (from.strides[outer - 1] == run && to.strides[outer - 1] == run)))
    run *= from.shape[--outer];

  Shape index(outer);
  const auto* source = static_cast<const std::byte*>(from.data);
  auto* target = static_cast<std::byte*>(to.data);
  for (int64_t left = ElementCount(from.shape) / run, work = 0; left-- > 0;) {
    std::memcpy(target, source, run * size);
    if ((work += run) >= kWorkOfPoll) Poll(std::exchange(work, 0));
    for (size_t axis = outer; axis-- > 0;) {
      const int64_t steps = index[axis] + 1 < from.shape[axis] ? 1 : -index[axis];
      index[axis] += steps;
      source += steps * from.strides[axis] * size;
      target += steps * to.strides[axis] * size;
      if (steps > 0) break;
    }
  }
}

Tensor CopyTensor(const Tensor& tensor, MemoryBudget* budget) {
  Tensor copy = AllocateTensor(tensor.dtype, tensor.shape, budget);
  CopyElements(tensor, copy);
  return copy;
}

Tensor ToRowMajor(const Tensor& tensor, MemoryBudget* budget) {
  return IsRowMajor(tensor) ? tensor : CopyTensor(tensor, budget);
}

ByteRange ReachOf(const Tensor& tensor) {
  const int64_t size = ElementSize(tensor.dtype);
  ByteRange reach{0, size};
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] == 0) return {};
    const int64_t far = (tensor.shape[axis] - 1) * tensor.strides[axis] * size;
    (far < 0 ? reach.begin : reach.end) += far;
  }
  return reach;
}

bool MayOverlap(const Tensor& first, const Tensor& second) {
  const ByteRange a = ReachOf(first);
  const ByteRange b = ReachOf(second);
  const intptr_t apart =
      reinterpret_cast<intptr_t>(second.data) - reinterpret_cast<intptr_t>(first.data);
  return a.end > 0 && b.end > 0 && a.begin < apart + b.end && apart + b.begin < a.end;
}

}  // namespace einloom
