// Operators that work on each element alone.
#include <numbers>
#include <string>

#include "engine/ops/onnx/tensor/functions.h"
#include "engine/ops/onnx/tensor/narrowing.h"
#include "engine/ops/onnx/tensor/power.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

using X = const Scalar&;
using Numbers = std::vector<double>;
using A = const Numbers&;

// `function` also gets the float attributes with these names. Its result is converted to the type
// that the rule found, which matters where floats stand in for integers.
Definition Unary(const std::function<Scalar(X, A)>& function,
                 const std::vector<std::string>& attributes) {
  return {.define = [=](const TypedNode& node) {
    Numbers numbers;
    numbers.reserve(attributes.size());
    for (const std::string& name : attributes) numbers.push_back(node.Float(name));
    const DType dtype = node.results[0].dtype;
    return Terms{Map([=](X x) { return Cast(function(x, numbers), dtype); }, node[0])};
  }};
}

Definition Unary(Scalar (*function)(X)) {
  return Unary([function](X x, A /*none*/) { return function(x); }, {});
}

// From the left, over all the inputs.
Term Fold(Scalar (*function)(X, X), const Terms& inputs) {
  Term result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = Map(function, result, inputs[i]);
  return result;
}

Definition Binary(Scalar (*function)(X, X)) {
  return {
      .define = [function](const TypedNode& node) { return Terms{Fold(function, node.inputs)}; }};
}

Scalar Plus(X a, X b) { return a + b; }
Scalar Least(X a, X b) { return Min(a, b); }
Scalar Greatest(X a, X b) { return Max(a, b); }
Scalar WithinUnit(X x) { return Min(Max(x, 0), 1); }
Scalar Elu(X x, double alpha) { return Select(x < 0, alpha * ExpM1OfNegative(x), x); }

Scalar Sign(X x) {
  return Select(x > 0, value::Cast(1, x.Type()), Select(x < 0, value::Cast(-1, x.Type()), x));
}

Scalar Shrink(X x, A a) { return Select(x < -a[0], x + a[1], Select(x > a[0], x - a[1], 0)); }

Term Gelu(const TypedNode& node) {
  if (node.String("approximate") == "none") {
    return Map([](X x) { return 0.5 * x * (1 + Erf(x * (1 / std::numbers::sqrt2))); }, node[0]);
  }
  // (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is cheaper and doesn't cancel.
  static constexpr double kScale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return Map([](X x) { return x / (1 + Exp(x * (kScale + kScale * 0.044715 * x * x))); }, node[0]);
}

Term IsInf(const TypedNode& node) {
  const bool below = Flag(node, "detect_negative");
  const bool above = Flag(node, "detect_positive");
  return Map([=](X x) { return (x == -kInfinity && below) || (x == kInfinity && above); }, node[0]);
}

Term Clip(const TypedNode& node) {
  Term x = node[0];
  const auto limit = [&](std::string_view name, size_t input, Scalar (*function)(X, X)) {
    if (node.HasAttribute(name)) x = Map(function, x, Full(x.dtype(), {}, node.Float(name)));
    if (node.Has(input)) x = Map(function, x, Reshape(node[input], {}));
  };
  limit("min", 1, Greatest);
  limit("max", 2, Least);
  return x;
}

Term Mean(const TypedNode& node) {
  const auto count = static_cast<double>(node.inputs.size());
  return Map([count](X sum) { return sum / count; }, Fold(Plus, node.inputs));
}

Term Remainder(const TypedNode& node) {
  if (Flag(node, "fmod")) return Fold([](X a, X b) { return a % b; }, node.inputs);
  return Fold([](X a, X b) { return Mod(a, b); }, node.inputs);
}

Term Shift(const TypedNode& node) {
  if (node.String("direction") == "LEFT") return Fold([](X a, X b) { return a << b; }, node.inputs);
  return Fold([](X a, X b) { return a >> b; }, node.inputs);
}

Term Convert(const TypedNode& node) {
  const graph::NarrowType* narrow = NarrowTypeIn(node, "to");
  return narrow != nullptr ? Narrowed(node, node[0], *narrow)
                           : Cast(node[0], node.results[0].dtype);
}

Term Reinterpret(const TypedNode& node) {
  const DType dtype = node.results[0].dtype;
  if (dtype == DType::kBool || node[0].dtype() == DType::kBool) return Cast(node[0], dtype);
  return Map([dtype](X x) { return BitCast(x, dtype); }, node[0]);
}

Term SwishOfFirst(const TypedNode& node) {
  return Map([alpha = node.Float("alpha")](X x) { return Swish(x, alpha); }, node[0]);
}

