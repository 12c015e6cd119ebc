#include "engine/core/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"
#include "base/refuse.h"

namespace einloom {
namespace {

int64_t CheckedProduct(int64_t product, std::span<const int64_t> shape) {
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) Refuse("the shape {} has a negative size", FormatShape(shape));
    empty |= extent == 0;
    if (__builtin_mul_overflow(product, std::max<int64_t>(extent, 1), &product)) {
      throw Error(
          ErrorCode::kResourceExhausted,
          fmt::format("the size of a tensor of shape {} overflows 64 bits", FormatShape(shape)));
    }
  }
  return empty ? 0 : product;
}

}  // namespace

int64_t ElementCount(std::span<const int64_t> shape) { return CheckedProduct(1, shape); }

int64_t ByteSize(DType dtype, std::span<const int64_t> shape) {
  return CheckedProduct(ElementSize(dtype), shape);
}

Strides RowMajorStrides(std::span<const int64_t> shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

std::string FormatShape(std::span<const int64_t> shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

std::string FormatBytes(double bytes) {
  constexpr std::array<std::string_view, 7> kUnits = {"B",   "KiB", "MiB", "GiB",
                                                      "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.4g} {}", bytes, kUnits[unit]);
}

}  // namespace einloom
