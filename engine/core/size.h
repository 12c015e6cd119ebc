// Sizes that may be open: known as a formula of symbols, whose values come with each run.
//
// An open size has an example, which is its value in the run that is being lowered. Arithmetic
// gives new formulas. A comparison is decided by the examples, and its outcome is kept as a
// condition. Converting to an integer fixes the symbols at their examples, which is a condition
// too. So code that takes sizes for plain numbers stays right, and what it makes serves every run
// that meets the conditions.
#ifndef ENGINE_CORE_SIZE_H_
#define ENGINE_CORE_SIZE_H_

#include <fmt/core.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/shape.h"

namespace einloom {

class Size;
class Sizes;

template <typename T>
concept SizeLike = std::integral<T> || std::same_as<T, Size>;

// Arithmetic throws Error (kResourceExhausted) where it overflows.
class Size {
 public:
  struct Formula;

  constexpr Size() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::integral T>
  constexpr Size(T number) : example_(static_cast<int64_t>(number)) {}
  operator int64_t() const { return formula_ == nullptr ? example_ : Fix(); }
  // NOLINTEND(google-explicit-constructor)

  // These add no condition.
  bool IsFixed() const { return formula_ == nullptr || Current().formula_ == nullptr; }
  // Only for messages and for checks of our own work. A choice that followed it would make a result
  // depend on which run came first.
  int64_t example() const { return example_; }
  // Its magnitude if all symbols were large, by which strides are put in order.
  double Magnitude() const;
  // What to expect of an extent, in choosing among ways that are all right.
  int64_t Likely() const { return IsFixed() ? example_ : kLikelyExtent; }
  std::string ToString() const;

  // Whether they are equal in every run, as far as their formulas show. It adds no condition.
  template <SizeLike A, SizeLike B>
  friend bool Same(A a, B b) {
    return AreSame(a, b);
  }
  // Likewise the quotient, if there never is a remainder.
  template <SizeLike A, SizeLike B>
  friend std::optional<Size> Exactly(A dividend, B divisor) {
    return ExactQuotient(dividend, divisor);
  }

  // clang-format off
  template <SizeLike A, SizeLike B> friend Size operator+(A a, B b) { return Sum(a, b, 1); }
  template <SizeLike A, SizeLike B> friend Size operator-(A a, B b) { return Sum(a, b, -1); }
  template <SizeLike A, SizeLike B> friend Size operator*(A a, B b) { return Product(a, b); }
  template <SizeLike A, SizeLike B> friend Size operator/(A a, B b) { return Truncated(a, b); }
  template <SizeLike A, SizeLike B> friend Size operator%(A a, B b) { return a - Truncated(a, b) * b; }
  template <SizeLike A, SizeLike B> friend Size FloorDiv(A a, B b) { return Floored(a, b); }
  template <SizeLike A, SizeLike B> friend Size CeilDiv(A a, B b) { return Floored(a + b - 1, b); }
  template <SizeLike A, SizeLike B> friend bool operator==(A a, B b) { return AreEqual(a, b); }
  template <SizeLike A, SizeLike B> friend bool operator<(A a, B b) { return IsLess(a, b); }
  template <SizeLike A, SizeLike B> friend bool operator>(A a, B b) { return IsLess(b, a); }
  template <SizeLike A, SizeLike B> friend bool operator<=(A a, B b) { return !IsLess(b, a); }
  template <SizeLike A, SizeLike B> friend bool operator>=(A a, B b) { return !IsLess(a, b); }
  // clang-format on
  Size operator-() const { return Sum(0, *this, -1); }
  Size& operator+=(Size other) { return *this = Sum(*this, other, 1); }
  Size& operator-=(Size other) { return *this = Sum(*this, other, -1); }
  Size& operator*=(Size other) { return *this = Product(*this, other); }
  Size& operator/=(Size other) { return *this = Truncated(*this, other); }

 private:
  friend class Symbols;
  friend class SizeValues;

  static constexpr int64_t kLikelyExtent = 50;

  static Size Sum(Size a, Size b, int64_t sign);
  static Size Product(Size a, Size b);
  static Size Floored(Size a, Size b);
  static Size Truncated(Size a, Size b);
  static std::optional<Size> ExactQuotient(Size a, Size b);
  static bool AreSame(Size a, Size b);
  static bool AreEqual(Size a, Size b);
  static bool IsLess(Size a, Size b);

  Size Current() const;  // With what conditions have shown of its symbols.
  int64_t Fix() const;

  int64_t example_ = 0;
  const Formula* formula_ = nullptr;
};

// A shape, or strides.
class Sizes : public std::vector<Size> {
 public:
  using vector::vector;
  // NOLINTBEGIN(google-explicit-constructor)
  Sizes(const Shape& fixed) : vector(fixed.begin(), fixed.end()) {}
  operator Shape() const { return {begin(), end()}; }
  // NOLINTEND(google-explicit-constructor)

  bool IsFixed() const;
  Shape Examples() const;
  std::string ToString() const;  // As FormatShape, but with formulas.

  friend bool operator==(const Sizes& a, const Sizes& b);
  friend bool Same(const Sizes& a, const Sizes& b);
};

// As in shape.h.
template <std::same_as<Sizes> S>
Size ElementCount(const S& shape);
template <std::same_as<Sizes> S>
Size ByteSize(DType dtype, const S& shape) {
  ByteSize(dtype, shape.Examples());
  return ElementCount(shape) * ElementSize(dtype);
}
template <std::same_as<Sizes> S>
Sizes RowMajorStrides(const S& shape);
template <std::same_as<Sizes> S>
std::string FormatShape(const S& shape) {
  return FormatShape(shape.Examples());
}

// What sizes come to in one run. By default, their examples.
class SizeValues {
 public:
  int64_t operator()(const Size& size) const {
    return size.formula_ == nullptr || values_.empty() ? size.example_ : ValueOf(*size.formula_);
  }
  Shape operator()(const Sizes& sizes) const;

 private:
  friend class Symbols;

  int64_t ValueOf(const Size::Formula& formula) const;

  std::vector<int64_t> values_;
};

// Some symbols, with the formulas and conditions that have been made of them. It must outlive their
// sizes, and those serve one thread until it is sealed.
class Symbols {
 public:
  Symbols();
  ~Symbols();

  Size Add(std::string name, int64_t example);
  // Conditions that come from now on are put down to this, which must outlive them.
  void Blame(std::string_view cause);
  bool HasFixedAny() const;

  // From now on its sizes may only be given to SizeValues.
  void Seal();
  // `values` has one for each symbol. Gives nothing if a condition fails or a formula overflows.
  std::optional<SizeValues> Evaluate(std::span<const int64_t> values) const;

  // A line for each condition that doesn't hold of every large value.
  std::string DescribeConditions() const;

 private:
  friend class Size;
  friend struct Size::Formula;

  class Table;
  std::unique_ptr<Table> table_;
};

}  // namespace einloom

template <std::integral T>
struct std::common_type<einloom::Size, T> {
  using type = einloom::Size;
};
template <std::integral T>
struct std::common_type<T, einloom::Size> {
  using type = einloom::Size;
};

// A message shows the example.
template <>
struct fmt::formatter<einloom::Size> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  template <typename Context>
  auto format(const einloom::Size& size, Context& context) const {
    return fmt::format_to(context.out(), "{}", size.example());
  }
};

#endif  // ENGINE_CORE_SIZE_H_