void AddArithmetic(Definitions& all) {
  all["Abs"] = Unary([](X x) { return Abs(x); });
  all["Neg"] = Unary([](X x) { return -x; });
  all["Sign"] = Unary(Sign);
  all["Floor"] = Unary([](X x) { return Floor(x); });
  all["Ceil"] = Unary([](X x) { return Ceil(x); });
  all["Round"] = Unary([](X x) { return Round(x); });
  all["Reciprocal"] = Unary([](X x) { return 1 / x; });
  all["Sqrt"] = Unary([](X x) { return Sqrt(x); });
  all["Exp"] = Unary([](X x) { return Exp(x); });
  all["Log"] = Unary([](X x) { return Log(x); });
  all["Expm1"] = Unary(ExpM1);
  all["Log1p"] = Unary(Log1P);
  all["Erf"] = Unary([](X x) { return Erf(x); });
  all["Add"] = all["Sum"] = Binary(Plus);
  all["Sub"] = Binary([](X a, X b) { return a - b; });
  all["Mul"] = Binary([](X a, X b) { return a * b; });
  all["Div"] = Binary([](X a, X b) { return a / b; });
  all["Min"] = Binary(Least);
  all["Max"] = Binary(Greatest);
  all["Mean"] = {.define = Single(Mean)};
  all["Mod"] = {.define = Single(Remainder)};
  all["Pow"] = {.define = Single([](const TypedNode& node) { return Power(node[0], node[1]); })};
  all["Clip"] = {.define = Single(Clip)};
  // By way of float32, a float64 would be rounded twice.
  all["Cast"] = all["CastLike"] = {.define = Single(Convert), .takes_halves = true};
  all["BitCast"] = {.define = Single(Reinterpret), .takes_halves = true};
}

void AddLogic(Definitions& all) {
  all["Equal"] = Binary([](X a, X b) { return a == b; });
  all["Less"] = Binary([](X a, X b) { return a < b; });
  all["Greater"] = Binary([](X a, X b) { return a > b; });
  all["LessOrEqual"] = Binary([](X a, X b) { return a <= b; });
  all["GreaterOrEqual"] = Binary([](X a, X b) { return a >= b; });
  all["IsNaN"] = Unary([](X x) { return x != x; });  // NOLINT(misc-redundant-expression)
  all["IsInf"] = {.define = Single(IsInf)};
  all["Not"] = all["BitwiseNot"] = Unary([](X x) { return ~x; });
  all["And"] = all["BitwiseAnd"] = Binary([](X a, X b) { return a & b; });
  all["Or"] = all["BitwiseOr"] = Binary([](X a, X b) { return a | b; });
  all["Xor"] = all["BitwiseXor"] = Binary([](X a, X b) { return a ^ b; });
  all["BitShift"] = {.define = Single(Shift)};
  all["Where"] = {.define = Single([](const TypedNode& n) { return Where(n[0], n[1], n[2]); }),
                  .takes_halves = true};
}

void AddTrigonometry(Definitions& all) {
  all["Sin"] = Unary([](X x) { return Sin(x); });
  all["Cos"] = Unary([](X x) { return Cos(x); });
  all["Tan"] = Unary([](X x) { return Sin(x) / Cos(x); });
  all["Asin"] = Unary(Asin);
  all["Acos"] = Unary(Acos);
  all["Atan"] = Unary([](X x) { return Atan2(x, 1); });
  all["Sinh"] = Unary(Sinh);
  all["Cosh"] = Unary(Cosh);
  all["Tanh"] = Unary([](X x) { return Tanh(x); });
  all["Asinh"] = Unary(Asinh);
  all["Acosh"] = Unary(Acosh);
  all["Atanh"] = Unary(Atanh);
}

void AddActivations(Definitions& all) {
  all["Relu"] = Unary([](X x) { return Select(x < 0, 0, x); });
  all["LeakyRelu"] = Unary([](X x, A a) { return Select(x < 0, a[0] * x, x); }, {"alpha"});
  all["PRelu"] = Binary([](X x, X slope) { return Select(x < 0, slope * x, x); });
  all["ThresholdedRelu"] = Unary([](X x, A a) { return Select(x > a[0], x, 0); }, {"alpha"});
  all["Sigmoid"] = Unary([](X x) { return 1 / (1 + Exp(-x)); });
  all["HardSigmoid"] =
      Unary([](X x, A a) { return WithinUnit(a[0] * x + a[1]); }, {"alpha", "beta"});
  all["HardSwish"] = Unary([](X x) { return x * WithinUnit(x * (1.0 / 6) + 0.5); });
  all["Elu"] = Unary([](X x, A a) { return Elu(x, a[0]); }, {"alpha"});
  all["Selu"] = Unary([](X x, A a) { return a[1] * Elu(x, a[0]); }, {"alpha", "gamma"});
  all["Celu"] = Unary([](X x, A a) { return Select(x < 0, a[0] * ExpM1(x / a[0]), x); }, {"alpha"});
  all["Gelu"] = {.define = Single(Gelu)};
  all["GeGLU"] = {.define = Single([](const TypedNode& n) { return Gelu(n) * n[1]; })};
  all["Swish"] = {.define = Single(SwishOfFirst)};
  all["SwiGLU"] = {.define = Single([](const TypedNode& n) { return SwishOfFirst(n) * n[1]; })};
  all["Softplus"] = Unary(Softplus);
  all["Softsign"] = Unary([](X x) { return x / (1 + Abs(x)); });
  all["Mish"] = Unary([](X x) { return x * Tanh(Softplus(x)); });
  all["Shrink"] = Unary(Shrink, {"lambd", "bias"});
}

}  // namespace

void AddElementwise(Definitions& all) {
  AddArithmetic(all);
  AddLogic(all);
  AddTrigonometry(all);
  AddActivations(all);
}

}  // namespace einloom::ops::tensor
