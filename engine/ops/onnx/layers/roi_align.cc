// RoiAlign. The number of samples in a bin may depend on its region, so it is an opaque kernel. The
// channels go last, since all of them share each sample's places and weights.
#include <vector>

#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::layers {
namespace {

using value::Value;
using X = const Scalar&;

// Past any image, and far from where an int64 wraps.
constexpr double kMostSamples = 0x1p60;

struct Settings {
  double scale = 1;
  bool half_pixel = false;
  int64_t samples = 0;  // Along a bin's side, or 0 for about one a pixel.
  bool greatest = false;
};

// One side of a bin.
struct Side {
  Scalar start;
  Scalar length;
  Scalar samples;  // A float.
  Scalar pixels;   // Of the image.
  // The samples that are visited. Of those outside the image, one at each end is enough.
  Scalar first;
  Scalar end;
};

Side SideOf(const Settings& settings, X from, X to, X bin, X bins, X pixels) {
  const double shift = settings.half_pixel ? 0.5 : 0;
  const Scalar origin = from * settings.scale - shift;
  const Scalar span = to * settings.scale - shift - origin;
  const Scalar length = (settings.half_pixel ? span : Max(span, 1)) / Cast(bins, from.Type());
  const Scalar start = origin + Cast(bin, from.Type()) * length;
  if (settings.samples > 0) {
    return {start,
            length,
            value::Cast(settings.samples, from.Type()),
            pixels,
            Scalar(int64_t{0}),
            Scalar(settings.samples)};
  }
  // Several samples are over half a pixel apart, so a huge region costs no more than the image.
  constexpr int64_t kSpareSamples = 8;
  const Scalar samples = Max(Ceil(length), 0);
  const Scalar count = value::Cast<int64_t>(Min(samples, kMostSamples));
  const Scalar outside = value::Cast<int64_t>((-1 - start) / length * samples - 1);
  const Scalar first = Max(Min(outside, count - 1), 0);
  return {start, length, samples, pixels, first, Min(count, first + 2 * pixels + kSpareSamples)};
}

// The two pixels around a sample, along one side.
struct Neighbours {
  Scalar low;
  Scalar high;
  Scalar share;  // Of the high one.
  Scalar inside;
};

Neighbours NeighboursOf(const Side& side, X sample) {
  const DType dtype = side.start.Type();
  const Scalar place = side.start + (Cast(sample, dtype) + 0.5) * side.length / side.samples;
  const Scalar last = side.pixels - 1;
  const Scalar low = Min(Max(value::Cast<int64_t>(place), 0), last);
  return {low, Min(low + 1, last), Select(low == last, 0, Max(place, 0) - Cast(low, dtype)),
          place >= -1 && place <= Cast(side.pixels, dtype)};
}

// `image` is [row, column, channel], and `bin` has an element for each channel. As ONNX specifies,
// the greatest is that of the weighted pixels, and not of the samples that they add up to.
void Pool(const Value& image, const Side& down, const Side& across, bool greatest,
          const Value& bin) {
  const Scalar channels = bin.Extent(0);
  value::For(channels, [&](X c) { bin(c) = value::Cast(0, bin.Type()); });
  value::For(down.first, down.end, [&](X i) {
    const Neighbours y = NeighboursOf(down, i);
    value::For(across.first, across.end, [&](X j) {
      const Neighbours x = NeighboursOf(across, j);
      const Scalar inside = y.inside && x.inside;
      const Scalar is_first = i == down.first && j == across.first;
      value::For(channels, [&](X c) {
        const auto combine = [&](X a, X b) { return greatest ? Max(a, b) : a + b; };
        const auto along = [&](X row, X weight) {
          return combine(weight * (1 - x.share) * image(row, x.low, c),
                         weight * x.share * image(row, x.high, c));
        };
        const Scalar sample =
            Select(inside, combine(along(y.low, 1 - y.share), along(y.high, y.share)), 0);
        bin(c) = Select(is_first, sample, combine(bin(c), sample));
      });
    });
  });
  if (greatest) return;
  const Scalar count = Max(down.samples * across.samples, 1);
  value::For(channels, [&](X c) { bin(c) /= count; });
}

Terms RoiAlign(const TypedNode& node) {
  constexpr std::string_view kCoordinates = "coordinate_transformation_mode";
  const Settings settings{
      .scale = node.Float("spatial_scale"),
      .half_pixel = node.HasAttribute(kCoordinates) && node.String(kCoordinates) == "half_pixel",
      .samples = node.Int("sampling_ratio"),
      .greatest = node.String("mode") == "max"};
  const auto kernel = [settings](const std::vector<Value>& inputs,
                                 const std::vector<Value>& results) {
    using value::slice;
    const Value& images = inputs[0];
    const Value& regions = inputs[1];
    const Value& bins = results[0];
    value::ParallelFor(bins.Extent(0), [&](X r) {
      const Scalar item = inputs[2](r);
      value::For(bins.Extent(1), [&](X i) {
        const Side down =
            SideOf(settings, regions(r, 1), regions(r, 3), i, bins.Extent(1), images.Extent(1));
        value::For(bins.Extent(2), [&](X j) {
          const Side across =
              SideOf(settings, regions(r, 0), regions(r, 2), j, bins.Extent(2), images.Extent(2));
          Pool(images.Slice(item, slice, slice, slice), down, across, settings.greatest,
               bins.Slice(r, i, j, slice));
        });
      });
    });
  };
  const Sizes& shape = node.shape();
  const Term bins = OpaqueInto(
      kernel,
      {Permute(node[0], {0, 2, 3, 1}), node[1], tensor::CheckedIndices(node[2], node[0].size(0))},
      {{node[0].dtype(), {shape[0], shape[2], shape[3], shape[1]}}})[0];
  return {Permute(bins, {0, 3, 1, 2})};
}

}  // namespace

void AddRoiAlign(Definitions& all) { Add(all, "RoiAlign", Kind::kOpaque, RoiAlign); }

}  // namespace einloom::ops::layers
