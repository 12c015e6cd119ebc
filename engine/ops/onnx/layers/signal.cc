// Fourier transforms, as a few contractions with small matrices, and window functions. Transforms
// work in float64, on arrays whose last axis has a real part and perhaps an imaginary one.
#include <cmath>
#include <functional>
#include <numbers>
#include <utility>
#include <vector>

#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::layers {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
// A longer transform is made of shorter ones.
constexpr int64_t kLongestMatrix = 64;

// The roots of unity exp(i * turn * power(k) / order), where k counts the elements of `shape`.
Term Roots(Shape shape, double turn, int64_t order, const std::function<int64_t(int64_t)>& power) {
  shape.push_back(2);
  std::vector<double> parts(TableSize(shape, "a transform of this length"));
  for (int64_t k = 0; 2 * k < std::ssize(parts); ++k) {
    const double angle = turn * static_cast<double>(power(k) % order) / static_cast<double>(order);
    parts[2 * k] = std::cos(angle);
    parts[2 * k + 1] = std::sin(angle);
  }
  return Constant(DType::kFloat64, shape, parts);
}

// Element (j, k) is the root to the power j * k.
Term RootMatrix(int64_t rows, int64_t columns, double turn, int64_t order) {
  return Roots({rows, columns}, turn, order,
               [columns](int64_t k) { return (k / columns) * (k % columns); });
}

Term TimesI(const Term& z) { return Reverse(z, z.rank() - 1) * Constant(z.dtype(), {2}, {-1, 1}); }

Term Conjugate(const Term& z) { return z * Constant(z.dtype(), {2}, {1, -1}); }

// `b` has both parts.
Term Times(const Term& a, const Term& b) {
  const int last = a.rank() - 1;
  if (a.size(last) == 1) return a * b;
  return Slice(a, last, 0, 1) * b + Slice(a, last, 1, 1) * TimesI(b);
}

// NOLINTBEGIN(misc-no-recursion): the lengths shrink, or become a power of two and then shrink.

// Of each row of [row, element, part]. `turn` is negative for the forward transform.
Term Transform(const Term& z, double turn);

// Bluestein's way for a prime length: a convolution with a chirp, by transforms of a power of two.
Term ByChirp(const Term& z, double turn) {
  const int64_t length = z.size(1);
  int64_t padded = 1;
  while (padded < 2 * length) padded *= 2;
  const Term chirp = Roots({1, length}, turn, 2 * length, [](int64_t k) { return k * k; });
  const Term filter = Roots({1, padded}, turn, 2 * length, [padded](int64_t k) {
    const int64_t distance = 2 * k < padded ? k : padded - k;
    return distance * distance;
  });
  const Term spectrum = Times(Transform(WithLength(Times(z, chirp), 1, padded), turn),
                              Transform(Conjugate(filter), turn));
  return Times(WithLength(Transform(spectrum, -turn), 1, length),
               chirp / Full(z.dtype(), {}, static_cast<double>(padded)));
}

Term Transform(const Term& z, double turn) {
  const Size rows = z.size(0);
  const int64_t length = TableSize({z.size(1)}, "a transform of this length");
  if (length <= kLongestMatrix) {
    const Term roots = InsertAxes(RootMatrix(length, length, turn, length), 0);
    const Term matrix = z.size(2) == 1 ? roots : Concat({roots, TimesI(roots)}, 0);
    return Contract({z, matrix}, {{0, 1, 2}, {2, 1, 3, 4}}, {0, 3, 4});
  }
  auto outer = static_cast<int64_t>(std::sqrt(length));
  while (length % outer != 0) --outer;
  if (outer == 1) return ByChirp(z, turn);

  // Cooley and Tukey's way: transform the columns of a matrix, twist them, and transform its rows.
  const int64_t inner = length / outer;
  const auto along_middle = [&](const Term& x) {
    const Term swapped = Permute(x, {0, 2, 1, 3});
    const Term done = Transform(Reshape(swapped, {rows * x.size(2), x.size(1), x.size(3)}), turn);
    return Reshape(done, {rows, x.size(2), x.size(1), 2});
  };
  const Term columns = along_middle(Reshape(z, {rows, outer, inner, z.size(2)}));
  const Term both = along_middle(Times(columns, RootMatrix(inner, outer, turn, length)));
  return Reshape(Permute(both, {0, 2, 1, 3}), {rows, length, 2});
}

// NOLINTEND(misc-no-recursion)

// Along the axis before the parts, which is first given `length` elements.
Term TransformAll(const Term& z, int64_t length, double turn) {
  Sizes shape(z.shape().begin(), z.shape().end() - 2);
  const Term rows = Reshape(z, {ElementCount(shape), z.size(-2), z.size(-1)});
  shape.insert(shape.end(), {length, 2});
  return Reshape(Transform(WithLength(Cast(rows, DType::kFloat64), 1, length), turn), shape);
}

