#include "client/cpp/write_back.h"

#include <cstring>
#include <span>
#include <vector>

#include "base/error.h"

namespace einloom {
namespace {

struct Axis {
  int64_t stride;
  int64_t extent;
};

// Copies blocks of `block_bytes` from `source`, in order, to the places that `axes` step through.
void Scatter(std::span<const Axis> axes, int64_t block_bytes, const std::byte*& source,
             std::byte* target) {
  if (axes.empty()) {
    std::memcpy(target, source, block_bytes);
    source += block_bytes;
    return;
  }
  for (int64_t i = 0; i < axes.front().extent; ++i) {
    Scatter(axes.subspan(1), block_bytes, source, target + i * axes.front().stride);
  }
}

// With strides in bytes, and without the axes of size 1, whose strides mean nothing.
std::vector<Axis> AxesOf(const Tensor& tensor) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] == 1) continue;
    axes.push_back({tensor.strides[i] * ElementSize(tensor.dtype), tensor.shape[i]});
  }
  return axes;
}

}  // namespace

void WriteBack(const Tensor& result, const Tensor& out) {
  if (result.dtype != out.dtype || result.shape != out.shape) {
    throw Error(ErrorCode::kInternal, "the daemon's result has another type or shape than out");
  }
  if (ElementCount(out.shape) == 0) return;
  std::vector<Axis> axes = AxesOf(out);
  int64_t block_bytes = ElementSize(out.dtype);
  for (; !axes.empty() && axes.back().stride == block_bytes; axes.pop_back()) {
    block_bytes *= axes.back().extent;
  }
  const auto* source = static_cast<const std::byte*>(result.data);
  Scatter(axes, block_bytes, source, static_cast<std::byte*>(out.data));
}

}  // namespace einloom
