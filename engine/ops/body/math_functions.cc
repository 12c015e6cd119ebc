#include "engine/ops/body/math_functions.h"

#include <limits>
#include <map>
#include <numbers>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/sequences.h"
#include "engine/value/control_flow.h"
#include "engine/value/special.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using value::Special;
using In = const Scalar&;
using UnaryFunction = Scalar (*)(In);
using Functions = std::map<std::string_view, UnaryFunction>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kFractionBits = std::numeric_limits<double>::digits - 1;
constexpr int64_t kBias = std::numeric_limits<double>::max_exponent - 1;

// Exact for powers of the base, which is what bodies round to integers.
Scalar LogInBase(In x, double base, double log_of_base) {
  const Scalar rough = Log(x) / log_of_base;
  return Select(Pow(base, Round(rough)) == x, Round(rough), rough);
}

template <Special kFunction>
Scalar ByLibrary(In x) {
  return Evaluate(kFunction, x);
}

Scalar BitsOf(In x) { return BitCast(x, DType::kInt64); }
Scalar FloatOf(In bits) { return BitCast(bits, DType::kFloat64); }

// To the nearest multiple of y, and of two such to the even one. Each step is exact.
Scalar Remainder(In x, In y) {
  const Scalar over = Abs(x) % Abs(y);
  const Scalar under = Abs(y) - over;
  const Scalar of_tie = over - 2 * (0.5 * (Abs(x) - over) % Abs(y));
  const Scalar rest = Select(over < under, over, Select(over > under, -under, of_tie));
  return Select(BitsOf(x) < 0, -rest, rest);
}

Scalar NextAfter(In x, In y) {
  const Scalar next = FloatOf(BitsOf(x) + Select((x < y) == (x > 0), int64_t{1}, int64_t{-1}));
  const Scalar moved = Select(x == 0, CopySign(std::numeric_limits<double>::denorm_min(), y), next);
  return Select(x == y, y, Select(x < y || x > y, moved, x + y));
}

Scalar Ulp(In x) {
  const Scalar size = Abs(x);
  const Scalar next = FloatOf(BitsOf(size) + 1);
  const Scalar gap = Select(next < kInfinity, next - size, size - FloatOf(BitsOf(size) - 1));
  return Select(size < kInfinity, gap, size);
}

// The two parts of frexp.
Scalar ExponentOf(In x) {
  constexpr int64_t kLift = 64;
  const Scalar subnormal = Abs(x) < std::numeric_limits<double>::min();
  const Scalar field = BitsOf(Abs(Select(subnormal, x * 0x1p64, x))) >> kFractionBits;
  return Select(x != 0 && Abs(x) < kInfinity,
                field - Select(subnormal, kBias - 1 + kLift, kBias - 1), 0);
}

// In two steps, since 2 to the `power` may not be a float. The first must be exact.
Scalar Scaled(In x, In power) {
  static constexpr int64_t kLongestStep = 1000;
  const auto step = [](In wanted) { return Min(Max(wanted, -kLongestStep), kLongestStep); };
  const auto factor = [](In n) { return FloatOf((n + kBias) << kFractionBits); };
  return x * factor(step(power)) * factor(step(power - step(power)));
}

Scalar MantissaOf(In x) { return Scaled(x, -ExponentOf(x)); }

Scalar LoadExponent(In x, In power) {
  constexpr int64_t kPastAnyFloat = 4096;
  return Scaled(MantissaOf(x), ExponentOf(x) + Min(Max(power, -kPastAnyFloat), kPastAnyFloat));
}

// The two parts of modf.
Scalar WholePartOf(In x) { return CopySign(Floor(Abs(x)), x); }
Scalar FractionOf(In x) { return CopySign(Select(Abs(x) == kInfinity, 0, x - WholePartOf(x)), x); }

Scalar IsClose(In a, In b, In relative, In absolute) {
  Require(!(relative < 0) && !(absolute < 0), "a tolerance of isclose() is negative");
  const Scalar larger = Max(Abs(a), Abs(b));
  const Scalar gap = Abs(a - b);
  return a == b || (larger < kInfinity && (gap <= relative * larger || gap <= absolute));
}

// clang-format off
const Functions& RealFunctions() {
  static const Functions kFunctions = {
      {"float", [](In x) { return x; }},      {"fabs", [](In x) { return Abs(x); }},
      {"sqrt", [](In x) { return Sqrt(x); }}, {"exp", [](In x) { return Exp(x); }},
      {"log", [](In x) { return Log(x); }},   {"tanh", [](In x) { return Tanh(x); }},
      {"erf", [](In x) { return Erf(x); }},   {"sin", [](In x) { return Sin(x); }},
      {"cos", [](In x) { return Cos(x); }},   {"tan", [](In x) { return Sin(x) / Cos(x); }},
      {"log2", [](In x) { return LogInBase(x, 2, std::numbers::ln2); }},
      {"log10", [](In x) { return LogInBase(x, 10, std::numbers::ln10); }},
      {"degrees", [](In x) { return x * (180 / std::numbers::pi); }},
      {"radians", [](In x) { return x * (std::numbers::pi / 180); }}, {"ulp", Ulp},
      {"exp2", ByLibrary<Special::kExp2>},    {"expm1", ByLibrary<Special::kExpM1>},
      {"log1p", ByLibrary<Special::kLog1P>},  {"cbrt", ByLibrary<Special::kCbrt>},
      {"asin", ByLibrary<Special::kAsin>},    {"acos", ByLibrary<Special::kAcos>},
      {"atan", ByLibrary<Special::kAtan>},    {"sinh", ByLibrary<Special::kSinh>},
      {"cosh", ByLibrary<Special::kCosh>},    {"asinh", ByLibrary<Special::kAsinh>},
      {"acosh", ByLibrary<Special::kAcosh>},  {"atanh", ByLibrary<Special::kAtanh>},
      {"erfc", ByLibrary<Special::kErfc>},    {"gamma", ByLibrary<Special::kGamma>},
      {"lgamma", ByLibrary<Special::kLogGamma>}};
  return kFunctions;
}

