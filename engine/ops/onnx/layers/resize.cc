// Resize and Upsample, one axis at a time, from tables of indices and weights.
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/onnx/layers/interpolation.h"
#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::layers {
namespace {

// The defaults are the behaviour of the versions that lack these attributes.
struct Method {
  std::string mode;
  std::string transformation = "asymmetric";
  std::string rounding;  // If empty: down when enlarging, and up when shrinking.
  double cubic = 0;
  bool antialias = false;
  bool exclude_outside = false;

  bool Crops() const { return transformation == "tf_crop_and_resize"; }
};

struct Stretch {
  int axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
  double begin = 0;  // Of the region that is cropped, as shares of the axis.
  double end = 1;
};

Method MethodOf(const TypedNode& node) {
  Method method;
  method.mode = node.String("mode");
  if (node.version < 11) return method;
  method.transformation = node.String("coordinate_transformation_mode");
  method.rounding = node.String("nearest_mode");
  method.cubic = node.Float("cubic_coeff_a");
  method.antialias = node.HasAttribute("antialias") && node.Int("antialias") != 0;
  method.exclude_outside = node.Int("exclude_outside") != 0;
  return method;
}

std::vector<double> RealsOf(const TypedNode& node, size_t input) {
  return node.Has(input) ? node[input].Reals() : std::vector<double>();
}

std::vector<double> ScalesOf(const TypedNode& node, const Axes& axes) {
  if (node.HasAttribute("scales")) return node.Floats("scales");
  std::vector<double> scales = RealsOf(node, node.version < 11 ? 1 : 2);
  if (!scales.empty()) return scales;
  scales = RealsOf(node, 3);
  for (size_t i = 0; i < axes.size(); ++i) scales[i] /= static_cast<double>(node[0].size(axes[i]));
  const std::string policy = node.version < 18 ? "" : node.String("keep_aspect_ratio_policy");
  if (policy == "not_larger") std::ranges::fill(scales, std::ranges::min(scales));
  if (policy == "not_smaller") std::ranges::fill(scales, std::ranges::max(scales));
  return scales;
}

// Those that change anything, in the order that keeps the steps between them small.
std::vector<Stretch> StretchesOf(const TypedNode& node, const Method& method) {
  Axes axes = AxesOf(node.Ints("axes"), node[0].rank());
  if (axes.empty()) axes = AxesBetween(0, node[0].rank());
  const std::vector<double> scales = ScalesOf(node, axes);
  const std::vector<double> region = method.Crops() ? RealsOf(node, 1) : std::vector<double>();
  std::vector<Stretch> stretches;
  for (size_t i = axes.size(); i-- > 0;) {
    Stretch stretch = {axes[i], node[0].size(axes[i]), node.shape()[axes[i]], scales[i]};
    if (!region.empty()) {
      stretch.begin = region[i];
      stretch.end = region[axes.size() + i];
    }
    if (stretch.scale != 1 || stretch.begin != 0 || stretch.end != 1) stretches.push_back(stretch);
  }
  std::ranges::stable_sort(stretches, {}, &Stretch::scale);
  return stretches;
}

// Where element `index` of the result lies in the input.
double SourceOf(const Method& method, const Stretch& stretch, int64_t index) {
  const auto i = static_cast<double>(index);
  const auto from = static_cast<double>(stretch.from);
  const auto to = static_cast<double>(stretch.to);
  const std::string& name = method.transformation;
  if (name == "asymmetric") return i / stretch.scale;
  if (name == "tf_half_pixel_for_nn") return (i + 0.5) / stretch.scale;
  if (name == "align_corners") return to == 1 ? 0 : i * (from - 1) / (to - 1);
  if (method.Crops()) {
    const double width = (stretch.end - stretch.begin) * (from - 1);
    const double source = stretch.begin * (from - 1) + (to == 1 ? width / 2 : i * width / (to - 1));
    return static_cast<float>(source);  // Lest rounding put the last element outside.
  }
  if (name == "pytorch_half_pixel" && to == 1) return 0;
  const double offset = name == "half_pixel_symmetric" ? (from - to / stretch.scale) / 2 : 0;
  return offset + (i + 0.5) / stretch.scale - 0.5;
}

// Whatever a crop finds past the edges is replaced, so there it may as well stay near them.
std::vector<double> SourcesOf(const Method& method, const Stretch& stretch) {
  std::vector<double> sources(TableSize({stretch.to}, "resizing this axis"));
  for (int64_t i = 0; i < stretch.to; ++i) {
    sources[i] = std::fmin(std::fmax(SourceOf(method, stretch, i), -1), stretch.from);
  }
  return sources;
}

int64_t Inside(double place, const Stretch& stretch) {
  return std::clamp<int64_t>(static_cast<int64_t>(place), 0, stretch.from - 1);
}

std::vector<int64_t> NearestIndices(const Method& method, const Stretch& stretch) {
  constexpr double kWholeFloats = 1 << 22;
  std::vector<int64_t> indices;
  for (double source : SourcesOf(method, stretch)) {
    // Scales have float32's precision, and a tie must not be lost to the digits past it.
    if (source < kWholeFloats) source = static_cast<float>(source + 0.5) - 0.5;
    if (method.rounding == "round_prefer_floor") {
      source = std::ceil(source - 0.5);
    } else if (method.rounding == "round_prefer_ceil") {
      source = std::floor(source + 0.5);
    } else {
      const bool up = method.rounding.empty() ? stretch.scale < 1 : method.rounding == "ceil";
      source = up ? std::ceil(source) : std::floor(source);
    }
    indices.push_back(Inside(source, stretch));
  }
  return indices;
}

// All axes are repeated together, so that the elements are copied once.
Term Repeated(const Term& x, const Shape& repeats) {
  Sizes single;
  Sizes spread;
  Sizes joined;
  for (int axis = 0; axis < x.rank(); ++axis) {
    single.push_back(x.size(axis));
    spread.push_back(x.size(axis));
    joined.push_back(x.size(axis) * repeats[axis]);
    if (repeats[axis] == 1) continue;
    single.push_back(1);
    spread.push_back(repeats[axis]);
  }
  return Same(single, spread) ? x : Reshape(Broadcast(Reshape(x, single), spread), joined);
}

// Whether each element of the result is that of the input at its index over a whole scale. That
// needs no table, so it serves open sizes.
std::optional<Shape> RepeatsOf(const TypedNode& node, const Method& method) {
  const bool floors = method.transformation == "asymmetric" &&
                      (method.rounding.empty() || method.rounding == "floor");
  const bool centres =
      method.transformation.ends_with("half_pixel") && method.rounding.starts_with("round");
  if (method.mode != "nearest" || (!floors && !centres)) return std::nullopt;
  const bool has_sizes = node.Has(3) && node[3].count() > 0;
  if (has_sizes && node.version >= 18 && node.String("keep_aspect_ratio_policy") != "stretch")
    return std::nullopt;
  const auto is_whole = [](double scale) { return scale == std::floor(scale); };
  if (!has_sizes && !std::ranges::all_of(ScalesOf(node, {}), is_whole)) return std::nullopt;
  Shape repeats;
  for (int axis = 0; axis < node[0].rank(); ++axis) {
    const std::optional<Size> times = Exactly(node.shape()[axis], node[0].size(axis));
    if (!times || !times->IsFixed()) return std::nullopt;
    repeats.push_back(*times);
  }
  return repeats;
}

Term Nearest(Term x, const Method& method, const std::vector<Stretch>& stretches) {
  Shape repeats(x.rank(), 1);
  for (const Stretch& stretch : stretches) {
    const std::vector<int64_t> indices = NearestIndices(method, stretch);
    const int64_t factor = stretch.to / stretch.from;
    const int64_t step = stretch.to > 1 ? indices[1] - indices[0] : 1;
    bool repeated = stretch.to % stretch.from == 0;
    bool even = step != 0;
    for (int64_t i = 0; i < stretch.to; ++i) {
      repeated = repeated && indices[i] == i / factor;
      even = even && indices[i] == indices[0] + i * step;
    }
    if (repeated) {
      repeats[stretch.axis] = factor;
    } else if (even) {
      x = Slice(x, stretch.axis, indices[0], stretch.to, step);
    } else {
      x = Take(x, stretch.axis, IntegerConstant({stretch.to}, indices));
    }
  }
  return Repeated(x, repeats);
}

double WeightAt(const Method& method, double distance) {
  if (method.mode != "cubic") return std::max(1 - distance, 0.0);
  if (distance <= 1) return NearCubic(distance, method.cubic);
  return distance < 2 ? FarCubic(distance, method.cubic) : 0;
}

// Both are [tap, element of the result].
struct Filter {
  Term indices;
  Term weights;
};

Filter FilterOf(const Method& method, const Stretch& stretch, DType dtype) {
  const double squeeze = method.antialias ? std::min(stretch.scale, 1.0) : 1;
  const auto half = static_cast<int64_t>(std::ceil((method.mode == "cubic" ? 2 : 1) / squeeze));
  const Shape shape = {2 * half, stretch.to};
  std::vector<int64_t> indices(TableSize(shape, "resizing this axis"));
  std::vector<double> weights(indices.size());
  for (int64_t i = 0; const double source : SourcesOf(method, stretch)) {
    double total = 0;
    for (int64_t tap = 0; tap < 2 * half; ++tap) {
      const double place = std::floor(source) + static_cast<double>(tap + 1 - half);
      const int64_t at = tap * stretch.to + i;
      indices[at] = Inside(place, stretch);
      if (method.exclude_outside && static_cast<double>(indices[at]) != place) continue;
      weights[at] = WeightAt(method, std::abs(place - source) * squeeze);
      total += weights[at];
    }
    for (int64_t tap = 0; tap < 2 * half && total != 0; ++tap) {
      weights[tap * stretch.to + i] /= total;
    }
    ++i;
  }
  return {IntegerConstant(shape, indices), Constant(RealPartOf(dtype), shape, weights)};
}

Term Interpolate(const Term& x, const Method& method, const Stretch& stretch) {
  constexpr int64_t kMostTapsOfOneMap = 4;
  const int axis = stretch.axis;
  const Filter filter = FilterOf(method, stretch, x.dtype());
  const Term weights = InsertAxes(filter.weights, 2, x.rank() - 1 - axis);
  if (weights.size(0) > kMostTapsOfOneMap) {
    return Reduce(Reduction::kSum, Take(x, axis, filter.indices) * weights, {axis},
                  /*keep_axes=*/false);
  }
  Terms factors;
  for (int64_t tap = 0; tap < weights.size(0); ++tap) {
    factors.push_back(Take(x, axis, Pick(filter.indices, 0, tap)));
    factors.push_back(Pick(weights, 0, tap));
  }
  const auto mix = [](std::span<const Scalar> v) {
    const Scalar two = v[0] * v[1] + v[2] * v[3];
    return v.size() == 4 ? two : two + v[4] * v[5] + v[6] * v[7];
  };
  return MapAll(mix, factors);
}

Term Extrapolate(const Term& y, const Method& method, const Stretch& stretch, double fill) {
  std::vector<double> outside;
  for (const double source : SourcesOf(method, stretch)) {
    outside.push_back(source < 0 || source > static_cast<double>(stretch.from - 1) ? 1 : 0);
  }
  if (std::ranges::count(outside, 1) == 0) return y;
  return Where(Along(Constant(DType::kBool, {stretch.to}, outside), stretch.axis, y.rank()),
               Full(y.dtype(), {}, fill), y);
}

Terms Resize(const TypedNode& node) {
  const Method method = MethodOf(node);
  if (const std::optional<Shape> repeats = RepeatsOf(node, method))
    return {Repeated(node[0], *repeats)};
  const std::vector<Stretch> stretches = StretchesOf(node, method);
  Term y = node[0];
  if (method.mode == "nearest") {
    y = Nearest(y, method, stretches);
  } else if (!stretches.empty()) {
    y = ToMixable(y);
    for (const Stretch& stretch : stretches) y = Interpolate(y, method, stretch);
    y = FromMixable(y, node[0].dtype());
  }
  if (!method.Crops()) return {y};
  for (const Stretch& stretch : stretches) {
    y = Extrapolate(y, method, stretch, node.Float("extrapolation_value"));
  }
  return {y};
}

}  // namespace

void AddResize(Definitions& all) {
  Add(all, "Resize", Kind::kComposition, Resize).known = {1, 2, 3};
  Add(all, "Upsample", Kind::kComposition, Resize).known = {1};
}

}  // namespace einloom::ops::layers
