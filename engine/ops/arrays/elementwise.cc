#include "engine/ops/arrays/elementwise.h"

#include <array>
#include <limits>
#include <numbers>

#include "engine/ops/arrays/functions.h"
#include "engine/ops/body/arithmetic.h"

// NOLINTBEGIN(misc-no-recursion): an operator is written with simpler ones.
namespace einloom::ops::arrays {
namespace {

using X = const Operand&;
using A = const Arguments&;
using Names = std::map<std::string_view, std::string>;

constexpr int64_t kOpsetOfLog1p = 29;  // And of Expm1.

bool IsBool(X x) { return x.dtype == DType::kBool; }
bool IsUnsigned(DType dtype) {
  return KindOf(dtype) == DTypeKind::kInteger && !IsSignedInteger(dtype);
}
bool IsNumber(X x, double number) {
  return x.number && value::Scalar(x.number->number).Get<double>() == number;
}

Operand Truth(Builder& b, X x) { return b.Cast(x, DType::kBool); }

// In the narrowest float that holds its type.
Operand AsFloat(Builder& b, X x) {
  if (x.kind() >= DTypeKind::kFloat) return x;
  return b.Cast(x, x.weak ? DType::kFloat64 : PromoteTypes(std::array{x.dtype, DType::kFloat16}));
}

// With the sign of the divisor.
Operand Remainder(Builder& b, X x, X y) {
  if (x.kind() < DTypeKind::kFloat) return b.Op("Mod", {x, y});
  const Operand rest = b.Op("Mod", {x, y}, {{"fmod", int64_t{1}}});
  const Operand differs = b.Op("Xor", {Compare(b, "<", rest, 0), Compare(b, "<", y, 0)});
  return Where(b, b.Op("And", {differs, Truth(b, rest)}), b.Op("Add", {rest, y}), rest);
}

Operand FloorDivide(Builder& b, X x, X y) {
  if (IsUnsigned(x.dtype)) return b.Op("Div", {x, y});
  const Operand rest = Remainder(b, x, y);
  if (x.kind() == DTypeKind::kInteger && !(x.weak && y.weak)) {
    // Taking the remainder off first could overflow. Div rounds toward zero.
    const Operand cut = b.Op("Div", {x, y});
    const Operand is_above = Compare(b, "!=", rest, b.Op("Sub", {x, b.Op("Mul", {cut, y})}));
    return b.Op("Sub", {cut, b.Cast(b.Op("And", {is_above, Truth(b, y)}), x.dtype)});
  }
  // An exact quotient, so that of sizes keeps its formula.
  if (x.kind() == DTypeKind::kInteger) return b.Op("Div", {b.Op("Sub", {x, rest}), y});
  const Operand cut = b.Op("Mod", {x, y}, {{"fmod", int64_t{1}}});
  const Operand whole = b.Op("Round", {b.Op("Div", {b.Op("Sub", {x, cut}), y})});
  const Operand floored = b.Op("Sub", {whole, b.Cast(Compare(b, "!=", rest, cut), x.dtype)});
  return Where(b, Truth(b, y), floored, b.Op("Div", {x, y}));
}

// Before opset 28, BitShift takes no signed integers.
Operand Shift(Builder& b, bool left, X x, X y) {
  const graph::Attributes direction = {{"direction", std::string(left ? "LEFT" : "RIGHT")}};
  const auto shift = [&](X bits) {
    const Operands wide = {b.Cast(bits, DType::kUint64), b.Cast(y, DType::kUint64)};
    return b.Cast(b.Op("BitShift", wide, direction), x.dtype);
  };
  const Operand bits = b.WireOf(x);
  if (left || IsUnsigned(x.dtype)) return shift(bits);
  const auto invert = [&](X value) { return Binary(b, "-", -1, value); };
  return Where(b, Compare(b, "<", bits, 0), invert(shift(invert(bits))), shift(bits));
}

DType TypeOfResult(const Builder& b, std::string_view op, X x, X y) {
  const DType dtype = CommonType({x, y});
  const bool logical = op == "&" || op == "|" || op == "^";
  const bool weak = x.weak && y.weak;
  if (((logical || op == "<<" || op == ">>") && KindOf(dtype) > DTypeKind::kInteger) ||
      (dtype == DType::kBool && !weak && op == "-") || IsComplex(dtype))
    b.stage.Fail("'{}' is not defined for arrays of {}", op, DTypeName(dtype));
  if (KindOf(dtype) == DTypeKind::kFloat) return dtype;
  const bool reciprocal = op == "**" && y.integer().value_or(0) < 0;
  if (reciprocal && !weak) b.stage.Fail("integers can't be raised to a negative power");
  if (op == "/" || reciprocal) return DType::kFloat64;
  if (dtype != DType::kBool || logical) return dtype;
  if (weak) return DType::kInt64;
  return op == "+" || op == "*" ? dtype : DType::kInt8;
}

// The type in which two operands compare as their values do.
DType TypeOfComparison(X x, X y) {
  const DType dtype = CommonType({x, y});
  if (dtype == DType::kBool) return DType::kInt32;
  const bool may_not_fit = KindOf(dtype) == DTypeKind::kInteger && (x.weak || y.weak);
  if (!may_not_fit) return dtype;
  if (dtype != DType::kUint64) return DType::kInt64;
  return (x.weak ? x : y).integer().value_or(0) < 0 ? DType::kFloat64 : dtype;
}

// No type holds both a uint64 and a signed integer, so a negative one is dealt with apart.
Operand CompareAcrossSigns(Builder& b, std::string_view op, X x, X y) {
  const bool first_is_signed = IsSignedInteger(x.dtype);
  const Operand negative = Compare(b, "<", first_is_signed ? x : y, 0);
  const Operand bits = Compare(b, op, b.Cast(x, DType::kUint64), b.Cast(y, DType::kUint64));
  if (op == "!=" || op.starts_with(first_is_signed ? '<' : '>'))
    return b.Op("Or", {negative, bits});
  return b.Op("And", {b.Op("Not", {negative}), bits});
}

Operand Extreme(Builder& b, bool greatest, X x, X y) {
  if (x.integer() && y.integer()) return (y.integer() > x.integer()) == greatest ? y : x;
  if (IsBool(x) && IsBool(y)) return b.Op(greatest ? "Or" : "And", {x, y});
  return b.Promoted(greatest ? "Max" : "Min", {x, y});
}

Operand Clip(Builder& b, A a) {
  const Operand raised = a.Has(1) ? Maximum(b, a[0], a[1]) : a[0];
  return a.Has(2) ? Minimum(b, raised, a[2]) : raised;
}

// Where the operators are lacking, Kahan's formulas cancel the rounding of 1 + x and of exp(x).
Operand Log1p(Builder& b, X x) {
  if (b.sink.opset() >= kOpsetOfLog1p) return b.Op("Log1p", {x}, {}, kOpsetOfLog1p);
  const Operand sum = Binary(b, "+", x, 1);
  const Operand kept = Binary(b, "-", sum, 1);
  const Operand log = b.Op("Log", {sum});
  const Operand mended = Binary(b, "*", log, Binary(b, "/", x, kept));
  return Where(b, Compare(b, "==", kept, x), log, Where(b, Truth(b, kept), mended, x));
}

Operand Expm1(Builder& b, A a) {
  const Operand x = AsFloat(b, a[0]);
  if (b.sink.opset() >= kOpsetOfLog1p) return b.Op("Expm1", {x}, {}, kOpsetOfLog1p);
  const Operand power = b.Op("Exp", {x});
  const Operand rough = Binary(b, "-", power, 1);
  const Operand mended = Binary(b, "*", rough, Binary(b, "/", x, b.Op("Log", {power})));
  return Where(b, Compare(b, "<", b.Op("Abs", {x}), 1), Where(b, Truth(b, rough), mended, x),
               rough);
}

Operand Truncate(Builder& b, A a) {
  Operand x = a[0];
  if (x.kind() < DTypeKind::kFloat) return x;
  return Where(b, Compare(b, "<", x, 0), b.Op("Ceil", {x}), b.Op("Floor", {x}));
}

Operand IsFinite(Builder& b, A a) {
  return Compare(b, "<", b.Op("Abs", {AsFloat(b, a[0])}), std::numeric_limits<double>::infinity());
}

Operand IsInfinite(Builder& b, X x) {
  return Compare(b, "==", b.Op("Abs", {AsFloat(b, x)}), std::numeric_limits<double>::infinity());
}

// Unlike a comparison, this sees the sign of zero.
Operand IsNegative(Builder& b, X x) {
  return b.Op("Or", {Compare(b, "<", x, 0), Compare(b, "<", b.Promoted("Div", {1, x}), 0)});
}

Operand CopySign(Builder& b, X x, X y) {
  const Operand size = b.Op("Abs", {x});
  return Where(b, IsNegative(b, y), b.Op("Neg", {size}), size);
}

// The greater of two magnitudes, and the other's share of it. Two zeros or infinities have 1.
std::pair<Operand, Operand> Ratio(Builder& b, X x, X y) {
  const Operands sizes = {b.Op("Abs", {x}), b.Op("Abs", {y})};
  const Operand greater = b.Op("Max", sizes);
  return {greater, Where(b, b.Op("Equal", sizes), 1, b.Op("Div", {b.Op("Min", sizes), greater}))};
}

Operand Hypot(Builder& b, X x, X y) {
  const auto [greater, share] = Ratio(b, x, y);
  const Operand length =
      Binary(b, "*", greater, b.Op("Sqrt", {Binary(b, "+", Binary(b, "**", share, 2), 1)}));
  // An infinity prevails over a NaN.
  return Where(b, b.Op("Or", {IsInfinite(b, x), IsInfinite(b, y)}),
               std::numeric_limits<double>::infinity(), length);
}

Operand Angle(Builder& b, X y, X x) {
  const auto [greater, share] = Ratio(b, x, y);
  Operand angle = Where(b, Truth(b, greater), b.Op("Atan", {share}), 0);
  angle = Where(b, Compare(b, ">", b.Op("Abs", {y}), b.Op("Abs", {x})),
                Binary(b, "-", std::numbers::pi / 2, angle), angle);
  return CopySign(b, Where(b, IsNegative(b, x), Binary(b, "-", std::numbers::pi, angle), angle), y);
}

Operand LogAddExp(Builder& b, X x, X y) {
  // Equal infinities have no difference.
  const Operand gap = Where(b, b.Op("Equal", {x, y}), 0, b.Op("Abs", {b.Op("Sub", {x, y})}));
  return Binary(b, "+", b.Op("Max", {x, y}), Log1p(b, b.Op("Exp", {b.Op("Neg", {gap})})));
}

Function OfTwoReals(Operand (*function)(Builder&, X, X)) {
  return {[=](Builder& b, A a) {
    const bool weak = a[0].weak && a[1].weak;
    const DType dtype = weak ? DType::kFloat64
                             : PromoteTypes(std::array{CommonType({a[0], a[1]}), DType::kFloat16});
    return function(b, b.Cast(a[0], dtype), b.Cast(a[1], dtype));
  }};
}

void AddRealFunctions(Functions& all) {
  const Names names = {
      {"sqrt", "Sqrt"},     {"exp", "Exp"},       {"log", "Log"},       {"sin", "Sin"},
      {"cos", "Cos"},       {"tan", "Tan"},       {"arcsin", "Asin"},   {"arccos", "Acos"},
      {"arctan", "Atan"},   {"sinh", "Sinh"},     {"cosh", "Cosh"},     {"tanh", "Tanh"},
      {"arcsinh", "Asinh"}, {"arccosh", "Acosh"}, {"arctanh", "Atanh"}, {"erf", "Erf"},
      {"isnan", "IsNaN"},   {"rint", "Round"},    {"fabs", "Abs"}};
  for (const auto& [name, op_type] : names) {
    all[std::string(name)] = {
        [op = op_type](Builder& b, A a) { return b.Op(op, {AsFloat(b, a[0])}); }};
  }
  for (const auto& [name, op_type] :
       Names{{"floor", "Floor"}, {"ceil", "Ceil"}, {"round", "Round"}}) {
    all[std::string(name)] = {[op = op_type](Builder& b, A a) {
      return a[0].kind() < DTypeKind::kFloat ? a[0] : b.Op(op, {a[0]});
    }};
  }
  const auto in_base = [](double log_of_base) -> Function {
    return {[=](Builder& b, A a) {
      return Binary(b, "/", b.Op("Log", {AsFloat(b, a[0])}), log_of_base);
    }};
  };
  all["log2"] = in_base(std::numbers::ln2);
  all["log10"] = in_base(std::numbers::ln10);
  all["exp2"] = {[](Builder& b, A a) { return Binary(b, "**", 2, AsFloat(b, a[0])); }};
  all["log1p"] = {[](Builder& b, A a) { return Log1p(b, AsFloat(b, a[0])); }};
  all["cbrt"] = {[](Builder& b, A a) {
    const Operand x = AsFloat(b, a[0]);
    return CopySign(b, Binary(b, "**", b.Op("Abs", {x}), 1.0 / 3), x);
  }};
  all["copysign"] = OfTwoReals(CopySign);
  all["hypot"] = OfTwoReals(Hypot);
  all["arctan2"] = OfTwoReals(Angle);
  all["logaddexp"] = OfTwoReals(LogAddExp);
  all["expm1"] = {Expm1};
  all["trunc"] = {Truncate};
  all["isfinite"] = {IsFinite};
  all["isinf"] = {[](Builder& b, A a) { return IsInfinite(b, a[0]); }};
}

}  // namespace

Operand Unary(Builder& b, std::string_view op, X x) {
  if (x.number) return body::Unary(b.stage, op, *x.number);
  Operand y = x.weak && IsBool(x) ? b.Cast(x, DType::kInt64) : x;
  if (op == "~" ? y.kind() > DTypeKind::kInteger : IsBool(y))
    b.stage.Fail("'{}' is not defined for arrays of {}", op, DTypeName(y.dtype));
  if (op == "+") return y;
  if (op == "~") return b.Op(IsBool(y) ? "Not" : "BitwiseNot", {y});
  return IsUnsigned(y.dtype) ? b.Promoted("Sub", {0, y}) : b.Op("Neg", {y});
}

Operand Binary(Builder& b, std::string_view op, X x, X y) {
  if (x.number && y.number) return body::Binary(b.stage, op, *x.number, *y.number);
  const DType dtype = TypeOfResult(b, op, x, y);
  const Operand left = b.Cast(x, dtype);
  if (op == "**" && IsNumber(y, 2)) return b.Op("Mul", {left, left});
  if (op == "**" && IsNumber(y, 0.5)) return b.Op("Sqrt", {left});
  const Operand right = b.Cast(y, dtype);
  if (op == "%") return Remainder(b, left, right);
  if (op == "//") return FloorDivide(b, left, right);
  if (op == "<<" || op == ">>") {
    Operand shifted = Shift(b, op == "<<", left, right);
    shifted.weak = x.weak && y.weak;
    return shifted;
  }
  static const Names kOfBools = {
      {"+", "Or"}, {"*", "And"}, {"&", "And"}, {"|", "Or"}, {"^", "Xor"}};
  static const Names kOfNumbers = {{"+", "Add"},       {"-", "Sub"},       {"*", "Mul"},
                                   {"/", "Div"},       {"**", "Pow"},      {"&", "BitwiseAnd"},
                                   {"|", "BitwiseOr"}, {"^", "BitwiseXor"}};
  return b.Op((dtype == DType::kBool ? kOfBools : kOfNumbers).at(op), {left, right});
}

Operand Compare(Builder& b, std::string_view op, X x, X y) {
  if (x.number && y.number) return body::Compare(b.stage, op, *x.number, *y.number);
  const auto differ_in_sign = [](X one, X other) {
    return one.dtype == DType::kUint64 && IsSignedInteger(other.dtype) && !other.number;
  };
  if (differ_in_sign(x, y) || differ_in_sign(y, x)) return CompareAcrossSigns(b, op, x, y);
  const DType dtype = TypeOfComparison(x, y);
  const Operands both = {b.Cast(x, dtype), b.Cast(y, dtype)};
  if (op == "!=") {
    const Operand equal = b.Op("Equal", both);
    // Sizes are followed through Equal, but not through Not.
    if (equal.weak) return b.Op("Equal", {b.Cast(equal, DType::kInt64), 0});
    return b.Op("Not", {equal});
  }
  static const Names kNames = {{"==", "Equal"},
                               {"<", "Less"},
                               {">", "Greater"},
                               {"<=", "LessOrEqual"},
                               {">=", "GreaterOrEqual"}};
  return b.Op(kNames.at(op), both);
}

Operand Where(Builder& b, X condition, X yes, X no) {
  const DType dtype = CommonType({yes, no});
  return b.Op("Where", {Truth(b, condition), b.Cast(yes, dtype), b.Cast(no, dtype)});
}

Operand Maximum(Builder& b, X x, X y) { return Extreme(b, true, x, y); }
Operand Minimum(Builder& b, X x, X y) { return Extreme(b, false, x, y); }

Operand Product(Builder& b, const Operands& factors) {
  Operand product = 1;
  for (X factor : factors)
    product = IsNumber(product, 1) ? factor : Binary(b, "*", product, factor);
  return product;
}

void AddElementwise(Functions& all) {
  AddRealFunctions(all);
  all["abs"] = {[](Builder& b, A a) { return IsBool(a[0]) ? a[0] : b.Op("Abs", {a[0]}); }};
  all["sign"] = {[](Builder& b, A a) { return b.Op("Sign", {a[0]}); }};
  all["square"] = {[](Builder& b, A a) { return Binary(b, "**", a[0], 2); }};
  all["power"] = {[](Builder& b, A a) { return Binary(b, "**", a[0], a[1]); }};
  all["fmod"] = {
      [](Builder& b, A a) { return b.Promoted("Mod", {a[0], a[1]}, {{"fmod", int64_t{1}}}); }};
  all["maximum"] = {[](Builder& b, A a) { return Maximum(b, a[0], a[1]); }};
  all["minimum"] = {[](Builder& b, A a) { return Minimum(b, a[0], a[1]); }};
  all["where"] = {[](Builder& b, A a) { return Where(b, a[0], a[1], a[2]); }};
  all["clip"] = {Clip};
  all["logical_not"] = {[](Builder& b, A a) { return b.Op("Not", {Truth(b, a[0])}); }};
  for (const auto& [name, op_type] :
       Names{{"logical_and", "And"}, {"logical_or", "Or"}, {"logical_xor", "Xor"}}) {
    all[std::string(name)] = {
        [op = op_type](Builder& b, A a) { return b.Op(op, {Truth(b, a[0]), Truth(b, a[1])}); }};
  }
}

}  // namespace einloom::ops::arrays
// NOLINTEND(misc-no-recursion)
