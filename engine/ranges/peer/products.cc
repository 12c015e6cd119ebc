// The optimiser moves constant scales across a product or into its weights, starts its sum from a
// bias or a residual, and runs it on integers if its operands were quantised. Each term of the sum
// is then rounded otherwise, which is bounded as a small change of an operand. So a sum of terms of
// one sign keeps that sign.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "engine/graph/visit.h"
#include "engine/ranges/peer/rules.h"

namespace einloom::ranges::peer {
namespace {

using ops::Term;
using Nodes = std::vector<const model::Op*>;

// No model has so many scales and biases in a row, and the limit keeps the work linear.
constexpr size_t kLongestChain = 64;
// To make a BatchNormalization's scale and apply it. A Mul or a Div takes fewer.
constexpr double kRoundingsPerStep = 6;
constexpr size_t kVariance = 4;  // Among its inputs.

bool IsProduct(const model::Op* op) {
  return Is(op, {"Conv", "Gemm", "MatMul"}) && op->inputs.size() >= 2 && !op->outputs.empty();
}

bool IsScale(const model::Op* op) { return Is(op, {"BatchNormalization", "Div", "Mul"}); }

// The operand of a node that only scales or shifts it by constants.
std::optional<size_t> OperandOfStep(const model::Op* op, const Neighbours& neighbours) {
  if ((!IsScale(op) && !Is(op, {"Add", "Sum"})) || op->outputs.empty()) return std::nullopt;
  // It may not have been checked, or have failed in a branch that never runs.
  if (op->inputs.size() < (Is(op, {"BatchNormalization"}) ? kVariance + 1 : 2)) return std::nullopt;
  const auto varies = [&](TensorId id) { return !neighbours.IsFixed(id); };
  if (std::ranges::count_if(op->inputs, varies) != 1) return std::nullopt;
  const size_t operand = std::ranges::find_if(op->inputs, varies) - op->inputs.begin();
  if (operand > 0 && Is(op, {"BatchNormalization", "Div"})) return std::nullopt;
  return operand;
}

// The steps that lead to a tensor, from the last back, and the node before them.
struct Chain {
  Nodes steps;
  const model::Op* head = nullptr;
};

Chain ChainTo(TensorId id, const Neighbours& neighbours, bool only_scales = false) {
  Chain chain{{}, neighbours.MakerOf(id)};
  while (chain.steps.size() < kLongestChain && (!only_scales || Is(chain.head, {"Div", "Mul"}))) {
    const std::optional<size_t> operand = OperandOfStep(chain.head, neighbours);
    if (!operand) break;
    chain.steps.push_back(chain.head);
    chain.head = neighbours.MakerOf(chain.head->inputs[*operand]);
  }
  return chain;
}

Nodes StepsAfter(const model::Op& op, const Neighbours& neighbours) {
  Nodes steps = {&op};
  for (size_t i = 0; i < steps.size() && steps.size() <= kLongestChain; ++i) {
    for (const model::Op* reader : neighbours.ReadersOf(steps[i]->outputs[0])) {
      if (OperandOfStep(reader, neighbours)) steps.push_back(reader);
    }
  }
  steps.erase(steps.begin());
  return steps;
}

Nodes ScalesBefore(const model::Op& product, size_t input, const Neighbours& neighbours) {
  return Is(&product, {"MatMul"}) ? ChainTo(product.inputs[input], neighbours, true).steps
                                  : Nodes();
}

// The most terms in each of its sums, or 0 if that isn't known.
double DepthOf(const model::Op& product, const Call& call) {
  const Term x = call.TermOf(product.inputs[0]);
  const Term weights = call.TermOf(product.inputs[1]);
  if (!IsFloat(x) || !weights || x.rank() == 0 || weights.rank() == 0 || weights.count() == 0)
    return 0;
  if (Is(&product, {"Conv"}))
    return static_cast<double>(weights.count()) / static_cast<double>(weights.size(0));
  const bool may_transpose = Is(&product, {"Gemm"}) && x.rank() > 1;
  return static_cast<double>(may_transpose ? std::max(Greatest(x.size(-2)), Greatest(x.size(-1)))
                                           : Greatest(x.size(-1)));
}

// The steps after a Conv, and a BatchNormalization, are folded into the weights in their own type.
DType FoldingType(const model::Op& product, const Nodes& steps, DType dtype) {
  const bool folds = Is(&product, {"Conv"}) || std::ranges::any_of(steps, [](const auto* step) {
                       return Is(step, {"BatchNormalization"});
                     });
  return folds && dtype == DType::kFloat16 ? dtype : WorkingType(dtype);
}

double ErrorOfSteps(size_t steps, DType dtype) {
  return RoundingError(kRoundingsPerStep * static_cast<double>(steps), dtype);
}

void LoosenInput(Call& call, size_t input, const Leeway& leeway) {
  if (call.node.Has(input) && IsFloat(call.node[input]))
    call.node.inputs[input] = Loosen(call.node[input], leeway);
}

// A constant operand stays, since the bounds of a product count each of its elements.
size_t OperandToLoosen(const Call& call) { return call.node[1].IsConstant() ? 0 : 1; }

bool HasAlpha(const model::Op& product) {
  const auto* alpha = graph::FindAttribute<double>(product.node->attributes, "alpha");
  return alpha != nullptr && *alpha != 1;
}

// With quantised weights the peer quantises the other operand too, to 127 steps. If that has been
// done already, it adds pairs of products in 16 bits, which saturate as if it had 128 steps fewer.
void LoosenQuantised(Call& call) {
  constexpr double kSteps = 127;
  const Neighbours& neighbours = call.around.neighbours;
  if (Is(&call.op, {"Conv"}) || !Is(neighbours.MakerOf(call.op.inputs[1]), {"DequantizeLinear"}))
    return;
  const model::Op* left = neighbours.MakerOf(call.op.inputs[0]);
  Leeway leeway{.absolute = call.Magnitude(0) / kSteps, .keeps_zero = true};
  if (Is(left, {"DequantizeLinear"}) && left->inputs.size() > 1)
    leeway = {.absolute = (kSteps + 1) * call.HullOf(left->inputs[1]).Magnitude()};
  LoosenInput(call, 0, leeway);
}

void LoosenProduct(Call& call) {
  const model::Op& op = call.op;
  const Neighbours& neighbours = call.around.neighbours;
  const double depth = DepthOf(op, call);
  if (depth == 0) return;
  const DType dtype = call.node[0].dtype();
  const Nodes after = StepsAfter(op, neighbours);
  const DType folding = FoldingType(op, after, dtype);
  const size_t scales = std::ranges::count_if(after, IsScale) + (HasAlpha(op) ? 1 : 0) +
                        ScalesBefore(op, 0, neighbours).size() +
                        ScalesBefore(op, 1, neighbours).size();
  LoosenQuantised(call);
  if (scales > 0) LoosenInput(call, OperandToLoosen(call), {ErrorOfSteps(scales, folding)});
  LoosenInput(call, 2,
              {RoundingError(depth + 2, WorkingType(dtype)) + ErrorOfSteps(after.size(), folding)});
}

// What is added to a product may be the first term of its sum, and is scaled with it.
void LoosenAddends(Call& call) {
  const model::Op& op = call.op;
  const Neighbours& neighbours = call.around.neighbours;
  const bool norm = Is(&op, {"BatchNormalization"});
  std::vector<double> errors(call.node.inputs.size());
  for (size_t i = 0; i < (norm ? 1 : errors.size()); ++i) {
    if (!IsFloat(call.node[i])) continue;
    Chain chain = ChainTo(op.inputs[i], neighbours);
    if (!IsProduct(chain.head)) continue;
    const DType dtype = call.node[i].dtype();
    double error = RoundingError(DepthOf(*chain.head, call) + 2, WorkingType(dtype));
    if (OperandOfStep(&op, neighbours)) {
      const Nodes steps = StepsAfter(*chain.head, neighbours);
      const DType folding = FoldingType(*chain.head, steps, dtype);
      error += ErrorOfSteps(steps.size(), folding);
      // The epsilon may be subnormal, or 0.

      if (norm && folding == DType::kFloat16)
        LoosenInput(call, kVariance, {.absolute = FormatOf(folding).tiny});
    }
    for (size_t other = 0; other < errors.size(); ++other) errors[other] += other != i ? error : 0;
  }
  if (norm && errors.size() > 3 && IsFloat(call.node[0])) {
    // Even by itself it has its scale and its shift in another order.
    const double own = ErrorOfSteps(1, WorkingType(call.node[0].dtype()));
    errors = std::vector<double>{0, own, own + errors[2], own + errors[3]};
  }
  for (size_t i = 0; i < errors.size(); ++i) {
    if (errors[i] > 0) LoosenInput(call, i, {errors[i]});
  }
}

// The most that a step multiplies by, and adds.
struct Gain {
  double scale = 1;
  double shift = 0;
};

Gain GainOf(const model::Op& step, const Call& call) {
  const auto magnitude = [&](size_t i) { return call.HullOf(step.inputs[i]).Magnitude(); };
  if (Is(&step, {"BatchNormalization"})) {
    constexpr double kUsualEpsilon = 1e-5;
    const auto* epsilon = graph::FindAttribute<double>(step.node->attributes, "epsilon");
    const double least =
        call.HullOf(step.inputs[kVariance]).lo + (epsilon != nullptr ? *epsilon : kUsualEpsilon);
    return {magnitude(1) / std::sqrt(least), magnitude(2) + magnitude(3)};
  }
  if (Is(&step, {"Div"})) {
    const Interval divisor = call.HullOf(step.inputs[1]);
    // One that holds 0 is a suspect anyway, unless it has both signs. Those are never fused.
    const double least = std::max(divisor.lo, -divisor.hi);
    return {least > 0 ? 1 / least : 1};
  }
  double constants = 0;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (call.around.neighbours.IsFixed(step.inputs[i])) constants += magnitude(i);
  }
  return Is(&step, {"Mul"}) ? Gain{constants} : Gain{1, constants};
}

// In another order, the scales and the sums may overflow or underflow where the model's don't.
void MovedScales(Call& call) {
  const Neighbours& neighbours = call.around.neighbours;
  Term& y = call.results[0];
  Chain chain{{}, &call.op};
  if (!IsProduct(&call.op)) {
    if (!OperandOfStep(&call.op, neighbours)) return;
    chain = ChainTo(call.op.outputs[0], neighbours);
  }
  const double depth = IsFloat(y) && IsProduct(chain.head) ? DepthOf(*chain.head, call) : 0;
  if (depth == 0) return;
  const model::Op& product = *chain.head;
  const std::array before = {ScalesBefore(product, 0, neighbours),
                             ScalesBefore(product, 1, neighbours)};
  if (chain.steps.empty() && before[0].empty() && before[1].empty() && !HasAlpha(product)) return;

  double gain = 1;  // Of any of the scales together.
  double shift = product.inputs.size() > 2 && call.TermOf(product.inputs[2])
                     ? call.HullOf(product.inputs[2]).Magnitude()
                     : 0;
  const auto take = [&](const model::Op* step) {
    const Gain own = GainOf(*step, call);
    gain *= std::max(1.0, own.scale);
    shift += own.shift;
  };
  std::ranges::for_each(chain.steps, take);
  if (HasAlpha(product))
    gain *= std::max(1.0, std::abs(std::get<double>(product.node->attributes.at("alpha"))));
  std::array<double, 2> operands = {};  // With or without their scales.
  for (const size_t side : {0, 1}) {
    operands[side] = call.HullOf(product.inputs[side]).Magnitude();
    for (const model::Op* step : before[side]) {
      take(step);
      const TensorId unscaled = step->inputs[OperandOfStep(step, neighbours).value_or(0)];
      operands[side] = std::max(operands[side], call.HullOf(unscaled).Magnitude());
    }
  }

  const Format& format = FormatOf(FoldingType(product, chain.steps, y.dtype()));
  const double sum = depth * operands[0] * operands[1];
  const double room = 1 + ErrorOfSteps(chain.steps.size() + 1, y.dtype());
  // A weight, a term, a scale or a bias may each underflow.
  const double lost = format.tiny * gain * (depth * (operands[0] + 1) + sum + shift + 1);
  if (std::isfinite(lost)) y = Loosen(y, {.absolute = lost, .keeps_zero = true});
  const double weight = chain.steps.empty() ? 0 : operands[1];
  if (!(room * gain * std::max({1.0, weight, shift}) <= format.most &&
        room * gain * sum <= FormatOf(WorkingType(y.dtype())).most)) {
    y = OrSpoilt(y, kOverflow);
    call.note = "moves constant scales across a product, or into its weights";
  }
}

// Without VNNI, the peer adds pairs of products of a uint8 and an int8 in 16 bits, which saturate.
double SaturationError(const Call& call, size_t right) {
  if (call.node[0].dtype() != DType::kUint8 || call.node[right].dtype() != DType::kInt8) return 0;
  return std::max(0.0, 2 * call.Magnitude(0) * call.Magnitude(right) - INT16_MAX);
}

void IntegerProduct(Call& call) {
  const double pairs = std::ceil(static_cast<double>(Greatest(call.node[0].size(-1))) / 2);
  if (const double error = SaturationError(call, 1); error > 0)
    call.results[0] = Loosen(call.results[0], {.absolute = pairs * error});
}

// The scale is applied in another order, which may round a tie the other way.
void RequantisedProduct(Call& call) {
  constexpr size_t kWeights = 3;
  Term& y = call.results[0];
  y = SaturationError(call, kWeights) > 0 ? OrElse(y, AnyNumber(y.dtype()))
                                          : Loosen(y, {.absolute = 1});
}

// Between a DequantizeLinear and this, the peer runs a node on integers, with weights that it may
// have quantised itself. It also merges two quantisations in a row. Only the type bounds all that.
void Requantisation(Call& call) {
  const Neighbours& neighbours = call.around.neighbours;
  // The node may have a bias and an activation after it.
  constexpr int kMostNodes = 4;
  std::vector<TensorId> tensors = {call.op.inputs[0]};
  for (int nodes = 0; nodes < kMostNodes; ++nodes) {
    for (const TensorId id : std::exchange(tensors, {})) {
      const model::Op* maker = neighbours.MakerOf(id);
      if (maker == nullptr || neighbours.IsFixed(id)) continue;
      if (Is(maker, {"DequantizeLinear"})) {
        call.results[0] = OrElse(call.results[0], AnyNumber(call.results[0].dtype()));
        return;
      }
      // The first two are enough to tell, and keep the search small.
      tensors.insert(tensors.end(), maker->inputs.begin(),
                     maker->inputs.begin() + std::min<ptrdiff_t>(std::ssize(maker->inputs), 2));
    }
  }
}

}  // namespace

void LoosenProductOperands(Call& call) {
  if (IsProduct(&call.op)) LoosenProduct(call);
  if (Is(&call.op, {"Add", "BatchNormalization", "Sum"}) && call.node.Has(0)) LoosenAddends(call);
}

void AddProducts(Rules& rules) {
  for (const char* name : {"Add", "BatchNormalization", "Div", "Gemm", "MatMul", "Mul"})
    rules.emplace(name, MovedScales);
  for (const char* name : {"QLinearConv", "QLinearMatMul"}) rules.emplace(name, RequantisedProduct);
  rules.emplace("MatMulInteger", IntegerProduct);
  rules.emplace("QuantizeLinear", Requantisation);
}

}  // namespace einloom::ranges::peer
