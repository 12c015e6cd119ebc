#include "engine/ops/body/arithmetic.h"

#include <array>
#include <map>

#include "engine/value/operators.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using In = const Scalar&;
using BinaryFunction = Scalar (*)(In, In);

DType Promote(DType a, DType b) { return PromoteTypes(std::array{a, b}); }

bool IsPythonInt(const Num& number) { return number.type == kPythonInt; }

Scalar FitsIn(In integer, DType dtype) {
  const Scalar survives = Cast<int64_t>(Cast(integer, dtype)) == integer;
  return IsSignedInteger(dtype) ? survives : survives && integer >= 0;
}

// clang-format off
const std::map<std::string_view, BinaryFunction>& BinaryFunctions() {
  static const std::map<std::string_view, BinaryFunction> kFunctions = {
      {"+", [](In a, In b) { return a + b; }},   {"-", [](In a, In b) { return a - b; }},
      {"*", [](In a, In b) { return a * b; }},   {"/", [](In a, In b) { return a / b; }},
      {"//", [](In a, In b) { return FloorDiv(a, b); }},
      {"%", [](In a, In b) { return Mod(a, b); }},
      {"**", [](In a, In b) { return Pow(a, b); }},
      {"&", [](In a, In b) { return a & b; }},   {"|", [](In a, In b) { return a | b; }},
      {"^", [](In a, In b) { return a ^ b; }},
      {"<<", [](In a, In b) { return a << b; }}, {">>", [](In a, In b) { return a >> b; }},
      {"==", [](In a, In b) { return a == b; }}, {"!=", [](In a, In b) { return a != b; }},
      {"<", [](In a, In b) { return a < b; }},   {"<=", [](In a, In b) { return a <= b; }},
      {">", [](In a, In b) { return a > b; }},   {">=", [](In a, In b) { return a >= b; }}};
  return kFunctions;
}
// clang-format on

NumType TypeOfResult(const Stage& stage, std::string_view op, const Num& a, const Num& b) {
  NumType type = Common(a.type, b.type);
  const bool logical = op == "&" || op == "|" || op == "^";
  const bool bitwise = logical || op == "<<" || op == ">>";
  if ((bitwise && type.kind() > DTypeKind::kInteger) ||
      (IsComplex(type.dtype) && (op == "//" || op == "%" || op == "**")) ||
      (type == NumType{DType::kBool, false} && op == "-")) {
    stage.Fail("'{}' is not defined for {}", op, DTypeName(type.dtype));
  }
  if (type.dtype == DType::kBool && !logical && (type.weak || (op != "+" && op != "*")))
    type.dtype = type.weak ? DType::kInt64 : DType::kInt8;
  const bool reciprocal = op == "**" && type == kPythonInt && b.known() && b.integer() < 0;
  if (type.kind() < DTypeKind::kFloat && (op == "/" || reciprocal)) type.dtype = DType::kFloat64;
  return type;
}

NumType Holding(const Num& a, const Num& b) {
  const NumType type = Common(a.type, b.type);
  if (type.kind() != DTypeKind::kInteger || type.weak) return type;
  for (const Num* number : {&a, &b}) {
    if (!IsPythonInt(*number)) continue;
    if (!number->known() || !FitsIn(Scalar(number->number), type.dtype).Get<bool>())
      return {DType::kInt64, false};
  }
  return type;
}

bool Survives(const Num& number, DType dtype) {
  const DType own = number.type.dtype;
  if (own == dtype) return true;
  if (number.known()) {
    const Scalar x(number.number);
    return (Cast(Cast(x, dtype), own) == x).Get<bool>();
  }
  return Promote(own, dtype) == dtype && ElementSize(own) < ElementSize(RealPartOf(dtype));
}

}  // namespace

NumType Common(NumType a, NumType b) {
  if (a.weak == b.weak) return {Promote(a.dtype, b.dtype), a.weak};
  if (a.weak) std::swap(a, b);
  return b.kind() <= a.kind() ? a : NumType{b.dtype, false};
}

NumType Join(Stage& stage, const Num& a, const Num& b) {
  const NumType type = Holding(a, b);
  if (!Survives(a, type.dtype) || !Survives(b, type.dtype)) stage.NoteRounding();
  return type;
}

