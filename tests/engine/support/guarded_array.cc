#include "tests/engine/support/guarded_array.h"

#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/core/element.h"

namespace einloom::testing {
namespace {

struct Reach {
  int64_t before = 0;  // Elements before the origin.
  int64_t count = 1;
};

Reach ReachOf(const Shape& shape, const Strides& strides) {
  Reach reach;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0) return {0, 0};
    reach.count += (shape[i] - 1) * std::abs(strides[i]);
    reach.before += (shape[i] - 1) * std::max<int64_t>(0, -strides[i]);
  }
  return reach;
}

}  // namespace

int64_t Pick(std::mt19937_64& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
}

Tensor GuardedTensor(DType dtype, Shape shape, Strides strides, std::mt19937_64& random) {
  constexpr int64_t kPage = 4096;
  const Reach reach = ReachOf(shape, strides);
  const int64_t bytes = reach.count * ElementSize(dtype);
  const int64_t inner = RoundUp(bytes, kPage);
  void* mapped = mmap(nullptr, inner + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::byte* start = static_cast<std::byte*>(mapped) + kPage;
  mprotect(start, inner, PROT_READ | PROT_WRITE);
  if (Pick(random, 0, 1) == 1) start += inner - bytes;
  const int64_t low = KindOf(dtype) >= DTypeKind::kFloat || IsSignedInteger(dtype) ? -2 : 0;
  VisitDType(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < reach.count; ++i) {
      const auto real = static_cast<double>(Pick(random, low, 2));
      const auto imag = static_cast<double>(IsComplex(dtype) ? Pick(random, -2, 2) : 0);
      reinterpret_cast<T*>(start)[i] = ConvertElement<T>(Number(real, imag));
    }
  });
  return {dtype, std::move(shape), std::move(strides), start + reach.before * ElementSize(dtype),
          std::shared_ptr<void>(mapped, [inner](void* at) { munmap(at, inner + 2 * kPage); })};
}

Strides RandomStrides(const Shape& shape, bool is_input, std::mt19937_64& random) {
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (Pick(random, 0, 2) > 0) std::shuffle(order.begin(), order.end(), random);
  const bool odd = Pick(random, 0, 2) == 0;
  Strides strides(shape.size());
  int64_t stride = 1;
  for (const size_t axis : order) {
    const int64_t twist = odd ? Pick(random, 0, 7) : -1;
    if (twist == 0) stride += Pick(random, 1, 3);
    strides[axis] = twist == 1 ? -stride : stride;
    if (is_input && twist == 2) strides[axis] = 0;
    if (!is_input || twist != 3) stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

std::vector<Number> ElementsOf(const Tensor& tensor) {
  const Tensor dense = ToRowMajor(tensor);
  std::vector<Number> values(ElementCount(tensor.shape));
  VisitDType(tensor.dtype, [&]<typename T>(T) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = ConvertElement<Number>(static_cast<const T*>(dense.data)[i]);
    }
  });
  return values;
}

Tensor WholeSpanOf(const Tensor& tensor) {
  const Reach reach = ReachOf(tensor.shape, tensor.strides);
  void* start = static_cast<std::byte*>(tensor.data) - reach.before * ElementSize(tensor.dtype);
  return {tensor.dtype, {reach.count}, {1}, start, tensor.owner};
}

void AddProducts(const Shape& extents, const std::vector<StridedNumbers>& factors,
                 const Strides& sum_strides, int64_t sum_origin, std::vector<Number>& sums) {
  Shape index(extents.size());
  const auto at = [&](const Strides& strides, int64_t origin) {
    return std::inner_product(index.begin(), index.end(), strides.begin(), origin);
  };
  for (int64_t left = ElementCount(extents); left > 0; --left) {
    Number product = 1;
    for (const StridedNumbers& factor : factors) {
      product *= factor.values[at(factor.strides, factor.origin)];
    }
    sums[at(sum_strides, sum_origin)] += product;
    for (size_t axis = 0; axis < index.size() && ++index[axis] == extents[axis]; ++axis) {
      index[axis] = 0;
    }
  }
}

}  // namespace einloom::testing
