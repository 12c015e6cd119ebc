// Exp, Log, Tanh and Erf without branches or tables, so that they vectorise. Each is written once,
// over a number type F: with float or double it computes, and with the code generator's wires it
// emits the same operations, so both contexts give the same bits.
//
// The polynomials are weighted minimax fits, highest power first, on the ranges given with them.
#ifndef ENGINE_VALUE_ELEMENTARY_H_
#define ENGINE_VALUE_ELEMENTARY_H_

#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <numbers>
#include <utility>

namespace einloom::value::elementary {

template <typename Real>
struct Constants;

template <>
struct Constants<float> {
  using Bits = uint32_t;
  static constexpr float kLn2High = 0x1.62e4p-1F;
  static constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  static constexpr float kExpLeast = -104;
  static constexpr float kExpMost = 89;
  static constexpr float kErfIsOne = 4;
  // (exp(r) - 1 - r) / r², for |r| <= ln(2) / 2.
  static constexpr std::array kExp = {0.0013814379F, 0.008368801F, 0.041668396F, 0.1666652F,
                                      0.49999994F};
  // (2 atanh(s) / s - 2) / s² in s², for |s| <= 0.1717.
  static constexpr std::array kLog = {0.29874682F, 0.3997744F, 0.66666776F};
  // (tanh(x) / x - 1) / x² in x², for |x| <= 0.625.
  static constexpr std::array kTanh = {-0.005714579F, 0.020648457F, -0.05374287F, 0.13331483F,
                                       -0.33333284F};
  // erf(x) / x - 1 in x², for |x| <= 1.
  static constexpr std::array kErf = {7.8890385e-05F, -0.0008020817F, 0.0051895324F, -0.026854442F,
                                      0.112836F,      -0.37612626F,   0.12837917F};
  // log(erfc(x)) in x - 1, for 1 <= x <= kErfIsOne.
  static constexpr std::array kErfTail = {0.00018228922F, -0.0018150964F, 0.009877753F,
                                          -0.041493982F,  -0.84311974F,   -2.6389668F,
                                          -1.8496056F};
};

template <>
struct Constants<double> {
  using Bits = uint64_t;
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  static constexpr double kExpLeast = -746;
  static constexpr double kExpMost = 710;
  static constexpr double kErfIsOne = 6;
  static constexpr std::array kExp = {
      2.500011483899905e-08,  2.7630425349396317e-07, 2.755758710127681e-06, 2.480149263626446e-05,
      0.00019841269504751105, 0.001388888894403997,   0.00833333333349578,   0.04166666666652876,
      0.1666666666666641,     0.5000000000000011};
  static constexpr std::array kLog = {0.14799303850691392, 0.15313732788292914, 0.18183576033323026,
                                      0.22222198362318907, 0.28571428744294375, 0.3999999999940681,
                                      0.6666666666666735};
  static constexpr std::array kTanh = {
      -1.609408183751974e-05, 7.719168172013545e-05, -0.0002286090688257482, 0.0005863405213400081,
      -0.0014549668167764753, 0.0035919908558198297, -0.00886322123025969,   0.02186948759513282,
      -0.053968253932181846,  0.13333333333264263,   -0.3333333333333287};
  static constexpr std::array kErf = {
      -7.801155675589029e-10, 1.3722956847442573e-08,  -1.6209170995090327e-07,
      1.6447516972481058e-06, -1.4924744600305055e-05, 0.0001205529531686396,
      -0.0008548325989561954, 0.005223977607420333,    -0.026866170643275792,
      0.11283791670945251,    -0.3761263890318355,     0.12837916709551256};
  static constexpr std::array kErfTail = {
      -4.864991820173572e-12,  1.1932465485678276e-10,  -1.3190857199355498e-09,
      8.518645117127823e-09,   -3.339067380008515e-08,  5.800977062262384e-08,
      2.048159686158042e-07,   -2.1319463427213214e-06, 9.671384744085667e-06,
      -2.7198979544295963e-05, 2.6296331355256e-05,     0.00023731643275761802,
      -0.001977901215190651,   0.010033825179004039,    -0.04156109802506643,
      -0.8431072563594135,     -2.6389675142347757,     -1.8496055099332482};
};

// What F offers beside its operators, here for float and double.
template <std::floating_point F>
F Like(F /*model*/, F number) {
  return number;
}
template <std::floating_point F>
F MulAdd(F a, F b, F c) {
  return std::fma(a, b, c);
}
template <std::floating_point F>
F Choose(bool condition, F a, F b) {
  return condition ? a : b;
}
template <std::floating_point F>
F Magnitude(F x) {
  return std::abs(x);
}
template <std::floating_point F>
F WithSign(F x, F sign) {
  return std::copysign(x, sign);
}
template <std::floating_point F>
constexpr auto BitsOf(F x) {
  return std::bit_cast<typename Constants<F>::Bits>(x);
}
inline float FloatOf(uint32_t bits) { return std::bit_cast<float>(bits); }
inline double FloatOf(uint64_t bits) { return std::bit_cast<double>(bits); }

template <typename Real, typename F>
class Functions {
 public:
  static F Exp(F x) {
    x = Choose(x < C::kExpLeast, Like(x, C::kExpLeast), x);
    x = Choose(x > C::kExpMost, Like(x, C::kExpMost), x);
    const auto [near_one, shifted] = Reduced(x);
    // Two factors, since 2^n itself may be subnormal or overflow when the result doesn't.
    const auto exponents = BitsOf(shifted) - (BitsOf(kRounder) - 2 * kBias);
    const auto first = exponents >> 1;
    return near_one * FloatOf(first << kFraction) * FloatOf((exponents - first) << kFraction);
  }

