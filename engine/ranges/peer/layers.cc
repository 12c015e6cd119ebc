// Layers whose kernels in the peer are less exact than einloom's, or treat infinities otherwise.
#include <algorithm>
#include <cmath>

#include "einloom/v1/domain_spec.pb.h"
#include "engine/ops/onnx/tensor/running_sums.h"
#include "engine/ranges/peer/rules.h"

namespace einloom::ranges::peer {
namespace {

using ops::Term;

// For the handful of operations that make one weight, or one element of a window.
constexpr double kFewRoundings = 16;

double LongestAxis(const Term& x) {
  return x.rank() == 0 ? 1 : static_cast<double>(std::ranges::max(Greatest(x.shape())));
}

// A weighted mean of values in `hull` doesn't leave it, however wrong the weights are.
Leeway WithinHull(Leeway leeway, const Interval& hull) {
  leeway.least = hull.lo - leeway.relative * std::abs(hull.lo);
  leeway.most = hull.hi + leeway.relative * std::abs(hull.hi);
  return leeway;
}

// The peer starts from the type's least and greatest numbers, and not from the infinities.
void FiniteLimits(Call& call) {
  Term& y = call.results[0];
  const Interval x = call.InputHull(0);
  if (!IsFloat(y) || (!x.below && !x.above)) return;
  const double most = FormatOf(y.dtype()).most;
  const auto clip = [most](const ops::Scalar& v) { return Min(Max(v, -most), most); };
  y = Between(y, Map(clip, Widened(y)));
}

// The peer keeps a long running sum in float32, where it drifts and may overflow.
template <Term (*kOperator)(const ops::TypedNode&, ops::tensor::Running)>
void PlainRunningSum(Call& call) {
  ops::TypedNode node = call.node;
  const bool scatters = !Is(&call.op, {"CumSum"});
  if (!IsFloat(node[0]) ||
      Greatest(node[scatters ? 1 : 0].count()) <= ops::tensor::kMostPlainTerms ||
      (scatters && (!node.HasAttribute("reduction") || node.String("reduction") == "none")))
    return;
  for (Term& input : node.inputs) input = Widened(input);
  call.results[0] = Between(call.results[0], kOperator(node, ops::tensor::Running::kPlain));
}

// Between two elements, the peer may take the other one.
void Nearest(Call& call) {
  const Term x = call.node[0];
  Term& y = call.results[0];
  const bool samples = Is(&call.op, {"GridSample"});
  if (x.count() == 0 || IsComplex(x.dtype())) return;
  ops::Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (samples ? axis >= 2 : x.size(axis) != y.size(axis)) axes.push_back(axis);
  }
  for (const ops::Reduction end : {ops::Reduction::kMin, ops::Reduction::kMax})
    y = Between(y, Reduce(end, Widened(x), axes));
}

// The peer works out coordinates in float32, so a weight's error grows with the length of an axis.
void Interpolation(Call& call) {
  const ops::TypedNode& node = call.node;
  Term& y = call.results[0];
  const std::string& mode = node.String("mode");
  if (mode == "nearest") return Nearest(call);
  const double unit = FormatOf(DType::kFloat32).unit;
  const double reach = Is(&call.op, {"GridSample"}) ? std::max(call.Magnitude(1), 1.0) : 1;
  const double length = reach * std::max(LongestAxis(node[0]), LongestAxis(y));
  Leeway leeway{kFewRoundings * unit * y.rank(), kFewRoundings * unit * length * call.Magnitude(0)};
  // It has its own rounding of integers, in fixed point.
  if (!IsFloat(y)) leeway.absolute += 1;
  y = Loosen(y, mode.ends_with("cubic") ? leeway : WithinHull(leeway, call.InputHull(0)));
}

// The peer transforms in the signal's own type. Its angles for a length that is no power of two are
// off by about as many roundings as the length.
void Fourier(Call& call) {
  constexpr double kRoundingsPerElement = 16;
  const ops::TypedNode& node = call.node;
  Term& y = call.results[0];
  const bool frames = Is(&call.op, {"STFT"});
  double length = std::max(LongestAxis(node[0]), LongestAxis(y));
  if (frames) length = std::min(length, 2 * static_cast<double>(Greatest(y.size(2))));
  const double window = frames && node.Has(2) ? call.Magnitude(2) : 1;
  const double sum = 2 * length * call.Magnitude(0) * window;
  const double unit = FormatOf(DType::kFloat32).unit;
  const Format& format = FormatOf(WorkingType(y.dtype()));
  y = Loosen(y, {.absolute = kRoundingsPerElement * length * (unit * sum + format.tiny)});
  if (kRoundingsPerElement * length * sum > format.most) {
    y = OrSpoilt(y, kOverflow);
    call.note = "has larger values on the way to a transform";
  }
}

void Window(Call& call) {
  Term& y = call.results[0];
  y = Loosen(y, {.absolute = kFewRoundings * FormatOf(DType::kFloat32).unit});
}

// The peer's coordinates are float32s, which it may find by adding a step again and again.
void AffineGrid(Call& call) {
  Term& y = call.results[0];
  const double roundings = static_cast<double>(y.size(-1)) * (kFewRoundings + LongestAxis(y));
  y = Loosen(y, {.absolute = roundings * FormatOf(DType::kFloat32).unit * call.Magnitude(0)});
}

// From opset 28 on, the peer adds up exponentials in float64 without taking off the greatest.
void LogSumExp(Call& call) {
  constexpr int64_t kFirstUnshifted = 28;
  const ops::TypedNode& node = call.node;
  Term& y = call.results[0];
  if (call.op.what.spec->since_version() < kFirstUnshifted || !IsFloat(y)) return;
  ops::Axes axes;
  if (node.Has(1)) axes = ops::AxesOf(node[1].Integers(), node[0].rank());
  if (axes.empty() && node.Int("noop_with_empty_axes") == 0)
    axes = ops::AxesBetween(0, node[0].rank());
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  const Term powers =
      Map([](const ops::Scalar& v) { return Exp(v); }, Cast(node[0], DType::kFloat64));
  const Term theirs = Map([](const ops::Scalar& sum) { return Log(sum); },
                          Reduce(ops::Reduction::kSum, powers, axes));
  y = Between(y, Reshape(Cast(theirs, WorkingType(y.dtype())), y.shape()));
  call.note = "doesn't take the greatest off the exponents, from opset 28 on";
}

// The peer adds the step again and again.
void Range(Call& call) {
  Term& y = call.results[0];
  if (!IsFloat(y)) return;
  const auto count = static_cast<double>(Greatest(y.count()));
  const double error = RoundingError(count + 2, WorkingType(y.dtype()));
  const Interval start = call.InputHull(0);
  Leeway leeway{error, error * start.Magnitude()};
  if (call.InputHull(2).lo > 0) leeway.least = start.lo;
  if (call.InputHull(2).hi < 0) leeway.most = start.hi;
  y = Loosen(y, leeway);
}

// The peer takes p-th powers and roots with pow and a rounded 1 / p, whose error grows with the
// logarithm of the sum.
void LpPool(Call& call) {
  constexpr double kGreatestLogarithm = 128;
  Term& y = call.results[0];
  y = Loosen(y, {kGreatestLogarithm * UnitOf(y)});
}

// The peer stores the scores and the shares in the operands' type, even if that is float16.
void Attention(Call& call) {
  const ops::TypedNode& node = call.node;
  Term& y = call.results[0];
  const Format& format = FormatOf(y.dtype());
  const bool half = y.dtype() == DType::kFloat16;
  const double scale = node.HasAttribute("scale") ? std::abs(node.Float("scale")) : 1;
  const int64_t heads = node[0].rank() == 4 ? 1 : node.Int("q_num_heads");
  const double width = static_cast<double>(node[0].size(-1)) / static_cast<double>(heads);
  const double score = width * call.Magnitude(0) * std::max(call.Magnitude(1), call.Magnitude(4)) *
                           std::max(scale, 1.0) +
                       (half ? call.Magnitude(3) : 0);
  // The scale is an attribute, and so a float32.
  const double unit = std::max(format.unit, FormatOf(DType::kFloat32).unit);
  const double error = 4 * unit * score;
  const double keys = LongestAxis(node[1]) + (node.Has(4) ? LongestAxis(node[4]) : 0);
  const double rounding = kFewRoundings * unit + keys * (UnitOf(y) + format.tiny);
  Interval values = call.InputHull(2);
  if (node.Has(5)) values = Join(values, call.InputHull(5));
  const double shift = std::expm1(std::min(2 * error, 1.0)) + rounding;
  y = Loosen(y, WithinHull({rounding, 2 * shift * values.Magnitude()}, values));
  constexpr size_t kScores = 3;
  if (call.results.size() > kScores && call.results[kScores])
    call.results[kScores] = Loosen(call.results[kScores], {rounding, std::max(error, shift)});
  if (half && score > format.most) {
    y = OrSpoilt(y, kOverflow);
    call.note = "stores the scores in float16";
  }
}

// The peer expands a loss into nodes, and may round each of its terms to float16 a few times.
constexpr double kRoundingsOfLoss = 4;

void Loss(Call& call) {
  Term& y = call.results[0];
  if (y.dtype() != DType::kFloat16) return;
  const Format& format = FormatOf(y.dtype());
  const double terms = static_cast<double>(Greatest(call.node[1].count()));
  y = Loosen(y, {kRoundingsOfLoss * format.unit, terms * format.tiny, true});
  // A logarithm of a softmax lies no further below 0 than the spread of the scores, and a little.
  const double logarithm = 2 * call.Magnitude(0) + std::log(LongestAxis(call.node[0]));
  if (logarithm * std::max(call.Magnitude(2), 1.0) > format.most) {
    y = OrSpoilt(y, kOverflow);
    call.note = "stores each term of the loss in float16";
  }
}

}  // namespace

