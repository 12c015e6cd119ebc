// Operators and mathematical functions. On Scalars and numbers they give a Scalar. If any operand
// is an array they give a new array, element by element, broadcasting as NumPy does.
//
// Types are promoted as in NumPy. Integers wrap, and their / and % truncate, as in C++. Each
// floating-point operation rounds by itself: only Fma fuses, and nothing is reordered. An operation
// on 16-bit floats, Fma too, is done in float32 and then rounded again.
#ifndef ENGINE_VALUE_OPERATORS_H_
#define ENGINE_VALUE_OPERATORS_H_

#include <functional>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>

#include "engine/value/scalar.h"
#include "engine/value/value.h"

namespace einloom::value {

template <typename T>
concept Expression = ScalarLike<T> || std::derived_from<T, Value>;

namespace internal {

Scalar Apply(Op op, std::initializer_list<Operand> operands);
Scalar Truth(const Operand& x);
Scalar CastTo(const Operand& x, DType dtype);
Scalar BitCastTo(const Operand& x, DType dtype);
Scalar Part(const Operand& z, bool imaginary);
Scalar Conjugate(const Operand& z);
Scalar Join(const Operand& real, const Operand& imaginary);
Scalar Floored(Op op, const Operand& a, const Operand& b);

using Input = std::variant<Operand, const Value*>;
Value MapElements(std::initializer_list<Input> inputs,
                  const std::function<Scalar(std::span<const Operand>)>& function);

template <typename T>
Input InputOf(const T& x) {
  if constexpr (ScalarLike<T>) {
    return Operand(x);
  } else {
    return static_cast<const Value*>(&x);
  }
}

template <typename F, typename... Args>
auto Lift(const F& function, const Args&... args) {
  if constexpr ((ScalarLike<Args> && ...)) {
    return function(Operand(args)...);
  } else {
    return MapElements({InputOf(args)...}, [&](std::span<const Operand> x) {
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return function(x[kIndex]...);
      }(std::index_sequence_for<Args...>());
    });
  }
}

template <typename... Args>
auto LiftOp(Op op, const Args&... args) {
  return Lift([op](const auto&... x) { return Apply(op, {x...}); }, args...);
}

// Keeps the operators away from pairs of plain complex or 16-bit numbers.
template <typename A, typename B>
concept Operands = Expression<A> && Expression<B> && !(Numeric<A> && Numeric<B>);

template <typename T>
concept Variable = Expression<std::remove_cvref_t<T>> && !Numeric<std::remove_cvref_t<T>>;

}  // namespace internal

#define EINLOOM_UNARY(name, op)                   \
  template <Expression A>                         \
  auto name(const A& a) {                         \
    return internal::LiftOp(internal::Op::op, a); \
  }
#define EINLOOM_BINARY(name, op)                     \
  template <Expression A, Expression B>              \
  auto name(const A& a, const B& b) {                \
    return internal::LiftOp(internal::Op::op, a, b); \
  }
#define EINLOOM_OPERATOR(symbol, op, first, second)           \
  template <typename A, typename B>                           \
    requires internal::Operands<A, B>                         \
  auto operator symbol(const A& a, const B& b) {              \
    return internal::LiftOp(internal::Op::op, first, second); \
  }
#define EINLOOM_ARITHMETIC(symbol, op)                  \
  EINLOOM_OPERATOR(symbol, op, a, b)                    \
  template <internal::Variable A, Expression B>         \
  void operator symbol##=(A&& a, const B& b) {          \
    if constexpr (ScalarLike<std::remove_cvref_t<A>>) { \
      const Scalar result = a symbol b;                 \
      std::forward<A>(a) = result;                      \
    } else {                                            \
      a.Assign(a symbol b);                             \
    }                                                   \
  }

EINLOOM_ARITHMETIC(+, kAdd)
EINLOOM_ARITHMETIC(-, kSub)
EINLOOM_ARITHMETIC(*, kMul)
EINLOOM_ARITHMETIC(/, kDiv)
EINLOOM_ARITHMETIC(%, kRem)
EINLOOM_ARITHMETIC(&, kAnd)
EINLOOM_ARITHMETIC(|, kOr)
EINLOOM_ARITHMETIC(^, kXor)
// A count that is negative, or not below the type's width, shifts every bit out.
EINLOOM_ARITHMETIC(<<, kShiftLeft)
EINLOOM_ARITHMETIC(>>, kShiftRight)
EINLOOM_OPERATOR(==, kEqual, a, b)
EINLOOM_OPERATOR(!=, kNotEqual, a, b)
EINLOOM_OPERATOR(<, kLess, a, b)
EINLOOM_OPERATOR(<=, kLessEqual, a, b)
EINLOOM_OPERATOR(>, kLess, b, a)
EINLOOM_OPERATOR(>=, kLessEqual, b, a)
// Both sides are evaluated. control_flow.h has the forms that stop early.
EINLOOM_OPERATOR(&&, kAnd, internal::Lift(internal::Truth, a), internal::Lift(internal::Truth, b))
EINLOOM_OPERATOR(||, kOr, internal::Lift(internal::Truth, a), internal::Lift(internal::Truth, b))