Num Convert(Stage& stage, const Num& number, NumType type) {
  if (number.type.dtype != type.dtype)
    return stage.Apply(type, [type](In x) { return Cast(x, type.dtype); }, number);
  Num same = number;
  same.type = type;
  return same;
}

Num ConvertToElement(Stage& stage, const Num& number, DType dtype) {
  if (IsComplex(number.type.dtype) && !IsComplex(dtype))
    stage.Fail("a complex number can't become {}; take .real or abs()", DTypeName(dtype));
  if (IsPythonInt(number) && KindOf(dtype) == DTypeKind::kInteger && dtype != DType::kInt64) {
    stage.Require(stage.Apply(
                      kPythonBool, [dtype](In x) { return FitsIn(x, dtype); }, number),
                  fmt::format("a Python integer is out of bounds for {}", DTypeName(dtype)));
  }
  return Convert(stage, number, {dtype, false});
}

Num Truth(Stage& stage, const Num& number) { return Convert(stage, number, kPythonBool); }

Num Choose(Stage& stage, const Num& condition, const Num& yes, const Num& no) {
  if (condition.known()) return condition.integer() != 0 ? yes : no;
  if (condition.of_sizes && yes.type != no.type) stage.FailUnknown("a size that chooses a type");
  const NumType type = Join(stage, yes, no);
  const Num first = Convert(stage, yes, type);
  Num result = stage.Apply(
      type, [](In c, In a, In b) { return Select(c, a, b); }, condition, first,
      Convert(stage, no, type));
  result.non_negative = yes.non_negative && no.non_negative;
  return result;
}

Num Unary(Stage& stage, std::string_view op, const Num& a) {
  Num x = a.type == kPythonBool ? Convert(stage, a, kPythonInt) : a;
  if (op == "~" ? x.type.kind() > DTypeKind::kInteger : x.type.dtype == DType::kBool)
    stage.Fail("'{}' is not defined for {}", op, DTypeName(x.type.dtype));
  if (op == "+") return x;
  return stage.Apply(x.type, [invert = op == "~"](In n) { return invert ? ~n : -n; }, x);
}

Num Binary(Stage& stage, std::string_view op, const Num& a, const Num& b) {
  const NumType type = TypeOfResult(stage, op, a, b);
  const auto convert = [&](const Num& number) {
    return type.weak ? Convert(stage, number, type) : ConvertToElement(stage, number, type.dtype);
  };
  const Num x = convert(a);
  if (op == "**" && !b.known()) stage.NoteRounding();  // Known, it might have been a square.
  if (op == "**" && b.known() && Scalar(b.number).Get<double>() == 2)
    return stage.Apply(type, BinaryFunctions().at("*"), x, x);
  Num result = stage.Apply(type, BinaryFunctions().at(op), x, convert(b));
  if (!result.known() && type == kPythonInt) {
    // An overflow breaks this, and then an index is refused instead of counting from the end.
    const bool both = a.non_negative && b.non_negative;
    result.non_negative = op == "%" ? b.non_negative : both && op != "-";
  }
  return result;
}

Num Compare(Stage& stage, std::string_view op, const Num& a, const Num& b) {
  NumType type = Common(a.type, b.type);
  if (IsComplex(type.dtype) && op != "==" && op != "!=")
    stage.Fail("complex numbers have no order, so '{}' can't compare them", op);
  const BinaryFunction compare = BinaryFunctions().at(op);
  const NumType result{DType::kBool, type.weak};
  if (a.type.kind() == DTypeKind::kInteger && b.type.kind() == DTypeKind::kInteger &&
      a.type.dtype != b.type.dtype) {
    // Integers are compared exactly, though no type holds both int64 and uint64.
    const auto exact = [compare](In x, In y) {
      const Scalar signs = compare(Cast<int8_t>(x >= 0), Cast<int8_t>(y >= 0));
      return Select((x >= 0) == (y >= 0), compare(Cast<uint64_t>(x), Cast<uint64_t>(y)), signs);
    };
    if (a.type.dtype == DType::kUint64 || b.type.dtype == DType::kUint64)
      return stage.Apply(result, exact, a, b);
    type.dtype = DType::kInt64;
  }
  const Num x = Convert(stage, a, type);
  return stage.Apply(result, compare, x, Convert(stage, b, type));
}

}  // namespace einloom::ops::body