  static F Log(F x) {
    constexpr Bits kRootOfHalf = BitsOf(std::numbers::sqrt2_v<Real> / 2);
    const auto subnormal = x < Limits::min();
    // x = 2^e (1 + f), with 1 + f between the roots of 1/2 and of 2.
    const auto bits = BitsOf(Choose(subnormal, x * kUnit, x)) + (BitsOf(Real{1}) - kRootOfHalf);
    const F e = FloatOf((bits >> kFraction) + BitsOf(kUnit)) -
                Choose(subnormal, Like(x, kUnit + kBias + kFraction), Like(x, kUnit + kBias));
    const F f = FloatOf((bits & ((Bits{1} << kFraction) - 1)) + kRootOfHalf) - Real{1};
    const F s = f / (f + Real{2});
    const F half_square = f * f * Real{0.5};
    const F rest =
        MulAdd(s, MulAdd(s * s, Polynomial(C::kLog, s * s), half_square), e * C::kLn2Low);
    F result = MulAdd(e, Like(x, C::kLn2High), f - (half_square - rest));
    result = Choose(x < Limits::infinity(), result, x);
    result = Choose(x == Real{0}, Like(x, -Limits::infinity()), result);
    return Choose(x < Real{0}, Like(x, Limits::quiet_NaN()), result);
  }

  static F Tanh(F x) {
    const F a = Magnitude(x);
    const F near = MulAdd(a * a * a, Polynomial(C::kTanh, a * a), a);
    const F held = Choose(a > kTanhIsOne, Like(x, kTanhIsOne), a);
    const F far = Like(x, Real{1}) - Like(x, Real{2}) / (ModestExp(held + held) + Real{1});
    return WithSign(Choose(a < Real{0.625}, near, far), x);
  }

  static F Erf(F x) {
    const F a = Choose(Magnitude(x) > C::kErfIsOne, Like(x, C::kErfIsOne), Magnitude(x));
    const F near = MulAdd(a, Polynomial(C::kErf, a * a), a);
    const F far = Like(x, Real{1}) - ModestExp(Polynomial(C::kErfTail, a - Real{1}));
    return WithSign(Choose(a < Real{1}, near, far), x);
  }

 private:
  using C = Constants<Real>;
  using Bits = typename C::Bits;
  using Limits = std::numeric_limits<Real>;
  static constexpr Bits kFraction = Limits::digits - 1;
  static constexpr Bits kBias = Limits::max_exponent - 1;
  static constexpr Real kUnit = Bits{1} << kFraction;  // From here on, floats are integers.
  // Adding this rounds to an integer, and leaves it in the low bits.
  static constexpr Real kRounder = Real{1.5} * kUnit;
  static constexpr Real kTanhIsOne = 20;

  // exp(x) / 2^n, and n + kRounder.
  static std::pair<F, F> Reduced(F x) {
    const F shifted = MulAdd(x, Like(x, std::numbers::log2e_v<Real>), Like(x, kRounder));
    const F n = shifted - kRounder;
    const F r = MulAdd(n, Like(x, -C::kLn2Low), MulAdd(n, Like(x, -C::kLn2High), x));
    return {MulAdd(r * r, Polynomial(C::kExp, r), r) + Real{1}, shifted};
  }

  // For results that are far from the type's limits.
  static F ModestExp(F x) {
    const auto [near_one, shifted] = Reduced(x);
    return near_one * FloatOf((BitsOf(shifted) - (BitsOf(kRounder) - kBias)) << kFraction);
  }

  template <size_t kSize>
  static F Polynomial(const std::array<Real, kSize>& coefficients, F x) {
    F sum = Like(x, coefficients[0]);
    for (size_t i = 1; i < kSize; ++i) sum = MulAdd(sum, x, Like(x, coefficients[i]));
    return sum;
  }
};

}  // namespace einloom::value::elementary

#endif  // ENGINE_VALUE_ELEMENTARY_H_
