// Operators that work on each element alone. Tanh, Sigmoid and casts are in terms/map_code.cc.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/ranges/peer/rules.h"

namespace einloom::ranges::peer {
namespace {

using ops::Term;
using X = const ops::Scalar&;

// In multiples of Format::unit. The worst that was measured is Asin's 6.4.
constexpr double kLibraryError = 8;
// The fusions of GELU take a constant that is within a relative 1e-5 of the right one for that.
// The argument of the Tanh has up to three such.
constexpr double kGeluConstantsError = 4e-5;

// einloom makes these of other functions, whose bounds may be tighter than a library's error.
void FromLibrary(Call& call) {
  Term& y = call.results[0];
  if (IsFloat(y)) y = Loosen(y, {kLibraryError * UnitOf(y)});
}

// The peer takes exp(x) - 1 as it is written, which cancels near 0.
void ExponentialUnit(Call& call) {
  const ops::TypedNode& node = call.node;
  const double alpha = node.Float("alpha");
  const double gamma = node.HasAttribute("gamma") ? node.Float("gamma") : 1;
  const double divisor = Is(&call.op, {"Celu"}) ? alpha : 1;
  const auto unit = [=](X x) { return gamma * Select(x < 0, alpha * (Exp(x / divisor) - 1), x); };
  call.results[0] = Between(call.results[0], Map(unit, Widened(node[0])));
}

// With the Tanh that ONNX writes, and with constants that are no more exact than a float32.
void Gelu(Call& call) {
  static constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Term x = Widened(call.node[0]);
  const bool exact = call.node.String("approximate") == "none";
  const auto argument = [exact](X v) {
    // Both functions are flat from here on, and the cube would overflow.
    constexpr double kFlat = 32;
    const ops::Scalar near = Min(Max(v, -kFlat), kFlat);
    return exact ? near * (1 / std::numbers::sqrt2)
                 : near * (kScale + kScale * 0.044715 * (near * near));
  };
  const DType constants =
      call.node[0].dtype() == DType::kFloat16 ? DType::kFloat16 : DType::kFloat32;
  const double error = FormatOf(constants).unit + kLibraryError * FormatOf(DType::kFloat32).unit;
  const Term inner = Loosen(Map(argument, x), {2 * error});
  const auto gelu = [exact](X v, X u) { return 0.5 * v * (1 + (exact ? Erf(u) : Tanh(u))); };
  const Term theirs = Map(gelu, x, inner);
  call.results[0] =
      Between(call.results[0], call.node.Has(1) ? theirs * Widened(call.node[1]) : theirs);
}

// The peer multiplies for squares and cubes only.
void Power(Call& call) {
  const Term& exponent = call.node[1];
  Term& y = call.results[0];
  if (!IsFloat(y)) {
    // It goes by way of float64, where a negative power of 0 is infinite.
    const Interval base = call.InputHull(0);
    const Interval powers = call.InputHull(1);
    const bool exact =
        (powers.lo >= 0 || base.lo > 0 || base.hi < 0) &&
        std::pow(base.Magnitude(), powers.hi) < std::min(0x1p53, FormatOf(y.dtype()).most);
    if (!exact) y = OrElse(y, AnyNumber(y.dtype()));
  } else if (exponent.IsConstant() && exponent.count() == 1) {
    const double power = exponent.Reals()[0];
    if (power != 0 && power != 1 && power != 2 && power != 3)
      y = Loosen(y, {kFunctionError * UnitOf(y)});
  }
}

// The optimiser removes a node whose constant, as a float32, would change nothing.
void Neutral(Call& call) {
  Term& y = call.results[0];
  if (y.dtype() != DType::kFloat64) return;
  const double neutral = Is(&call.op, {"Add", "Sub"}) ? 0 : 1;
  for (size_t i = Is(&call.op, {"Add", "Mul"}) ? 0 : 1; i < 2; ++i) {
    if (call.node[i].count() != 1 || !call.around.neighbours.IsFixed(call.op.inputs[i])) continue;
    const Interval hull = call.InputHull(i);
    if (Contains(hull, Point(neutral)) || RoundNearest(hull.lo, DType::kFloat32) > neutral ||
        RoundNearest(hull.hi, DType::kFloat32) < neutral)
      continue;
    y = Between(y, call.node[1 - i]);
    call.note = "drops a node whose constant would change nothing in float32";
  }
}

// The peer's result passes through float32, whatever its type.
void Shrink(Call& call) {
  Term& y = call.results[0];
  if (ElementSize(y.dtype()) > 2 && y.dtype() != DType::kFloat32)
    y = Between(y, Cast(y, DType::kFloat32));
}

// It may pick an unrounded float16, which is rounded if it is an output.
void Where(Call& call) {
  Term& y = call.results[0];
  if (y.dtype() == DType::kFloat16) y = Cast(Widened(y), y.dtype());
}

bool IsInGelu(const Call& call) {
  const Neighbours& neighbours = call.around.neighbours;
  const auto is_mul = [](const model::Op* op) { return Is(op, {"Mul"}); };
  return Is(neighbours.MakerOf(call.op.inputs[0]), {"Div", "Mul"}) &&
         std::ranges::any_of(neighbours.ReadersOf(call.op.outputs[0]), [&](const model::Op* op) {
           return Is(op, {"Add"}) && !op->outputs.empty() &&
                  std::ranges::any_of(neighbours.ReadersOf(op->outputs[0]), is_mul);
         });
}

}  // namespace

void LoosenFunctionOperands(Call& call) {
  if (Is(&call.op, {"Erf", "Tanh"}) && call.node.Has(0) && IsFloat(call.node[0]) &&
      !call.op.outputs.empty() && IsInGelu(call))
    call.node.inputs[0] = Loosen(call.node[0], {kGeluConstantsError});
}

void AddFunctions(Rules& rules) {
  for (const char* name : {"Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Expm1",
                           "Log1p", "Mish", "Sinh", "Softplus", "Softsign", "Tan"})
    rules.emplace(name, FromLibrary);
  for (const char* name : {"Celu", "Elu", "Selu"}) rules.emplace(name, ExponentialUnit);
  for (const char* name : {"Add", "Div", "Mul", "Sub"}) rules.emplace(name, Neutral);
  for (const char* name : {"GeGLU", "Gelu"}) rules.emplace(name, Gelu);
  rules.emplace("Pow", Power);
  rules.emplace("Shrink", Shrink);
  rules.emplace("Where", Where);
}

}  // namespace einloom::ranges::peer
