// Normalisations, for which the peer has a formula of its own each.
#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ops/onnx/layers/layers.h"
#include "engine/ranges/peer/rules.h"

namespace einloom::ranges::peer {
namespace {

using ops::Axes;
using ops::AxesBetween;
using ops::Term;
using ops::layers::Mean;
using X = const ops::Scalar&;

// For the few operations that follow a sum.
constexpr double kFewRoundings = 8;

Term Root(const Term& x) {
  return Map([](X v) { return Sqrt(v); }, x);
}

Term Number(const Term& like, double number) { return ops::Full(like.dtype(), {}, number); }

struct Spread {
  Term deviation;
  Term variance;
  double count = 1;  // The greatest. Every error here grows with it.
};

Spread SpreadOf(const Term& x, const Axes& axes) {
  const Term deviation = x - Mean(x, axes);
  Spread spread{deviation, Mean(deviation * deviation, axes)};
  for (const int axis : axes) spread.count *= static_cast<double>(Greatest(x.size(axis)));
  return spread;
}

// By Welford's method, as the peer's LayerNorm has it. Step k adds d (x - m') to the sum of squares
// S, where d = x - m, and m' is m + d / k, rounded. Two bounds on the final deviations follow by
// Cauchy and Schwarz:
// - Each step rounds the mean by u |x| at most, so a deviation is at most √S + n u |x|.
// - Rounding at most doubles a step of the mean, so a deviation is at most 2 √S. The first element
//   alone may be 2 u |x| further, since the second mean may round to the second element.
Term RunningStandardized(const Term& x, const Axes& axes, double magnitude, double epsilon) {
  const Spread spread = SpreadOf(x, axes);
  const double unit = UnitOf(x);
  const Term standard = spread.deviation / Root(spread.variance + Number(x, epsilon));
  const double drift = spread.count * unit * magnitude;
  const double stretch = std::sqrt(1 + drift * drift / (spread.count * epsilon));
  const double rounding = RoundingError(spread.count + kFewRoundings, x.dtype());
  Term near = Loosen(standard, {(stretch < 2 ? stretch : 2) * (1 + rounding) - 1});
  if (stretch < 2 || !(epsilon > 0)) return near;
  Sizes after(x.rank(), 0);
  for (const int axis : axes) after[axis] = x.size(axis) - 1;
  const Term first = Pad(ops::Full(x.dtype(), Shape(x.rank(), 1), 2 * unit / std::sqrt(epsilon)),
                         Shape(x.rank(), 0), after, Number(x, 0));
  const Term excess = Map([](X v, X weight) { return Abs(v) * weight; }, x, first);
  return Between(near - excess, near + excess);
}

void LayerNormalization(Call& call) {
  const ops::TypedNode& node = call.node;
  const Term x = Widened(node[0]);
  const Axes axes = AxesBetween(ops::AxisOf(node.Int("axis"), x.rank()), x.rank());
  Term y = RunningStandardized(x, axes, call.Magnitude(0), node.Float("epsilon")) *
           Cast(node[1], x.dtype());
  if (node.Has(2)) y = y + Cast(node[2], x.dtype());
  call.results[0] = Cast(y, call.results[0].dtype());
}

// The division of (x - mean(x)) / sqrt(mean(...) + epsilon) * scale. The optimiser makes a
// LayerNorm of that, whatever the second mean is of.
void FusedLayerNormalization(Call& call) {
  const Neighbours& neighbours = call.around.neighbours;
  const auto maker = [&](const model::Op* op, size_t input, std::string_view op_type) {
    const model::Op* found = op != nullptr && input < op->inputs.size()
                                 ? neighbours.MakerOf(op->inputs[input])
                                 : nullptr;
    return Is(found, {op_type}) ? found : nullptr;
  };
  const model::Op* difference = maker(&call.op, 0, "Sub");
  const model::Op* sum = maker(maker(&call.op, 1, "Sqrt"), 0, "Add");
  if (maker(difference, 1, "ReduceMean") == nullptr || sum == nullptr || sum->inputs.size() != 2 ||
      std::ranges::none_of(neighbours.ReadersOf(call.op.outputs[0]),
                           [](const model::Op* op) { return Is(op, {"Mul"}); }))
    return;
  const size_t side = maker(sum, 0, "ReduceMean") != nullptr ? 0 : 1;
  const TensorId epsilon = sum->inputs[1 - side];
  const Term x = call.TermOf(difference->inputs[0]);
  const Term mean = call.TermOf(difference->inputs[1]);
  Term& y = call.results[0];
  if (maker(sum, side, "ReduceMean") == nullptr || !neighbours.IsFixed(epsilon) || !IsFloat(x) ||
      !mean || x.shape() != y.shape() || mean.rank() != x.rank())
    return;
  Axes axes = AxesBetween(0, x.rank());
  std::erase_if(axes, [&](int axis) { return mean.size(axis) == x.size(axis); });
  const double magnitude = call.HullOf(difference->inputs[0]).Magnitude();
  const double least = RoundNearest(call.HullOf(epsilon).lo, DType::kFloat32);
  y = Between(y, RunningStandardized(Widened(x), axes, magnitude, least));
}

// The peer has no kernel, and follows ONNX's expansion. Its variance is off by some 4 n roundings
// of the mean square: n in that, 2 n in the square of the mean, and n in the variance here.
void GroupNormalization(Call& call) {
  constexpr int64_t kDouble = 11;  // ONNX's number for the type.
  const ops::TypedNode& node = call.node;
  const bool wide = node.HasAttribute("stash_type") && node.Int("stash_type") == kDouble;
  const int64_t groups = node.Int("num_groups");
  Sizes split = node[0].shape();
  split[1] /= groups;
  split.insert(split.begin() + 1, groups);
  const Term x = Reshape(Cast(node[0], wide ? DType::kFloat64 : DType::kFloat32), split);
  const Axes axes = AxesBetween(2, x.rank());
  const Spread spread = SpreadOf(x, axes);
  const Term guarded = spread.variance + Number(x, node.Float("epsilon"));
  const Term error =
      Mean(x * x, axes) * Number(x, RoundingError(4 * spread.count + kFewRoundings, x.dtype())) +
      Number(x, kFewRoundings * FormatOf(x.dtype()).tiny);
  const Term share = error / guarded;
  const Term one = Number(x, 1);
  const Term standard = spread.deviation / Root(guarded) / Root(Between(one - share, one + share));

  Term& y = call.results[0];
  Shape parameters(split.size() - 1, 1);
  parameters[0] = groups;
  parameters[1] = node[1].count() / groups;
  const auto parameter = [&](size_t input) {
    return Reshape(Cast(node[input], y.dtype()), parameters);
  };
  const auto narrowed = [&](const Term& each) { return Widened(Cast(each, y.dtype())); };
  const Term scaled = narrowed(narrowed(standard) * Widened(parameter(1)));
  y = Between(y, Reshape(scaled + Widened(parameter(2)), y.shape()));
  call.note = "takes the variance as E[x²] − E[x]², which rounding can make negative";
}

void MeanVarianceNormalization(Call& call) {
  const Term x = Widened(call.node[0]);
  Axes axes;
  for (const int64_t axis : call.node.Ints("axes")) axes.push_back(ops::AxisOf(axis, x.rank()));
  if (axes.empty()) axes = AxesBetween(0, x.rank());
  std::ranges::sort(axes);
  const Spread spread = SpreadOf(x, axes);
  call.results[0] = Between(call.results[0], spread.deviation / Root(spread.variance));
  call.note = "adds no epsilon to the deviation, which is 0 for a flat input";
}

// As x * s + (bias - mean * s). The two products cancel, but their errors don't.
void ScaledBeforeCentred(Call& call) {
  const ops::TypedNode& node = call.node;
  if (Is(&call.op, {"BatchNormalization"}) &&
      (!node.HasAttribute("training_mode") || node.Int("training_mode") == 0))
    return;
  Term& y = call.results[0];
  const double error = kFewRoundings * UnitOf(y);
  const double scale = call.Magnitude(1) / std::sqrt(node.Float("epsilon"));
  const double product = scale * call.Magnitude(0);
  if (!(std::max(scale, product) < FormatOf(WorkingType(y.dtype())).most)) {
    y = OrSpoilt(y, kOverflow);
    call.note = "scales the elements before it takes off their mean";
  } else {
    y = Loosen(y, {error, error * (product + call.Magnitude(2))});
  }
}

// The peer may update them in place, so that each run moves them further towards the batch's.
void RunningStatistics(Call& call) {
  const Interval x = call.InputHull(0);
  const double span = x.hi - x.lo;
  const std::array<Interval, 2> batch = {{{x.lo, x.hi}, {0, span * span}}};
  for (size_t i = 1; i < call.results.size() && i <= batch.size() && x.HasNumbers(); ++i) {
    Term& statistic = call.results[i];
    if (!statistic) continue;
    const Interval limit = Meet(batch[i - 1], AnyNumber(statistic.dtype()));
    statistic = Loosen(OrElse(statistic, limit), {kFewRoundings * UnitOf(statistic)});
  }
}

// The peer slides one sum along the channels, so the errors of large squares stay in it.
void Lrn(Call& call) {
  const ops::TypedNode& node = call.node;
  Term& y = call.results[0];
  const auto size = static_cast<double>(node.Int("size"));
  const double weight = node.Float("alpha") / size;
  const double bias = node.Float("bias");
  const Interval x = call.InputHull(0);
  const double smallest = std::max({0.0, x.lo, -x.hi});
  const double most = std::abs(weight) * (size + 1) * x.Magnitude() * x.Magnitude();
  const double least = bias + (weight < 0 ? -most : weight * smallest * smallest);
  const double roundings = 2 * static_cast<double>(y.size(1)) + size + kFewRoundings;
  const double error = RoundingError(roundings, WorkingType(y.dtype())) * (std::abs(bias) + most);
  if (!(error < least)) {
    y = OrSpoilt(y, kOutsideDomain);
    call.note = "keeps a running sum of squares, which rounding can make negative";
  } else {
    const double growth = std::pow(1 - error / least, -std::abs(node.Float("beta")));
    y = Loosen(y, {growth * (1 + kFunctionError * UnitOf(y)) - 1});
  }
}

}  // namespace

void AddNorms(Rules& rules) {
  rules.emplace("BatchNormalization", ScaledBeforeCentred);
  rules.emplace("BatchNormalization", RunningStatistics);
  rules.emplace("Div", FusedLayerNormalization);
  rules.emplace("GroupNormalization", GroupNormalization);
  rules.emplace("InstanceNormalization", ScaledBeforeCentred);
  rules.emplace("LRN", Lrn);
  rules.emplace("LayerNormalization", LayerNormalization);
  rules.emplace("MeanVarianceNormalization", MeanVarianceNormalization);
}

}  // namespace einloom::ranges::peer