// The real signal that has this half of a spectrum. Each bin that has a mirror image counts twice.
Term FromHalfSpectrum(const Term& z, int64_t length) {
  const int axis = z.rank() - 2;
  const auto weigh = [length](const Scalar& v, const Scalar& bin) {
    return Select(bin == 0 || bin * 2 == length, v, v * 2);
  };
  const int64_t bins = length / 2 + 1;
  const Term weighed = Map(weigh, WithLength(z, axis, bins), Positions(2, 0, bins));
  return WithLength(TransformAll(weighed, length, kTurn), axis + 1, 1);
}

Terms Dft(const TypedNode& node) {
  const int rank = node[0].rank();
  int64_t given = node.HasAttribute("axis") ? node.Int("axis") : -2;
  if (node.Has(2)) given = node[2].Integers()[0];
  const int axis = AxisOf(given, rank);
  Axes order = AxesBetween(0, rank);
  std::swap(order[axis], order[rank - 2]);
  const Term z = Permute(node[0], order);
  const int64_t count = node.shape()[axis];
  Term y;
  if (node.Int("inverse") == 0) {
    const int64_t length = node.Has(1) ? node[1].Integers()[0] : int64_t{z.size(-2)};
    y = WithLength(TransformAll(z, length, -kTurn), rank - 2, count);
  } else {
    y = node.Int("onesided") != 0 ? FromHalfSpectrum(z, count) : TransformAll(z, count, kTurn);
    y = y / Full(y.dtype(), {}, static_cast<double>(count));
  }
  return {Permute(Cast(y, z.dtype()), order)};
}

Terms Stft(const TypedNode& node) {
  const int64_t length = node.Has(2) ? int64_t{node[2].count()} : node[3].Integers()[0];
  const Term signal = node[0].rank() == 2 ? InsertAxes(node[0], 2) : node[0];
  Term frames =
      Permute(Windows(signal, 1, node.shape()[1], node[1].Integers()[0], length), {0, 1, 3, 2});
  if (node.Has(2)) frames = frames * InsertAxes(node[2], 1);
  return {
      Cast(WithLength(TransformAll(frames, length, -kTurn), 2, node.shape()[2]), signal.dtype())};
}

// a - b cos(x) + c cos(2x), over one turn.
Define CosineWindow(double a, double b, double c) {
  return [=](const TypedNode& node) {
    const int64_t size = node.shape()[0];
    const auto period = static_cast<double>(node.Int("periodic") != 0 ? size : size - 1);
    const auto height = [=, dtype = node.results[0].dtype](const Scalar& place) {
      const Scalar angle = value::Cast<double>(place) * kTurn / period;
      return Cast(a - b * Cos(angle) + c * Cos(2 * angle), dtype);
    };
    return Terms{Map(height, Positions(1, 0, size))};
  };
}

Terms HammingWindow(const TypedNode& node) {
  if (!node.HasAttribute("alpha")) return CosineWindow(25.0 / 46, 21.0 / 46, 0)(node);
  return CosineWindow(node.Float("alpha"), node.Float("beta"), 0)(node);
}

// A band rises from one corner to the next and falls to the third. The corners are evenly spaced in
// log(1 + f / 700 Hz), stop a step short of the upper edge, and are rounded down to bins.
Terms MelWeightMatrix(const TypedNode& node) {
  constexpr double kKnee = 700;
  const auto number = [&](size_t input) { return node[input].Reals()[0]; };
  const Size bands = node.shape()[1];
  const double lowest = std::log1p(number(3) / kKnee);
  const double step = (std::log1p(number(4) / kKnee) - lowest) / (number(0) + 2);
  const auto corner = [=, bins = number(1) + 1, rate = number(2)](const Scalar& i) {
    return Floor(bins * kKnee * (Exp(lowest + value::Cast<double>(i) * step) - 1) / rate);
  };
  const Term corners = Map(corner, Positions(2, 1, bands + 2));
  const auto height = [dtype = node.results[0].dtype](const Scalar& bin, const Scalar& left,
                                                      const Scalar& top, const Scalar& right) {
    const Scalar foot = Select(bin < top, left, right);
    return Cast(Max(1 - Abs(bin - top) / Max(Abs(foot - top), 1), 0), dtype);
  };
  return {Map(height, Cast(Positions(2, 0, node.shape()[0]), DType::kFloat64),
              Slice(corners, 1, 0, bands), Slice(corners, 1, 1, bands),
              Slice(corners, 1, 2, bands))};
}

}  // namespace

void AddSignal(Definitions& all) {
  Add(all, "DFT", Kind::kComposition, Dft).known = {1, 2};
  Add(all, "STFT", Kind::kComposition, Stft).known = {1, 3};
  Add(all, "HannWindow", Kind::kMap, CosineWindow(0.5, 0.5, 0)).known = {0};
  Add(all, "HammingWindow", Kind::kMap, HammingWindow).known = {0};
  Add(all, "MelWeightMatrix", Kind::kMap, MelWeightMatrix).known = {0, 1, 2, 3, 4};
  Add(all, "BlackmanWindow", Kind::kMap, CosineWindow(0.42, 0.5, 0.08)).known = {0};
}

}  // namespace einloom::ops::layers
