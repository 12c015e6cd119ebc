// Normalisations, and the family of Softmax.
#include <algorithm>
#include <vector>

#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::layers {
namespace {

Term Square(const Term& x) {
  return Map([](const Scalar& v) { return v * v; }, x);
}

Term InverseRoot(const Term& x, const TypedNode& node) {
  return Map([epsilon = node.Float("epsilon")](const Scalar& v) { return 1 / Sqrt(v + epsilon); },
             x);
}

Term Affine(const Term& x, const Term& scale, const Term& shift) {
  return Map([](const Scalar& v, const Scalar& a, const Scalar& b) { return Fma(v, a, b); }, x,
             scale, shift);
}

struct Moments {
  Term mean;
  Term deviation;
  Term variance;
};

// In two passes, since the mean of squares less the square of the mean can cancel to below 0.
Moments MomentsOf(const Term& x, const Axes& axes) {
  const Term mean = Mean(x, axes);
  const Term deviation = x - mean;
  return {mean, deviation, Mean(Square(deviation), axes)};
}

Term Standardized(const TypedNode& node, const Moments& moments, const Term& scale,
                  const Term& shift) {
  return Affine(moments.deviation, scale * InverseRoot(moments.variance, node), shift);
}

Axes AxesFrom(const TypedNode& node) {
  return AxesBetween(AxisOf(node.Int("axis"), node[0].rank()), node[0].rank());
}

// In the type of the data, and lined up with its axes from the channels on.
Term ByChannel(const TypedNode& node, size_t input) {
  const Term& parameter = node[input];
  return InsertAxes(Cast(parameter, node[0].dtype()), parameter.rank(),
                    std::max(node[0].rank() - 1 - parameter.rank(), 0));
}

Terms BatchNormalization(const TypedNode& node) {
  const Term& x = node[0];
  if (!node.HasAttribute("training_mode") || node.Int("training_mode") == 0) {
    const Term scale = ByChannel(node, 1) * InverseRoot(ByChannel(node, 4), node);
    return {Affine(x, scale, ByChannel(node, 2) - ByChannel(node, 3) * scale)};
  }
  Axes axes = AxesBetween(0, x.rank());
  std::erase(axes, 1);
  const Moments moments = MomentsOf(x, axes);
  const auto running = [momentum = node.Float("momentum")](const Term& old, const Term& seen) {
    return Map([=](const Scalar& a, const Scalar& b) { return a * momentum + b * (1 - momentum); },
               old, Cast(Reshape(seen, old.shape()), old.dtype()));
  };
  return {Standardized(node, moments, ByChannel(node, 1), ByChannel(node, 2)),
          running(node[3], moments.mean), running(node[4], moments.variance)};
}

Terms InstanceNormalization(const TypedNode& node) {
  const Moments moments = MomentsOf(node[0], AxesBetween(2, node[0].rank()));
  return {Standardized(node, moments, ByChannel(node, 1), ByChannel(node, 2))};
}

Terms GroupNormalization(const TypedNode& node) {
  const int64_t groups = node.Int("num_groups");
  Sizes split = node.shape();
  split[1] /= groups;
  split.insert(split.begin() + 1, groups);
  // The first version has one scale for each group, and later ones have one for each channel.
  Sizes parameters(split.size() - 1, 1);
  parameters[0] = groups;
  parameters[1] = node[1].count() / groups;
  const Term x = Reshape(node[0], split);
  return {Reshape(Standardized(node, MomentsOf(x, AxesBetween(2, x.rank())),
                               Reshape(node[1], parameters), Reshape(node[2], parameters)),
                  node.shape())};
}

Terms LayerNormalization(const TypedNode& node) {
  const Moments moments = MomentsOf(node[0], AxesFrom(node));
  const Term inverse = InverseRoot(moments.variance, node);
  const Term standard = moments.deviation * inverse;
  const Term y = node.Has(2) ? Affine(standard, node[1], node[2]) : standard * node[1];
  if (node.results.size() == 1) return {y};
  return {y, Cast(moments.mean, node.results[1].dtype), Cast(inverse, node.results[1].dtype)};
}

Terms RmsNormalization(const TypedNode& node) {
  const Term standard = node[0] * InverseRoot(Mean(Square(node[0]), AxesFrom(node)), node);
  return {Cast(standard, node[1].dtype()) * node[1]};
}

Terms LpNormalization(const TypedNode& node) {
  const Term& x = node[0];
  const bool squares = node.Int("p") == 2;
  const Term sum =
      Reduce(Reduction::kSum, Map([=](const Scalar& v) { return squares ? v * v : Abs(v); }, x),
             {AxisOf(node.Int("axis"), x.rank())});
  const Term norm = squares ? Map([](const Scalar& v) { return Sqrt(v); }, sum) : sum;
  return {Map([](const Scalar& v, const Scalar& n) { return Select(n == 0, 0, v / n); }, x, norm)};
}

// That of ONNX's own expansion of MeanVarianceNormalization.
constexpr double kEpsilon = 1e-9;

Terms MeanVarianceNormalization(const TypedNode& node) {
  Axes axes = AxesOf(node.Ints("axes"), node[0].rank());
  if (axes.empty()) axes = AxesBetween(0, node[0].rank());
  std::ranges::sort(axes);
  const Moments moments = MomentsOf(node[0], axes);
  const double epsilon = node.HasAttribute("epsilon") ? node.Float("epsilon") : kEpsilon;
  return {moments.deviation /
          Map([epsilon](const Scalar& v) { return Sqrt(v) + epsilon; }, moments.variance)};
}

Terms Lrn(const TypedNode& node) {
  const Term& x = node[0];
  const int64_t size = node.Int("size");
  const int64_t channels = x.size(1);
  Sizes before(x.rank(), 0);
  Sizes after(x.rank(), 0);
  before[1] = std::min((size - 1) / 2, channels - 1);
  after[1] = std::min(size / 2, channels - 1);
  const Term windows = Windows(Pad(Square(x), before, after, Full(x.dtype(), {}, 0)), 1, channels,
                               1, before[1] + after[1] + 1);
  const auto respond = [alpha = node.Float("alpha") / static_cast<double>(size),
                        beta = node.Float("beta"),
                        bias = node.Float("bias")](const Scalar& v, const Scalar& sum) {
    // Pow has no SIMD form, so the usual exponents take square roots.
    const Scalar base = sum * alpha + bias;
    if (beta == 1) return v / base;
    if (beta != 0.5 && beta != 0.75) return v / Pow(base, beta);
    const Scalar root = Sqrt(base);
    return v / (beta == 0.5 ? root : root * Sqrt(root));
  };
  return {Map(respond, x, Reduce(Reduction::kSum, windows, {x.rank()}, /*keep_axes=*/false))};
}

// Before version 13, `axis` is the first of the axes that are taken together.
Axes SoftmaxAxes(const TypedNode& node) {
  return node.version < 13 ? AxesFrom(node) : Axes{AxisOf(node.Int("axis"), node[0].rank())};
}

Term Exponentials(const Term& x) {
  return Map([](const Scalar& v) { return Exp(v); }, x);
}

Terms Softmax(const TypedNode& node) {
  const Axes axes = SoftmaxAxes(node);
  const Term weights = Exponentials(node[0] - Reduce(Reduction::kMax, node[0], axes));
  return {weights / Reduce(Reduction::kSum, weights, axes)};
}

Terms Hardmax(const TypedNode& node) {
  const Term& x = node[0];
  const Axes axes = SoftmaxAxes(node);
  Sizes row(x.rank(), 1);
  for (const int axis : axes) row[axis] = x.size(axis);
  const Size count = ElementCount(row);
  const Term places = Reshape(Positions(1, 0, count), row);
  const auto candidate = [](const Scalar& v, const Scalar& top, const Scalar& place,
                            const Scalar& none) {
    return Select(v == top || v != v, place, none);  // NOLINT(misc-redundant-expression): NaN.
  };
  const Term first =
      Reduce(Reduction::kMin,
             Map(candidate, x, Reduce(Reduction::kMax, x, axes), places, SizeTerm(count)), axes);
  return {Map([dtype = x.dtype()](const Scalar& a, const Scalar& b) { return Cast(a == b, dtype); },
              places, first)};
}

}  // namespace

