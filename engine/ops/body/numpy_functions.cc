#include "engine/ops/body/numpy_functions.h"

#include <map>
#include <numbers>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/builtins.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/math_functions.h"
#include "engine/ops/onnx/tensor/functions.h"
#include "engine/value/operators.h"
#include "engine/value/special.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using value::Special;
using In = const Scalar&;
using OfOne = Scalar (*)(In);
using OfTwo = Scalar (*)(In, In);

template <Special kFunction>
Scalar ByLibrary(In x) {
  return Evaluate(kFunction, x);
}

// A call of the C library doesn't vectorise, so a float32 takes a formula.
template <Special kFunction, OfOne kFormula>
Scalar ByFormula(In x) {
  if (x.Type() != DType::kFloat32) return Evaluate(kFunction, x);
  return StandingFor(kFunction, x, kFormula(x));
}

// These three go through float64, which makes them exact at the powers of their base.
Scalar Exp2(In x) { return Cast<float>(Exp(Cast<double>(x) * std::numbers::ln2)); }
Scalar Log2(In x) { return Cast<float>(Log(Cast<double>(x)) * std::numbers::log2e); }
Scalar Log10(In x) { return Cast<float>(Log(Cast<double>(x)) * std::numbers::log10e); }

Scalar Cosh(In x) { return Max(tensor::Cosh(x), 1); }

Scalar LogAddExp(In a, In b) {
  const Scalar gap = Select(a == b, 0, -Abs(a - b));
  return Max(a, b) + ByFormula<Special::kLog1P, tensor::Log1P>(Exp(gap));
}

// clang-format off
const std::map<std::string_view, OfOne>& FunctionsOfOneFloat() {
  static const std::map<std::string_view, OfOne> kFunctions = {
      {"exp", [](In x) { return Exp(x); }},   {"log", [](In x) { return Log(x); }},
      {"sqrt", [](In x) { return Sqrt(x); }}, {"tanh", [](In x) { return Tanh(x); }},
      {"sin", [](In x) { return Sin(x); }},   {"cos", [](In x) { return Cos(x); }},
      {"erf", [](In x) { return Erf(x); }},   {"fabs", [](In x) { return Abs(x); }},
      {"rint", [](In x) { return Round(x); }},
      {"exp2", ByFormula<Special::kExp2, Exp2>},
      {"log2", ByFormula<Special::kLog2, Log2>},
      {"log10", ByFormula<Special::kLog10, Log10>},
      {"expm1", ByFormula<Special::kExpM1, tensor::ExpM1>},
      {"log1p", ByFormula<Special::kLog1P, tensor::Log1P>},
      {"sinh", ByFormula<Special::kSinh, tensor::Sinh>},
      {"cosh", ByFormula<Special::kCosh, Cosh>},
      {"arcsinh", ByFormula<Special::kAsinh, tensor::Asinh>},
      {"arccosh", ByFormula<Special::kAcosh, tensor::Acosh>},
      {"arctanh", ByFormula<Special::kAtanh, tensor::Atanh>},
      {"cbrt", ByLibrary<Special::kCbrt>},    {"tan", ByLibrary<Special::kTan>},
      {"arcsin", ByLibrary<Special::kAsin>},  {"arccos", ByLibrary<Special::kAcos>},
      {"arctan", ByLibrary<Special::kAtan>}};
  return kFunctions;
}

// They leave an integer as it is.
const std::map<std::string_view, OfOne>& Roundings() {
  static const std::map<std::string_view, OfOne> kFunctions = {
      {"floor", [](In x) { return Floor(x); }}, {"ceil", [](In x) { return Ceil(x); }},
      {"trunc", [](In x) { return Select(x < 0, Ceil(x), Floor(x)); }}};
  return kFunctions;
}

const std::map<std::string_view, OfTwo>& FunctionsOfTwoFloats() {
  static const std::map<std::string_view, OfTwo> kFunctions = {
      {"arctan2", [](In a, In b) { return Atan2(a, b); }}, {"hypot", Hypot},
      {"copysign", CopySign}, {"logaddexp", LogAddExp}};
  return kFunctions;
}

const std::map<std::string_view, OfTwo>& FunctionsOfTwoReals() {
  static const std::map<std::string_view, OfTwo> kFunctions = {
      {"maximum", [](In a, In b) { return Max(a, b); }},
      {"minimum", [](In a, In b) { return Min(a, b); }},
      {"fmod", [](In a, In b) { return a % b; }}};
  return kFunctions;
}
// clang-format on

