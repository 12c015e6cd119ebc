// A variable of a kernel: one number of any element type, or several lanes of them. It behaves as a
// C++ number does, so a copy is a new variable, and it keeps its type when it is assigned to.
#ifndef ENGINE_VALUE_SCALAR_H_
#define ENGINE_VALUE_SCALAR_H_

#include <array>
#include <concepts>
#include <initializer_list>
#include <span>

#include "engine/value/datum.h"

namespace einloom::value {

class Operand;
class Value;

namespace internal {

// The state of one real variable.
struct Cell {
  Datum datum;
  int32_t variable = -1;  // Set while a recorded loop or branch may change it.
  bool changed = false;   // Whether one does.
};

// Where a Scalar was made.
struct Home {
  ScopeId scope = 0;
  bool recorded = false;
};

}  // namespace internal

class Scalar {
 public:
  // Zero, of the type and the lanes of the first thing that it meets. The compute context meets
  // nothing in a body that doesn't run, so start as Cast(0, type) where the type must not vary.
  Scalar();
  Scalar(const Scalar& other);
  // NOLINTBEGIN(google-explicit-constructor)
  template <Numeric T>
  Scalar(T number) : Scalar(internal::NumberOf(number)) {}
  Scalar(const Value& value);  // Reads its only element.
  // NOLINTEND(google-explicit-constructor)
  explicit Scalar(const internal::Number& number);

  // Converts within a kind, or to a later one. A float becomes an integer only through Cast.
  Scalar& operator=(const Scalar& other) &;
  template <Numeric T>
  Scalar& operator=(T number) & {
    return *this = Scalar(number);
  }

  // A Scalar that has met nothing yet reports float64.
  DType Type() const { return dtype_; }
  int NumLanes() const { return parts_[0].datum.type.lanes; }

  // Whether it is known now, as it always is in the compute context.
  bool IsConstant() const;

  // Converts as Cast does. Throws Error unless it is constant.
  template <Numeric T>
  T Get(int lane = 0) const {
    const internal::Number number = KnownAs(DTypeOf<T>(), lane);
    if constexpr (kIsComplex<T>) {
      using Real = typename T::value_type;
      return {internal::FromBits<Real>(number.real.Lane(lane)),
              internal::FromBits<Real>(number.imag.Lane(lane))};
    } else {
      return internal::FromBits<T>(number.real.Lane(lane));
    }
  }

 private:
  friend class Operand;

  internal::Number KnownAs(DType dtype, int lane) const;
  // Gives a type to a Scalar that has none.
  void Adopt(internal::Type type) const;
  internal::Number Read() const;

  // Even reading may give a Scalar its type, or its variable in the IR.
  mutable std::array<internal::Cell, 2> parts_;
  mutable DType dtype_ = DType::kFloat64;
  mutable bool typed_ = false;
  internal::Home home_;
};

// The name for a Scalar with several lanes. Every operator and function works lane by lane.
using Simd = Scalar;

// A parameter that takes a Scalar or a C++ number. A number takes the type of the Scalars beside it
// if it is of their kind or an earlier one, so x * 0.5 is a float32 if x is.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Scalar& scalar) : scalar_(&scalar) {}
  template <Numeric T>
  Operand(T number) : literal_(internal::NumberOf(number)) {}
  // NOLINTEND(google-explicit-constructor)

  bool IsLiteral() const { return scalar_ == nullptr; }
  bool IsTyped() const { return IsLiteral() || scalar_->typed_; }
  internal::Type Type() const {
    return IsLiteral() ? literal_.type() : internal::Type{scalar_->Type(), scalar_->NumLanes()};
  }

  // Its value now, in its own type. A Scalar without one takes `wanted`.
  internal::Number Read(internal::Type wanted = {DType::kFloat64}) const {
    if (IsLiteral()) return literal_;
    scalar_->Adopt(wanted);
    return scalar_->Read();
  }

 private:
  const Scalar* scalar_ = nullptr;
  internal::Number literal_;
};

template <typename T>
concept ScalarLike = Numeric<T> || std::derived_from<T, Scalar>;

}  // namespace einloom::value

#endif  // ENGINE_VALUE_SCALAR_H_