Term LogSoftmax(const Term& x, const Axes& axes) {
  const Term shifted = x - Reduce(Reduction::kMax, x, axes);
  return shifted - Map([](const Scalar& sum) { return Log(sum); },
                       Reduce(Reduction::kSum, Exponentials(shifted), axes));
}

void AddNormalizations(Definitions& all) {
  Add(all, "BatchNormalization", Kind::kComposition, BatchNormalization);
  Add(all, "InstanceNormalization", Kind::kComposition, InstanceNormalization);
  Add(all, "GroupNormalization", Kind::kComposition, GroupNormalization);
  Add(all, "LayerNormalization", Kind::kComposition, LayerNormalization);
  Add(all, "RMSNormalization", Kind::kComposition, RmsNormalization);
  Add(all, "LpNormalization", Kind::kComposition, LpNormalization);
  Add(all, "MeanVarianceNormalization", Kind::kComposition, MeanVarianceNormalization);
  Add(all, "LRN", Kind::kComposition, Lrn);
  Add(all, "Softmax", Kind::kComposition, Softmax);
  Add(all, "LogSoftmax", Kind::kComposition,
      [](const TypedNode& node) { return Terms{LogSoftmax(node[0], SoftmaxAxes(node))}; });
  Add(all, "Hardmax", Kind::kComposition, Hardmax);
}

}  // namespace einloom::ops::layers