const std::map<std::string_view, Scalar (*)(In, In)>& FunctionsOfTwo() {
  static const std::map<std::string_view, Scalar (*)(In, In)> kFunctions = {
      {"log", [](In x, In base) { return Log(x) / Log(base); }},
      {"atan2", [](In y, In x) { return Atan2(y, x); }}, {"fmod", [](In x, In y) { return x % y; }},
      {"hypot", Hypot}, {"copysign", CopySign}, {"remainder", Remainder}, {"nextafter", NextAfter}};
  return kFunctions;
}

const Functions& Predicates() {
  static const Functions kFunctions = {
      {"isnan", [](In x) { return !(x <= kInfinity); }},
      {"isinf", [](In x) { return Abs(x) == kInfinity; }},
      {"isfinite", [](In x) { return Abs(x) < kInfinity; }}};
  return kFunctions;
}

const Functions& Roundings() {
  static const Functions kFunctions = {
      {"int", [](In x) { return x; }},          {"trunc", [](In x) { return x; }},
      {"floor", [](In x) { return Floor(x); }}, {"ceil", [](In x) { return Ceil(x); }},
      {"round", [](In x) { return Round(x); }}};
  return kFunctions;
}
// clang-format on

Num AsFloat(Stage& stage, const Object& object) {
  return Convert(stage, AsReal(stage, object), kPythonFloat);
}

Num RoundToInteger(Stage& stage, UnaryFunction round, const Object& object) {
  const Num number = AsNumber(stage, object);
  if (number.type.kind() <= DTypeKind::kInteger) return Convert(stage, number, kPythonInt);
  const Num whole = stage.Apply(kPythonFloat, round, AsFloat(stage, number));
  stage.Require(stage.Apply(
                    kPythonBool, [](In x) { return x >= -0x1p63 && x < 0x1p63; }, whole),
                "NaN, an infinity or a number of over 63 bits can't become an integer");
  return Convert(stage, whole, kPythonInt);
}

Num Distance(Stage& stage, std::span<const Object> points) {
  const SequencePointer p = SequenceOf(stage, points[0]);
  const SequencePointer q = SequenceOf(stage, points[1]);
  stage.Require(Compare(stage, "==", p->length, q->length), "the points differ in length");
  Cell* distance = stage.NewCell(Known(0.0));
  const Num shorter =
      Choose(stage, Compare(stage, "<", p->length, q->length), p->length, q->length);
  const Sequence axes{shorter, [](const Num& axis) { return axis; }, p->unroll || q->unroll};
  ForEach(stage, stage.NewCell(FlowNumber(Flow::kOnward)), axes, [&](const Object& axis) {
    const Num from = AsFloat(stage, p->at(std::get<Num>(axis)));
    const Num gap = Binary(stage, "-", from, AsFloat(stage, q->at(std::get<Num>(axis))));
    stage.Write(distance, stage.Apply(kPythonFloat, &Hypot, std::get<Num>(distance->value), gap));
    return kFallsThrough;
  });
  return std::get<Num>(distance->value);
}

std::optional<Object> OfOne(Stage& stage, std::string_view name, const Object& x) {
  if (Roundings().contains(name)) return RoundToInteger(stage, Roundings().at(name), x);
  if (Predicates().contains(name))
    return stage.Apply(kPythonBool, Predicates().at(name), AsFloat(stage, x));
  if (RealFunctions().contains(name))
    return stage.Apply(kPythonFloat, RealFunctions().at(name), AsFloat(stage, x));
  if (name != "modf" && name != "frexp") return std::nullopt;
  const Num real = AsFloat(stage, x);
  if (name == "modf") {
    return stage.NewList({stage.Apply(kPythonFloat, &FractionOf, real),
                          stage.Apply(kPythonFloat, &WholePartOf, real)});
  }
  return stage.NewList(
      {stage.Apply(kPythonFloat, &MantissaOf, real), stage.Apply(kPythonInt, &ExponentOf, real)});
}

}  // namespace

Scalar Hypot(In a, In b) { return Abs(Complex(a, b)); }

Scalar CopySign(In a, In b) {
  const DType bits = b.Type() == DType::kFloat32 ? DType::kInt32 : DType::kInt64;
  return Select(BitCast(b, bits) < 0, -Abs(a), Abs(a));
}

std::optional<Object> CallOnFloats(Stage& stage, std::string_view name,
                                   std::span<const Object> arguments) {
  if (arguments.size() == 1) return OfOne(stage, name, arguments[0]);
  if (name == "dist") return Distance(stage, arguments);
  if (name != "pow" && name != "ldexp" && name != "isclose" && !FunctionsOfTwo().contains(name))
    return std::nullopt;
  const Num a = AsFloat(stage, arguments[0]);
  if (name == "ldexp")
    return stage.Apply(kPythonFloat, &LoadExponent, a, AsInteger(stage, arguments[1]));
  const Num b = AsFloat(stage, arguments[1]);
  if (name == "pow") return Binary(stage, "**", a, b);
  if (name != "isclose") return stage.Apply(kPythonFloat, FunctionsOfTwo().at(name), a, b);
  const Num relative = AsFloat(stage, arguments[2]);
  return stage.Apply(kPythonBool, &IsClose, a, b, relative, AsFloat(stage, arguments[3]));
}

}  // namespace einloom::ops::body