Num Strong(Num number) {
  number.type.weak = false;
  return number;
}

// The narrowest float that NumPy takes an integer to.
DType FloatFor(DType dtype) {
  if (KindOf(dtype) >= DTypeKind::kFloat) return dtype;
  if (ElementSize(dtype) == 1) return DType::kFloat16;
  return ElementSize(dtype) == 2 ? DType::kFloat32 : DType::kFloat64;
}

// A 16-bit float is rounded only at the end.
template <typename F, typename... Nums>
Num OnFloats(Stage& stage, DType dtype, F function, const Nums&... operands) {
  const DType working = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  return stage.Apply(
      {dtype, false},
      [=](const auto&... x) { return Cast(function(Cast(Cast(x, dtype), working)...), dtype); },
      operands...);
}

Num OfTwoReals(Stage& stage, std::string_view name, const Num& a, const Num& b) {
  const DType dtype = Common(a.type, b.type).dtype;
  if (const auto found = FunctionsOfTwoFloats().find(name); found != FunctionsOfTwoFloats().end())
    return OnFloats(stage, FloatFor(dtype), found->second, a, b);
  const Num first = ConvertToElement(stage, a, dtype);
  return stage.Apply(first.type, FunctionsOfTwoReals().at(name), first,
                     ConvertToElement(stage, b, dtype));
}

Num Clip(Stage& stage, std::span<const Object> arguments) {
  Num x = AsReal(stage, arguments[0]);
  for (const size_t end : {1, 2}) {
    if (std::holds_alternative<None>(arguments[end])) continue;
    x = OfTwoReals(stage, end == 1 ? "maximum" : "minimum", x, AsReal(stage, arguments[end]));
  }
  return Strong(x);
}

Num Where(Stage& stage, std::span<const Object> arguments) {
  const Num condition = TruthOf(stage, arguments[0]);
  const Num yes = AsNumber(stage, arguments[1]);
  const Num no = AsNumber(stage, arguments[2]);
  const NumType type{Common(yes.type, no.type).dtype, false};
  const Num first = Convert(stage, yes, type);
  return Choose(stage, condition, first, Convert(stage, no, type));
}

Scalar Sign(In x) {
  const Scalar sign = Cast(x > 0, x.Type()) - Cast(x < 0, x.Type());
  return Select(x == x, sign, x);  // NOLINT(misc-redundant-expression): NaN stays.
}

std::optional<Num> OfAnyNumbers(Stage& stage, std::string_view name,
                                std::span<const Object> arguments) {
  if (name == "where") return Where(stage, arguments);
  if (name == "clip") return Clip(stage, arguments);
  if (name == "abs" || name == "isnan" || name == "isinf" || name == "isfinite")
    return Strong(std::get<Num>(CallBuiltin(stage, name, arguments)));
  if (name != "astype" && name != "square" && name != "power") return std::nullopt;
  const Num x = AsNumber(stage, arguments[0]);
  if (name == "astype") return ConvertToElement(stage, x, AsElementType(stage, arguments[1]));
  const Num exponent = name == "square" ? Int(2) : AsNumber(stage, arguments[1]);
  return Binary(stage, "**", x.type.weak && exponent.type.weak ? Strong(x) : x, exponent);
}

}  // namespace

Num CallNumpy(Stage& stage, std::string_view name, std::span<const Object> arguments) {
  if (const std::optional<Num> result = OfAnyNumbers(stage, name, arguments)) return *result;
  const auto real = [&](size_t which) { return AsReal(stage, arguments[which]); };
  if (FunctionsOfTwoFloats().contains(name) || FunctionsOfTwoReals().contains(name)) {
    const Num first = real(0);
    return OfTwoReals(stage, name, first, real(1));
  }
  if (const auto found = FunctionsOfOneFloat().find(name); found != FunctionsOfOneFloat().end()) {
    const Num x = real(0);
    return OnFloats(stage, FloatFor(x.type.dtype), found->second, x);
  }
  if (name != "sign" && !Roundings().contains(name))
    stage.Fail("a body that works on one element at a time can't call np.{}()", name);
  const Num x = Strong(real(0));
  if (name == "sign") return stage.Apply(x.type, &Sign, x);
  return x.type.kind() < DTypeKind::kFloat ? x : stage.Apply(x.type, Roundings().at(name), x);
}

}  // namespace einloom::ops::body