void LoosenLossOperands(Call& call) {
  const bool logarithms = Is(&call.op, {"NegativeLogLikelihoodLoss"});
  if (!logarithms && !Is(&call.op, {"SoftmaxCrossEntropyLoss"})) return;
  for (const size_t i : {0, 2}) {
    if ((i > 0 || logarithms) && call.node.Has(i) && call.node[i].dtype() == DType::kFloat16) {
      call.node.inputs[i] =
          Loosen(call.node[i], {kRoundingsOfLoss * FormatOf(DType::kFloat16).unit});
    }
  }
}

void AddLayers(Rules& rules) {
  for (const char* name : {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"})
    rules.emplace(name, Loss);
  for (const char* name : {"Clip", "GlobalMaxPool", "MaxPool"}) rules.emplace(name, FiniteLimits);
  for (const char* name : {"GridSample", "Resize", "Upsample"}) rules.emplace(name, Interpolation);
  for (const char* name : {"DFT", "STFT"}) rules.emplace(name, Fourier);
  for (const char* name : {"BlackmanWindow", "HammingWindow", "HannWindow"})
    rules.emplace(name, Window);
  for (const char* name : {"GlobalLpPool", "LpPool"}) rules.emplace(name, LpPool);
  rules.emplace("CumSum", PlainRunningSum<ops::tensor::CumSum>);
  rules.emplace("ScatterElements", PlainRunningSum<ops::tensor::ScatterElements>);
  rules.emplace("ScatterND", PlainRunningSum<ops::tensor::ScatterTuples>);
  rules.emplace("AffineGrid", AffineGrid);
  rules.emplace("Attention", Attention);
  rules.emplace("Range", Range);
  rules.emplace("ReduceLogSumExp", LogSumExp);
}

}  // namespace einloom::ranges::peer
