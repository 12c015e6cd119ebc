#include "engine/kernels/exponentials.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/exponentials.cc"
#include <hwy/foreach_target.h>

// Highway has its includes for each target come after that one.
#include <hwy/contrib/math/math-inl.h>

#include "engine/kernels/simd-inl.h"

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {
namespace {

using Doubles = Vec<double>;
constexpr Tag<double> kTag;
constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(kTag));

HWY_INLINE Doubles At(const double* run, int64_t i) { return hn::LoadU(kTag, run + i); }

// For one that is not over about 0. Highway's own would turn NaN into 0.
HWY_INLINE Doubles ExpOf(Doubles x) {
  return hn::IfThenElse(hn::Eq(x, x), hn::Exp(kTag, hn::Min(x, hn::Set(kTag, 700))), x);
}

void Raise(int64_t count, const double* a, const double* b, double* top) {
  for (int64_t i = 0; i < count; i += kStep)
    hn::StoreU(hn::Max(hn::Add(At(a, i), At(b, i)), At(top, i)), kTag, top + i);
}

void AddExponentials(int64_t count, const double* a, const double* b, const double* top,
                     double* sum) {
  for (int64_t i = 0; i < count; i += kStep) {
    const Doubles term = hn::Add(At(a, i), At(b, i));
    const Doubles below = hn::IfThenZeroElse(hn::Eq(term, At(top, i)), hn::Sub(term, At(top, i)));
    hn::StoreU(hn::Add(At(sum, i), ExpOf(below)), kTag, sum + i);
  }
}

void Finish(int64_t count, const double* sum, double* top) {
  for (int64_t i = 0; i < count; i += kStep) {
    const Doubles x = At(sum, i);
    hn::StoreU(hn::Add(At(top, i), hn::IfThenElse(hn::Eq(x, x), hn::Log(kTag, x), x)), kTag,
               top + i);
  }
}

void Share(int64_t count, const double* a, const double* b, const double* whole,
           const double* weight, double* sum) {
  const Doubles none = hn::Set(kTag, -std::numeric_limits<double>::infinity());
  for (int64_t i = 0; i < count; i += kStep) {
    const Doubles share = ExpOf(hn::Sub(hn::Add(At(a, i), At(b, i)), At(whole, i)));
    const Doubles part =
        hn::IfThenZeroElse(hn::Eq(At(whole, i), none), hn::Mul(At(weight, i), share));
    hn::StoreU(hn::Add(At(sum, i), part), kTag, sum + i);
  }
}

}  // namespace

ExponentialKernels Exponentials() { return {Raise, AddExponentials, Finish, Share}; }

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#if HWY_ONCE
namespace einloom {

ExponentialKernels FindExponentialKernels(Isa isa) {
  if (isa != Isa::kScalar) return EINLOOM_FOR_ISA(isa, Exponentials)();
  using Run = const double*;
  return {[](int64_t count, Run a, Run b, double* top) {
            for (int64_t i = 0; i < count; ++i) top[i] = std::max(top[i], a[i] + b[i]);
          },
          [](int64_t count, Run a, Run b, Run top, double* sum) {
            for (int64_t i = 0; i < count; ++i)
              sum[i] += a[i] + b[i] == top[i] ? 1 : std::exp(a[i] + b[i] - top[i]);
          },
          [](int64_t count, Run sum, double* top) {
            for (int64_t i = 0; i < count; ++i) top[i] += std::log(sum[i]);
          },
          [](int64_t count, Run a, Run b, Run whole, Run weight, double* sum) {
            for (int64_t i = 0; i < count; ++i) {
              if (whole[i] != -std::numeric_limits<double>::infinity())
                sum[i] += weight[i] * std::exp(a[i] + b[i] - whole[i]);
            }
          }};
}

}  // namespace einloom
#endif
