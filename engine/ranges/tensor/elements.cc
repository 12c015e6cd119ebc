#include "engine/ranges/tensor/elements.h"

#include <cmath>
#include <cstring>

#include "engine/core/element.h"
#include "engine/ranges/tensor/grid.h"

namespace einloom::ranges {
namespace {

// The axes of several distinct elements, from the longest stride to the shortest.
std::vector<int> MemoryOrder(const Tensor& tensor) {
  std::vector<int> order = FirstLabels(tensor.shape.size());
  std::erase_if(order,
                [&](int axis) { return tensor.shape[axis] == 1 || tensor.strides[axis] == 0; });
  std::ranges::sort(order, {}, [&](int axis) { return -std::abs(tensor.strides[axis]); });
  return order;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each axis.
bool SlicesDiffer(const Tensor& tensor, std::span<const int> axes, int64_t a, int64_t b) {
  if (axes.empty()) {
    const int64_t size = ElementSize(tensor.dtype);
    const auto* bytes = static_cast<const std::byte*>(tensor.data);
    return std::memcmp(bytes + a * size, bytes + b * size, size) != 0;
  }
  for (int64_t i = 0; i < tensor.shape[axes[0]]; ++i) {
    const int64_t step = i * tensor.strides[axes[0]];
    if (SlicesDiffer(tensor, axes.subspan(1), a + step, b + step)) return true;
  }
  return false;
}

class Summariser {
 public:
  Summariser(const Tensor& tensor, AbstractTensor& result)
      : tensor_(tensor), result_(result), steps_(RowMajorStrides(CountsOf(result.splits))) {}

  void Run() {
    constexpr int64_t kChunk = 1024;
    const std::vector<int> order = MemoryOrder(tensor_);
    offsets_ = {0};
    if (!order.empty()) {
      offsets_ = OffsetTable({std::min(kChunk, tensor_.shape[order.back()])},
                             {tensor_.strides[order.back()]});
    }
    numbers_.resize(offsets_.size());
    Walk(order, 0, result_.blocks.data());
  }

 private:
  static void Add(double x, Interval& block) {
    if (std::isfinite(x)) {
      block.lo = std::min(block.lo, x);
      block.hi = std::max(block.hi, x);
    } else {
      block = Join(block, Point(x));
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): once for each axis.
  void Walk(std::span<const int> axes, int64_t offset, Interval* blocks) {
    if (axes.empty()) {
      ReadElements(tensor_, offset, offsets_, numbers_.data());
      return Add(numbers_[0], *blocks);
    }
    const int axis = axes[0];
    if (axes.size() == 1) return AddRow(axis, offset, blocks);
    const Starts& starts = result_.splits[axis];
    for (int64_t block = 0; block < std::ssize(starts); ++block) {
      for (int64_t i = starts[block]; i < EndOf(starts, block, tensor_.shape[axis]); ++i)
        Walk(axes.subspan(1), offset + i * tensor_.strides[axis], blocks + block * steps_[axis]);
    }
  }

  void AddRow(int axis, int64_t offset, Interval* blocks) {
    const Starts& starts = result_.splits[axis];
    const int64_t size = tensor_.shape[axis];
    const int64_t step = steps_[axis];
    int64_t block = 0;
    int64_t end = EndOf(starts, 0, size);
    for (int64_t first = 0; first < size; first += std::ssize(offsets_)) {
      const int64_t count = std::min(std::ssize(offsets_), size - first);
      ReadElements(tensor_, offset + first * tensor_.strides[axis],
                   std::span(offsets_).first(count), numbers_.data());
      for (int64_t i = 0; i < count; ++i) {
        if (first + i == end) end = EndOf(starts, ++block, size);
        Add(numbers_[i], blocks[block * step]);
      }
    }
  }

  const Tensor& tensor_;
  AbstractTensor& result_;
  Strides steps_;
  std::vector<int64_t> offsets_;  // Of a chunk of a row.
  std::vector<double> numbers_;
};

void RoundIntegersOutward(Interval& block, DType dtype) {
  constexpr double kExact = 0x1p53;
  const Format& format = FormatOf(dtype);
  if (std::abs(block.lo) >= kExact)
    block.lo = std::max(std::nextafter(block.lo, -kInfinity), format.least);
  if (std::abs(block.hi) >= kExact)
    block.hi = std::min(std::nextafter(block.hi, kInfinity), format.most);
}

}  // namespace

void ReadElements(const Tensor& tensor, int64_t base, std::span<const int64_t> offsets,
                  double* to) {
  VisitDType(tensor.dtype, [&]<typename T>(T) {
    const T* from = static_cast<const T*>(tensor.data) + base;
    for (size_t i = 0; i < offsets.size(); ++i) to[i] = ConvertElement<double>(from[offsets[i]]);
  });
}

Shape DistinctShape(const Tensor& tensor) {
  Shape shape = tensor.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor.strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

Splits FindChanges(const Tensor& tensor, int64_t max_blocks) {
  Splits splits(tensor.shape.size(), {0});
  const std::vector<int> order = MemoryOrder(tensor);
  for (const int axis : order) {
    std::vector<int> others = order;
    std::erase(others, axis);
    const int64_t stride = tensor.strides[axis];
    Starts& starts = splits[axis];
    for (int64_t i = 1; i < tensor.shape[axis] && std::ssize(starts) <= max_blocks; ++i) {
      if (SlicesDiffer(tensor, others, (i - 1) * stride, i * stride)) starts.push_back(i);
    }
    if (std::ssize(starts) > max_blocks) starts = EvenStarts(tensor.shape[axis], max_blocks);
  }
  return splits;
}

AbstractTensor Summarise(const Tensor& tensor, Splits splits) {
  if (IsComplex(tensor.dtype)) return Uniform(tensor.dtype, tensor.shape, Anything(tensor.dtype));
  AbstractTensor result = {tensor.dtype, tensor.shape, std::move(splits)};
  result.blocks.resize(static_cast<size_t>(CountBlocks(result.splits)));
  Summariser(tensor, result).Run();
  if (KindOf(tensor.dtype) == DTypeKind::kInteger) {
    for (Interval& block : result.blocks) RoundIntegersOutward(block, tensor.dtype);
  }
  return result;
}

}  // namespace einloom::ranges
