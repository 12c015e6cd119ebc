// Loops and branches that both contexts understand. Bodies are C++ lambdas: the compute context
// calls one each time that it runs, and the emit context calls it once, to record it. So a body may
// change Scalars and arrays from outside it, but not plain C++ variables, and what it makes ends
// with it.
#ifndef ENGINE_VALUE_CONTROL_FLOW_H_
#define ENGINE_VALUE_CONTROL_FLOW_H_

#include <concepts>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "engine/value/operators.h"
#include "engine/value/scalar.h"
#include "engine/value/value.h"

namespace einloom::value {

// The int64 indices from `begin` up to `end`, or down to it if the step is negative. The bounds are
// read once, when the Range is made.
class Range {
 public:
  template <ScalarLike T>
  Range(const T& count) : Range(0, count) {}  // NOLINT(google-explicit-constructor)
  Range(const Operand& begin, const Operand& end, int64_t step = 1);

  // Compiled code repeats the body so many times in each round. 1 forbids unrolling.
  Range Unroll(int factor) const;

  void Run(bool parallel, const std::function<void(Scalar)>& body) const;

 private:
  internal::Datum begin_;
  internal::Datum end_;
  int64_t step_;
  int unroll_ = 0;
};

inline void For(const Range& range, const std::function<void(Scalar)>& body) {
  range.Run(false, body);
}

inline void For(const Operand& begin, const Operand& end, const std::function<void(Scalar)>& body) {
  For(Range(begin, end), body);
}

// Compiled, the rounds run on several threads, so none may write what another touches.
inline void ParallelFor(const Range& range, const std::function<void(Scalar)>& body) {
  range.Run(true, body);
}

namespace internal {

// `arity` is the rank that the body takes, or -1 for any.
void ForEachIndex(const Shape& shape, int arity, const std::function<void(const Index&)>& body);

template <typename F, size_t... kAxis>
void ForWithRank(const Shape& shape, const F& body, std::index_sequence<kAxis...> /*axes*/) {
  constexpr size_t kRank = sizeof...(kAxis);
  static_assert(kRank <= 8, "the body of a For takes a Scalar for each axis, or an Index");
  if constexpr (std::is_invocable_v<F, std::conditional_t<kAxis == 0, Scalar, Scalar>...>) {
    ForEachIndex(shape, kRank,
                 [&]([[maybe_unused]] const Index& index) { body(Scalar(index[kAxis])...); });
  } else if constexpr (kRank <= 8) {
    ForWithRank(shape, body, std::make_index_sequence<kRank + 1>());
  }
}

}  // namespace internal

// Visits the indices of a layout or an array in row-major order. The body takes a Scalar for each
// axis, or one Index.
template <std::same_as<MemoryLayout> Layout, typename F>
void For(const Layout& layout, const F& body) {
  if constexpr (!std::is_invocable_v<F, Scalar> && requires { body(Index()); }) {
    internal::ForEachIndex(layout.shape(), -1, body);
  } else {
    internal::ForWithRank(layout.shape(), body, std::index_sequence<>());
  }
}

template <std::derived_from<Value> Array, typename F>
void For(const Array& array, const F& body) {
  For(array.GetLayout(), body);
}

// The condition is a lambda, since it is evaluated before each round.
void While(const std::function<Scalar()>& condition, const std::function<void()>& body);

// What If returns. Continue it in the same statement.
class Branches {
 public:
  // The condition is a lambda, since it is evaluated only if no branch before it was taken.
  Branches ElseIf(const std::function<Scalar()>& condition, const std::function<void()>& body) &&;
  void Else(const std::function<void()>& body) &&;

 private:
  friend Branches If(const Operand& condition, const std::function<void()>& body);

  Branches() = default;
  void Add(const Operand& condition, const std::function<void()>& body);
  void Otherwise(const std::function<void()>& body) const;

  bool taken_ = false;             // Known to be.
  std::vector<int32_t> recorded_;  // Those that are decided when the kernel runs.
};

// Any number other than 0 is true.
Branches If(const Operand& condition, const std::function<void()>& body);

// These call the lambda only if the left side doesn't decide: i < n && [&] { return v(i) > 0; }.
Scalar operator&&(const Scalar& left, const std::function<Scalar()>& right);
Scalar operator||(const Scalar& left, const std::function<Scalar()>& right);

// Ends the kernel with an Error that has this message, unless the condition holds.
void Require(const Operand& condition, std::string message);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_CONTROL_FLOW_H_
