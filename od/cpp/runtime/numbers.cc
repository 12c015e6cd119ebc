// Python's arithmetic, except that an integer which passes 64 bits fails the rule.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "od/cpp/runtime/operations.h"

namespace einloom::od::rules {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

[[noreturn]] void FailOverflow() { Fail("an integer overflows 64 bits"); }

template <typename Number>
Number Divisor(Number number) {
  if (number == 0) Fail("division by zero");
  return number;
}

int64_t SumOf(int64_t a, int64_t b) {
  if (b > 0 ? a > kHighest - b : a < kLowest - b) FailOverflow();
  return a + b;
}

int64_t DifferenceOf(int64_t a, int64_t b) {
  if (b < 0 ? a > kHighest + b : a < kLowest + b) FailOverflow();
  return a - b;
}

int64_t ProductOf(int64_t a, int64_t b) {
  if (a == -1) return DifferenceOf(0, b);
  const auto product = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  if (a != 0 && product / a != b) FailOverflow();
  return product;
}

int64_t RemainderOf(int64_t a, int64_t b) {
  const int64_t rest = Divisor(b) == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t QuotientOf(int64_t a, int64_t b) {
  if (Divisor(b) == -1) return DifferenceOf(0, a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// By long division, since converting integers of over 53 bits first would round twice.
double RatioOf(int64_t a, int64_t b) {
  const auto magnitude = [](int64_t n) {
    return n < 0 ? 0 - static_cast<uint64_t>(n) : static_cast<uint64_t>(n);
  };
  const uint64_t divisor = magnitude(Divisor(b));
  uint64_t digits = magnitude(a) / divisor;
  uint64_t rest = magnitude(a) % divisor;
  int exponent = 0;
  for (; rest != 0 && digits >> 55 == 0; --exponent) {
    digits *= 2;
    rest *= 2;
    if (rest >= divisor) {
      rest -= divisor;
      ++digits;
    }
  }
  const double ratio = std::ldexp(static_cast<double>(digits | (rest != 0 ? 1 : 0)), exponent);
  return (a < 0) != (b < 0) ? -ratio : ratio;
}

double RealRemainderOf(double a, double b) {
  const double rest = std::fmod(a, Divisor(b));
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// floor(a / b) would be one too high where the division rounds up to a whole number.
double RealQuotientOf(double a, double b) {
  const double rest = std::fmod(a, Divisor(b));
  const double whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (whole == 0) return std::copysign(0.0, a / b);
  const double below = std::floor(whole);
  return whole - below > 0.5 ? below + 1 : below;
}

double RealPowerOf(double base, double exponent) {
  const double power = std::pow(base, exponent);
  if (std::isfinite(base) && std::isfinite(exponent) && !std::isfinite(power)) {
    if (exponent < 0) Divisor(base);
    Fail(std::isnan(power) ? "a negative number has no fractional power" : "a float overflows");
  }
  return power;
}

Value PowerOf(int64_t base, int64_t exponent) {
  if (exponent < 0) return RealPowerOf(static_cast<double>(base), static_cast<double>(exponent));
  int64_t power = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) power = ProductOf(power, base);
    if (exponent > 1) base = ProductOf(base, base);
  }
  return power;
}

double RealOf(Value value) {
  if (value.kind == Kind::kFloat) return value.real;
  if (!value.IsInteger()) FailType("a number", value);
  return static_cast<double>(value.integer);
}

int64_t WholeNumber(double whole) {
  if (!std::isfinite(whole)) FailType("a finite number", whole);
  if (whole < -0x1p63 || whole >= 0x1p63) FailOverflow();
  return static_cast<int64_t>(whole);
}

// A name is an integer, so it can't make an operation on a string or None right.
bool HasSymbol(Args args) {
  if (std::ranges::none_of(args, &Value::IsSymbolic)) return false;
  if (std::ranges::find(args, Kind::kUnknown, &Value::kind) != args.end()) return true;
  for (const Value value : args) {
    if (!value.IsSymbolic()) RealOf(value);
  }
  return true;
}

template <typename OnIntegers, typename OnReals>
Value Arithmetic(Args args, OnIntegers on_integers, OnReals on_reals) {
  if (args[0].IsInteger() && args[1].IsInteger()) {
    return on_integers(args[0].integer, args[1].integer);
  }
  if (HasSymbol(args)) return kUnknown;
  const double left = RealOf(args[0]);
  return on_reals(left, RealOf(args[1]));
}

template <typename OnIntegers>
Value Bitwise(Args args, bool keeps_bools, OnIntegers on_integers) {
  if (HasSymbol(args)) return kUnknown;
  const int64_t left = IntegerOf(args[0]);
  const int64_t bits = on_integers(left, IntegerOf(args[1]));
  const bool is_bool = keeps_bools && args[0].kind == Kind::kBool && args[1].kind == Kind::kBool;
  return is_bool ? Value(bits != 0) : Value(bits);
}

int64_t ShiftCount(int64_t count) {
  if (count < 0) FailType("a shift that isn't negative", count);
  return count;
}

template <typename Rounding>
Value Rounded(Value value, Rounding rounding) {
  if (value.IsSymbolic()) return kUnknown;
  return value.IsInteger() ? value.integer : WholeNumber(rounding(RealOf(value)));
}

template <typename Function>
Value OnReal(Value value, Function function) {
  return value.IsSymbolic() ? kUnknown : Value(function(RealOf(value)));
}

int64_t RoundInteger(int64_t number, int64_t digits) {
  if (digits >= 0) return number;
  if (digits < -19 || (digits == -19 && std::fabs(static_cast<double>(number)) <= 5e18)) return 0;
  const int64_t unit = PowerOf(10, -digits).integer;
  const int64_t units = QuotientOf(number, unit);
  const int64_t twice_rest = 2 * RemainderOf(number, unit);
  return ProductOf(units + (twice_rest > unit || (twice_rest == unit && units % 2 != 0)), unit);
}

// Through decimal text, since scaling by a power of ten would round twice.
double RoundReal(double number, int64_t digits) {
  if (!std::isfinite(number) || digits > 330) return number;
  if (digits < -308) return std::copysign(0.0, number);
  if (digits < 0) {
    return number - std::remainder(number, std::pow(10.0, static_cast<double>(-digits)));
  }
  Charge(16);
  std::array<char, 700> text{};
  const char* end = std::to_chars(text.data(), text.data() + text.size(), number,
                                  std::chars_format::fixed, static_cast<int>(digits))
                        .ptr;
  std::from_chars(text.data(), end, number);
  return number;
}

template <typename Number>
Number ParseNumber(Value string) {
  std::string_view text = string.text();
  ChargeText(text);
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) FailType("a number", string);
  return number;
}

}  // namespace

int64_t IntegerOf(Value value) {
  if (!value.IsInteger()) FailType("an integer", value);
  return value.integer;
}

Value Add(Args args) {
  if (args[0].IsList() && args[1].kind != Kind::kUnknown) {
    if (!args[1].IsList()) FailType("a list to add to a list", args[1]);
    return AddTo({ToList({args[0]}), args[1]});
  }
  if (args[0].kind == Kind::kString && args[1].kind == Kind::kString) return Format(args);
  return Arithmetic(args, SumOf, [](double a, double b) { return a + b; });
}

Value AddTo(Args args) {
  if (args[0].kind != Kind::kList) return Add(args);
  Extend(args);
  return args[0];
}

Value Subtract(Args args) {
  return Arithmetic(args, DifferenceOf, [](double a, double b) { return a - b; });
}

Value Multiply(Args args) {
  for (size_t side = 0; side < 2; ++side) {
    if (!args[side].IsList() && args[side].kind != Kind::kString) continue;
    const Value count = args[1 - side];
    return count.IsSymbolic() ? kUnknown : Repeat(args[side], IntegerOf(count));
  }
  return Arithmetic(args, ProductOf, [](double a, double b) { return a * b; });
}

Value MultiplyBy(Args args) {
  const Value product = Multiply(args);
  if (args[0].kind != Kind::kList) return product;
  if (product.IsSymbolic()) Stop();
  args[0].list->swap(*product.list);
  return args[0];
}

Value Divide(Args args) {
  return Arithmetic(args, RatioOf, [](double a, double b) { return a / Divisor(b); });
}

Value FloorDivide(Args args) { return Arithmetic(args, QuotientOf, RealQuotientOf); }
Value Modulo(Args args) { return Arithmetic(args, RemainderOf, RealRemainderOf); }
Value Power(Args args) { return Arithmetic(args, PowerOf, RealPowerOf); }
Value Divmod(Args args) { return List({FloorDivide(args), Modulo(args)}); }

Value BitAnd(Args args) { return Bitwise(args, true, std::bit_and<>()); }
Value BitOr(Args args) { return Bitwise(args, true, std::bit_or<>()); }
Value BitXor(Args args) { return Bitwise(args, true, std::bit_xor<>()); }

Value ShiftLeft(Args args) {
  return Bitwise(args, false, [](int64_t number, int64_t count) -> int64_t {
    if (ShiftCount(count) == 0 || number == 0) return number;
    if (count > 63 || (number << count) >> count != number) FailOverflow();
    return number << count;
  });
}

Value ShiftRight(Args args) {
  return Bitwise(args, false, [](int64_t number, int64_t count) {
    return number >> std::min<int64_t>(ShiftCount(count), 63);
  });
}

Value Negate(Args args) {
  return args[0].IsInteger() ? DifferenceOf(0, args[0].integer) : OnReal(args[0], std::negate<>());
}

Value Plus(Args args) {
  return args[0].IsInteger() ? args[0].integer : OnReal(args[0], std::identity());
}
Value Invert(Args args) { return args[0].IsSymbolic() ? kUnknown : ~IntegerOf(args[0]); }

Value Abs(Args args) {
  if (args[0].IsInteger()) return args[0].integer < 0 ? Negate(args) : args[0].integer;
  return OnReal(args[0], [](double x) { return std::fabs(x); });
}

Value Round(Args args) {
  const Value digits = args.Or(1, kNone);
  if (digits.kind == Kind::kNone) return Rounded(args[0], [](double x) { return std::rint(x); });
  if (HasSymbol(args)) return kUnknown;
  const int64_t count = IntegerOf(digits);
  if (args[0].IsInteger()) return RoundInteger(args[0].integer, count);
  return RoundReal(RealOf(args[0]), count);
}

Value Floor(Args args) {
  return Rounded(args[0], [](double x) { return std::floor(x); });
}
Value Ceil(Args args) {
  return Rounded(args[0], [](double x) { return std::ceil(x); });
}

Value Sqrt(Args args) {
  return OnReal(args[0], [](double x) {
    if (x < 0) FailType("a number that isn't negative", x);
    return std::sqrt(x);
  });
}

Value IsNan(Args args) {
  return OnReal(args[0], [](double x) { return std::isnan(x); });
}
Value IsInf(Args args) {
  return OnReal(args[0], [](double x) { return std::isinf(x); });
}
Value IsFinite(Args args) {
  return OnReal(args[0], [](double x) { return std::isfinite(x); });
}

Value ToInt(Args args) {
  const Value value = args.Or(0, 0);
  if (value.kind == Kind::kString) return ParseNumber<int64_t>(value);
  return Rounded(value, [](double x) { return std::trunc(x); });
}

Value ToFloat(Args args) {
  const Value value = args.Or(0, 0);
  return value.kind == Kind::kString ? ParseNumber<double>(value) : OnReal(value, std::identity());
}

}  // namespace einloom::od::rules
