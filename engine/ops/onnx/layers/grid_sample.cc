// GridSample: one gather of the samples around each point, which are then weighted and added.
// AffineGrid makes such points.
#include <string>

#include "engine/ops/onnx/layers/interpolation.h"
#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::layers {
namespace {

constexpr double kCubic = -0.75;
// Past any axis, and far from where an int64 wraps.
constexpr double kFarthest = 0x1p60;

struct Sampler {
  int64_t size = 0;
  int64_t taps = 1;
  bool align_corners = false;
  std::string padding;

  // From the grid's range, -1 to 1, to elements.
  Scalar Place(const Scalar& point) const {
    const auto length = static_cast<double>(size);
    const Scalar place =
        align_corners ? (point + 1) / 2 * (length - 1) : ((point + 1) * length - 1) / 2;
    return Min(Max(place, -kFarthest), kFarthest);
  }

  // With zeros for padding, what lies outside is at `size`.
  Scalar Index(const Scalar& place, const Scalar& tap) const {
    const Scalar index = taps == 1 ? value::Cast<int64_t>(Round(place))
                                   : value::Cast<int64_t>(Floor(place)) + tap + (1 - taps / 2);
    if (padding == "zeros") return Select(index >= 0 && index < size, index, size);
    if (padding == "border" || size == 1) return Min(Max(index, 0), size - 1);
    const int64_t period = align_corners ? 2 * (size - 1) : 2 * size;
    const Scalar phase = Mod(index, period);
    return Select(phase < size, phase, (align_corners ? period : period - 1) - phase);
  }

  Scalar Weight(const Scalar& place, const Scalar& tap) const {
    const Scalar distance = Abs(place - Floor(place) - Cast(tap + (1 - taps / 2), place.Type()));
    if (taps == 2) return 1 - distance;
    return Select(distance <= 1, NearCubic(distance, kCubic), FarCubic(distance, kCubic));
  }
};

// What is gathered has an axis of taps for each spatial axis, and then the axes of the result.
Terms GridSample(const TypedNode& node) {
  const std::string& mode = node.String("mode");
  const int rank = node[0].rank() - 2;
  Sampler sampler = {.taps = mode.ends_with("cubic") ? 4 : 2,
                     .align_corners = node.Int("align_corners") != 0,
                     .padding = node.String("padding_mode")};
  if (mode == "nearest") sampler.taps = 1;

  Term x = sampler.taps == 1 ? node[0] : ToMixable(node[0]);
  if (sampler.padding == "zeros") {
    Shape after(x.rank(), 1);
    after[0] = after[1] = 0;
    x = Pad(x, Shape(x.rank(), 0), after, Full(x.dtype(), {}, 0));
  }
  Axes order = AxesBetween(2, rank + 2);
  order.insert(order.end(), {0, 1});
  x = InsertAxes(InsertAxes(Permute(x, order), rank + 2, rank), rank, rank);

  Terms indices;
  Terms weights;
  for (int axis = 0; axis < rank; ++axis) {
    sampler.size = node[0].size(2 + axis);
    // A point's coordinates begin with the last axis.
    const Term place = Map([sampler](const Scalar& point) { return sampler.Place(point); },
                           InsertAxes(Pick(node[1], rank + 1, rank - 1 - axis), 1));
    const Term taps = Positions(2 * rank + 2, axis, sampler.taps);
    indices.push_back(
        Map([sampler](const Scalar& at, const Scalar& tap) { return sampler.Index(at, tap); },
            place, taps));
    if (sampler.taps == 1) continue;
    weights.push_back(Map(
        [sampler, dtype = RealPartOf(x.dtype())](const Scalar& at, const Scalar& tap) {
          return Cast(sampler.Weight(at, tap), dtype);
        },
        place, taps));
  }
  Term samples = Gather(x, indices);
  if (weights.empty()) return {Reshape(samples, node.shape())};
  for (const Term& weight : weights) samples = samples * weight;
  return {FromMixable(Reduce(Reduction::kSum, samples, AxesBetween(0, rank), /*keep_axes=*/false),
                      node[0].dtype())};
}

Terms AffineGrid(const TypedNode& node) {
  const int rank = static_cast<int>(node.shape().size()) - 2;
  const auto column = [&](int which) { return InsertAxes(Pick(node[0], 2, which), 1, rank); };
  const auto coordinate = [dtype = node[0].dtype(), corners = node.Int("align_corners") != 0](
                              const Scalar& pixel, const Scalar& count) {
    return Cast(2 * pixel + 1 - count, dtype) / Cast(corners ? Max(count - 1, 1) : count, dtype);
  };
  Term points = column(rank);
  for (int axis = 1; axis <= rank; ++axis) {
    const Size count = node.shape()[axis];
    points = points + column(rank - axis) *
                          Map(coordinate, Positions(rank + 2, axis, count), SizeTerm(count));
  }
  return {points};
}

}  // namespace

void AddGridSample(Definitions& all) {
  Add(all, "GridSample", Kind::kComposition, GridSample);
  Add(all, "AffineGrid", Kind::kComposition, AffineGrid).known = {1};
}

}  // namespace einloom::ops::layers
