#include "engine/kernels/tropical.h"

#include <cmath>

namespace einloom {
namespace {

template <typename T, Semiring kSemiring>
void TropicalProduct(int64_t count, InputRun a, InputRun b, OutputRun c, bool accumulate) {
  const auto* x = static_cast<const T*>(a.data);
  const auto* y = static_cast<const T*>(b.data);
  auto* z = static_cast<T*>(c.data);
  const int64_t results = c.stride == 0 ? 1 : count;
  for (int64_t i = 0; i < (accumulate ? 0 : results); ++i)
    z[i * c.stride] = static_cast<T>(ZeroOf(kSemiring));
  for (int64_t i = 0; i < count; ++i) {
    const T term = x[i * a.stride] + y[i * b.stride];
    T& best = z[i * c.stride];
    if ((kSemiring == Semiring::kMaxPlus ? term > best : term < best) || std::isnan(term))
      best = term;
  }
}

template <typename T>
ProductKernel TropicalProductOf(Semiring semiring) {
  return semiring == Semiring::kMaxPlus ? &TropicalProduct<T, Semiring::kMaxPlus>
                                        : &TropicalProduct<T, Semiring::kMinPlus>;
}

}  // namespace

ProductKernel FindTropicalKernel(DType dtype, Semiring semiring) {
  return dtype == DType::kFloat32 ? TropicalProductOf<float>(semiring)
                                  : TropicalProductOf<double>(semiring);
}

}  // namespace einloom
