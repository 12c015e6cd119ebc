// Convolutions, as contractions of a view of the input's windows, and Col2Im.
#include <algorithm>
#include <numeric>
#include <vector>

#include "engine/ops/onnx/layers/integer_products.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/onnx/layers/sliding.h"

namespace einloom::ops::layers {
namespace {

// Labels. The last three are those of the first spatial axis.
constexpr int kBatch = 0;
constexpr int kGroup = 1;
constexpr int kInput = 2;
constexpr int kOutput = 3;
constexpr int kPlace = 4;
constexpr int kPhase = 5;
constexpr int kTap = 6;
constexpr int kLabelsPerAxis = 3;

// Adds the labels of each run, for one spatial axis after another.
Axes Labelled(Axes labels, int rank, const std::vector<Axes>& runs) {
  for (const Axes& run : runs) {
    for (int axis = 0; axis < rank; ++axis) {
      for (const int label : run) labels.push_back(label + kLabelsPerAxis * axis);
    }
  }
  return labels;
}

Term SplitGroups(const Term& x, int axis, int64_t groups) {
  Sizes shape = x.shape();
  shape[axis] /= groups;
  shape.insert(shape.begin() + axis, groups);
  return Reshape(x, shape);
}

Terms WithBias(const TypedNode& node, const Term& y) {
  return {node.Has(2) ? y + Along(node[2], 1, y.rank()) : y};
}

// In a transposed convolution, input i and tap k meet at i * stride + k * dilation. Write that as
// place * stride + phase. Each phase is then a plain convolution with some of the taps, so nothing
// is multiplied by the zeros between the inputs. Neighbouring phases that are alike share a
// product.
struct Phases {
  int64_t first = 0;
  int64_t count = 1;
  int64_t first_tap = 0;  // Of the first phase. That of each further phase is one more.
  int64_t taps = 0;       // Of each.
  int64_t delay = 0;      // The place at which input 0 meets the first tap.
};

struct Spread {
  Slide slide;
  int64_t tap_step = 1;    // Between the taps of one phase.
  int64_t input_step = 1;  // Between the inputs that they read.
  int64_t first_place = 0;
  Size places;
  int64_t lead = 0;  // The zeros put before the input.
  std::vector<Phases> phases;
};

// All the phases, in order. Those that no tap reaches have no taps.
std::vector<Phases> PhasesOf(const Slide& slide, int64_t tap_step) {
  std::vector<Phases> reached;
  for (int64_t tap = 0; tap < std::min(tap_step, slide.taps); ++tap) {
    const int64_t offset = tap * slide.dilation;
    const Phases next = {.first = offset % slide.stride,
                         .first_tap = tap,
                         .taps = CeilDiv(slide.taps - tap, tap_step),
                         .delay = offset / slide.stride};
    if (slide.dilation == 1 && tap > 0 && reached.back().taps == next.taps) {
      ++reached.back().count;
    } else {
      reached.push_back(next);
    }
  }
  std::ranges::sort(reached, {}, &Phases::first);
  std::vector<Phases> all;
  int64_t done = 0;
  for (const Phases& phases : reached) {
    if (phases.first > done) all.push_back({.first = done, .count = phases.first - done});
    all.push_back(phases);
    done = phases.first + phases.count;
  }
  if (done < slide.stride) all.push_back({.first = done, .count = slide.stride - done});
  return all;
}

std::vector<Spread> SpreadsOf(const TypedNode& node) {
  const std::string& mode = node.String("auto_pad");
  const bool sized = !node.Ints("output_shape").empty() || mode.starts_with("SAME");
  Shape extra = node.Ints("output_padding");
  extra.resize(node[0].rank() - 2, 0);
  std::vector<Spread> spreads;
  for (Slide slide : ReadSlides(node, SpatialPart(node[1].shape()), SpatialPart(node.shape()))) {
    const size_t i = spreads.size();
    if (sized) {
      const Size whole = (node[0].shape()[i + 2] - 1) * slide.stride + slide.Span() + extra[i];
      const Size total = std::max<Size>(whole - slide.count, 0);
      slide.before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    const int64_t common = std::gcd(slide.stride, slide.dilation);
    const int64_t first = slide.before / slide.stride;
    spreads.push_back({.slide = slide,
                       .tap_step = slide.stride / common,
                       .input_step = slide.dilation / common,
                       .first_place = first,
                       .places = (slide.before + slide.count - 1) / slide.stride + 1 - first,
                       .lead = std::max<int64_t>((slide.Span() - 1) / slide.stride - first, 0),
                       .phases = PhasesOf(slide, slide.stride / common)});
  }
  return spreads;
}

// Gives [batch, group, output, place, phase, place, phase, ...], which is `shape` but for the
// phases of the axes from `done` on. In x and the weights, the axes before that have their taps.
// NOLINTNEXTLINE(misc-no-recursion): once for each spatial axis.
Term SpreadFrom(int done, const Term& x, const Term& weights, const std::vector<Spread>& spreads,
                Sizes shape) {
  const int rank = static_cast<int>(spreads.size());
  if (done == rank) {
    return Contract({x, weights},
                    {Labelled({kBatch, kGroup, kInput}, rank, {{kPlace}, {kTap}}),
                     Labelled({kGroup, kInput, kOutput}, rank, {{kPhase}, {kTap}})},
                    Labelled({kBatch, kGroup, kOutput}, rank, {{kPlace, kPhase}}));
  }
  const Spread& spread = spreads[done];
  const int axis = 3 + done;
  const int phase_axis = 4 + 2 * done;
  Terms parts;
  for (const Phases& phases : spread.phases) {
    shape[phase_axis] = phases.count;
    if (phases.taps == 0) {
      parts.push_back(Full(x.dtype(), shape, 0));
      continue;
    }
    const int64_t back = (phases.taps - 1) * spread.input_step;
    const Term read = Slice(x, axis, spread.lead + spread.first_place - phases.delay - back,
                            spread.places + back);
    const Term taps =
        Windows(Slice(weights, axis, phases.first_tap, weights.size(axis) - phases.first_tap), axis,
                phases.count, 1, phases.taps, spread.tap_step);
    parts.push_back(
        SpreadFrom(done + 1, Windows(read, axis, spread.places, 1, phases.taps, spread.input_step),
                   Reverse(taps, taps.rank() - 1), spreads, shape));
  }
  return parts.size() == 1 ? parts[0] : Concat(parts, phase_axis);
}

Terms ConvTranspose(const TypedNode& node) {
  const int64_t groups = node.Int("group");
  const std::vector<Spread> spreads = SpreadsOf(node);
  std::vector<Slide> margins;
  Sizes split = {node.shape()[0], groups, node[1].size(1)};
  Sizes joined = {node.shape()[0], node.shape()[1]};
  for (const Spread& spread : spreads) {
    margins.push_back(
        {.before = spread.lead, .count = spread.lead + spread.first_place + spread.places});
    split.insert(split.end(), {spread.places, spread.slide.stride});
    joined.push_back(ElementCount(Sizes{spread.places, spread.slide.stride}));
  }
  const Term x =
      SplitGroups(PadForWindows(node[0], margins, Full(node[0].dtype(), {}, 0)), 1, groups);
  Term y = Reshape(SpreadFrom(0, x, SplitGroups(node[1], 0, groups), spreads, split), joined);
  for (int axis = 2; const Spread& spread : spreads) {
    const Slide& slide = spread.slide;
    y = Slice(y, axis, slide.before % slide.stride, slide.count);
    ++axis;
  }
  return WithBias(node, y);
}

// Each element gathers, for each tap, from the block that covers it, or else from a block of zeros.
Terms Col2Im(const TypedNode& node) {
  const Shape image = SpatialPart(node.shape());
  const Shape kernel = node[2].Integers();
  const int rank = static_cast<int>(image.size());
  Sizes split = {node.shape()[0], node.shape()[1]};
  split.insert(split.end(), kernel.begin(), kernel.end());
  Sizes after(split.size(), 0);
  Terms indices;
  for (int i = 0; const Slide& slide : ReadSlides(node, kernel, image)) {
    const int64_t blocks =
        (slide.count + slide.before + slide.after - slide.Span()) / slide.stride + 1;
    const auto block_at = [slide, blocks, before = int64_t{slide.before}](const Scalar& place,
                                                                          const Scalar& tap) {
      const Scalar start = place + before - tap * slide.dilation;
      return Select(start >= 0 && start % slide.stride == 0, Min(start / slide.stride, blocks),
                    blocks);
    };
    indices.push_back(Map(block_at, Positions(2 * rank + 2, rank + 2 + i, slide.count),
                          Positions(2 * rank + 2, i, slide.taps)));
    split.push_back(blocks);
    after.push_back(1);
    ++i;
  }
  Axes order = AxesBetween(2 + rank, 2 + 2 * rank);
  for (const int axis : AxesBetween(2, 2 + rank)) order.push_back(axis);
  order.insert(order.end(), {0, 1});
  const Term blocks =
      Pad(Reshape(node[0], split), Sizes(split.size(), 0), after, Full(node[0].dtype(), {}, 0));
  const Term terms = Gather(InsertAxes(Permute(blocks, order), blocks.rank(), rank), indices);
  const Reduction sum = terms.dtype() == DType::kBool ? Reduction::kMax : Reduction::kSum;
  return {Reduce(sum, terms, AxesBetween(0, rank), /*keep_axes=*/false)};
}

}  // namespace

Term Convolve(const TypedNode& node, const Term& x, const Term& weights,
              std::optional<DType> result_type, const Term& padding) {
  const int64_t groups = node.Int("group");
  const int rank = x.rank() - 2;
  const std::vector<Slide> slides = SlidesOver(node, x, SpatialPart(weights.shape()));
  const Term windows = SlidingWindows(
      SplitGroups(PadForWindows(x, slides, padding ? padding : Full(x.dtype(), {}, 0)), 1, groups),
      slides);
  return Reshape(Contract({windows, SplitGroups(weights, 0, groups)},
                          {Labelled({kBatch, kGroup, kInput}, rank, {{kPlace}, {kTap}}),
                           Labelled({kGroup, kOutput, kInput}, rank, {{kTap}})},
                          Labelled({kBatch, kGroup, kOutput}, rank, {{kPlace}}), result_type),
                 node.shape());
}

void AddConvolutions(Definitions& all) {
  Add(all, "Conv", Kind::kContraction, [](const TypedNode& node) {
    return WithBias(node, FloatProduct(ConvProduct(node, node[1]), node[0], node[1]));
  });
  Add(all, "ConvTranspose", Kind::kContraction, ConvTranspose);
  Add(all, "Col2Im", Kind::kComposition, Col2Im).known = {1, 2};
}

}  // namespace einloom::ops::layers