EINLOOM_UNARY(Abs, kAbs)
EINLOOM_UNARY(Floor, kFloor)
EINLOOM_UNARY(Ceil, kCeil)
EINLOOM_UNARY(Round, kRound)  // Ties go to even.
// These turn integers into float64.
EINLOOM_UNARY(Sqrt, kSqrt)
EINLOOM_UNARY(Exp, kExp)
EINLOOM_UNARY(Log, kLog)
EINLOOM_UNARY(Tanh, kTanh)
EINLOOM_UNARY(Erf, kErf)
EINLOOM_UNARY(Sin, kSin)
EINLOOM_UNARY(Cos, kCos)
EINLOOM_BINARY(Atan2, kAtan2)
EINLOOM_BINARY(Pow, kPow)  // Of two integers, an integer. A negative exponent is then an error.
// NaN if either is.
EINLOOM_BINARY(Min, kMin)
EINLOOM_BINARY(Max, kMax)

#undef EINLOOM_UNARY
#undef EINLOOM_BINARY
#undef EINLOOM_OPERATOR
#undef EINLOOM_ARITHMETIC

template <internal::Variable A>
auto operator-(const A& a) {
  return internal::LiftOp(internal::Op::kNeg, a);
}
template <internal::Variable A>
auto operator~(const A& a) {
  return internal::LiftOp(internal::Op::kNot, a);
}
template <internal::Variable A>
auto operator!(const A& a) {
  return ~internal::Lift(internal::Truth, a);
}

// a * b + c, rounded once.
template <Expression A, Expression B, Expression C>
auto Fma(const A& a, const B& b, const C& c) {
  return internal::LiftOp(internal::Op::kFma, a, b, c);
}

// condition ? a : b, with both evaluated.
template <Expression C, Expression A, Expression B>
auto Select(const C& condition, const A& a, const B& b) {
  return internal::LiftOp(internal::Op::kSelect, condition, a, b);
}

// Python's // and %, which round down.
template <Expression A, Expression B>
auto FloorDiv(const A& a, const B& b) {
  return internal::Lift(std::bind_front(internal::Floored, internal::Op::kDiv), a, b);
}
template <Expression A, Expression B>
auto Mod(const A& a, const B& b) {
  return internal::Lift(std::bind_front(internal::Floored, internal::Op::kRem), a, b);
}

// Integers wrap. A float is cut toward zero and saturates, and NaN gives 0. A complex number loses
// its imaginary part.
template <Expression A>
auto Cast(const A& a, DType dtype) {
  return internal::Lift([dtype](const Operand& x) { return internal::CastTo(x, dtype); }, a);
}
template <Numeric T, Expression A>
auto Cast(const A& a) {
  return Cast(a, DTypeOf<T>());
}

// The same bits as another integer or float type of the same size.
template <Expression A>
auto BitCast(const A& a, DType dtype) {
  return internal::Lift([dtype](const Operand& x) { return internal::BitCastTo(x, dtype); }, a);
}

template <Expression A>
auto Real(const A& z) {
  return internal::Lift([](const Operand& x) { return internal::Part(x, false); }, z);
}
template <Expression A>
auto Imag(const A& z) {
  return internal::Lift([](const Operand& x) { return internal::Part(x, true); }, z);
}
template <Expression A>
auto Conj(const A& z) {
  return internal::Lift(internal::Conjugate, z);
}
template <Expression A, Expression B>
auto Complex(const A& real, const B& imaginary) {
  return internal::Lift(internal::Join, real, imaginary);
}

// Applies a function of Scalars to arrays, in one loop and with no arrays in between.
template <typename F, Expression... Args>
auto Map(const F& function, const Args&... args) {
  return internal::Lift([&](const auto&... x) -> Scalar { return function(Scalar(x.Read())...); },
                        args...);
}

}  // namespace einloom::value

#endif  // ENGINE_VALUE_OPERATORS_H_
