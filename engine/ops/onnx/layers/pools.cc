// Pools, as reductions of a view of the input's windows, and MaxUnpool.
#include <cmath>
#include <vector>

#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/onnx/layers/sliding.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::layers {
namespace {

std::vector<Slide> SlidesOf(const TypedNode& node) {
  return SlidesOver(node, node[0], node.Ints("kernel_shape"));
}

Term WindowsOf(const Term& x, const std::vector<Slide>& slides, double fill) {
  return SlidingWindows(PadForWindows(x, slides, Full(x.dtype(), {}, fill)), slides);
}

// Over the taps, which follow the result's `rank` axes.
Term Pool(Reduction reduction, const Term& windows, int rank) {
  return Reduce(reduction, windows, AxesBetween(rank, windows.rank()), /*keep_axes=*/false);
}

// From a row-major index to a column-major one.
Scalar Turned(const Scalar& place, const Shape& image) {
  Scalar rest = place / image.back();
  Scalar turned = place % image.back();
  for (size_t axis = image.size() - 1; axis-- > 0;) {
    turned = turned * image[axis] + rest % image[axis];
    rest /= image[axis];
  }
  return turned;
}

// Where the first greatest element of each window lies in the whole input, or -1 for a window that
// holds only padding.
Term PlacesOfGreatest(const TypedNode& node, const Term& windows, const Term& greatest) {
  const int rank = node[0].rank();
  const Shape image = SpatialPart(node[0].shape());
  const int64_t area = ElementCount(image);
  const Term places =
      WindowsOf(Reshape(Positions(1, 0, area), image), SlidesOf(node), static_cast<double>(area));
  const auto candidate = [area](const Scalar& x, const Scalar& top, const Scalar& place) {
    return Select(x == top || x != x, place, area);  // NOLINT(misc-redundant-expression): NaN.
  };
  const Term first = Pool(
      Reduction::kMin, Map(candidate, windows, InsertAxes(greatest, rank, rank - 2), places), rank);

  const bool column_major = node.Int("storage_order") != 0;
  const auto index = [=](const Scalar& plane, const Scalar& place) {
    return Select(place == area, -1, plane * area + (column_major ? Turned(place, image) : place));
  };
  const Shape planes = {node[0].size(0), node[0].size(1)};
  return Map(index, InsertAxes(Reshape(Positions(1, 0, ElementCount(planes)), planes), 2, rank - 2),
             first);
}

Terms MaxPool(const TypedNode& node) {
  const Term windows = WindowsOf(node[0], SlidesOf(node), -HUGE_VAL);
  const Term greatest = Pool(Reduction::kMax, windows, node[0].rank());
  if (node.results.size() == 1) return {greatest};
  return {greatest, PlacesOfGreatest(node, windows, greatest)};
}

// How many taps of each window along `axis` count towards its mean.
Term TapsCounted(const Term& x, int axis, const Slide& slide, bool with_padding) {
  const Size begin = with_padding ? Size(0) : slide.before;
  const Size end = slide.before + x.size(axis) + (with_padding ? slide.after : Size(0));
  if (begin == 0 && end >= slide.Reach()) {
    return Full(x.dtype(), {}, static_cast<double>(slide.taps));
  }
  const auto count = [=, dtype = x.dtype()](const Scalar& window, const Scalar& first,
                                            const Scalar& past) {
    const auto taps_before = [&](const Scalar& limit) {
      return Min(Max(limit - window * slide.stride + (slide.dilation - 1), 0) / slide.dilation,
                 slide.taps);
    };
    return Cast(taps_before(past) - taps_before(first), dtype);
  };
  return Map(count, Positions(x.rank(), axis, slide.count), SizeTerm(begin), SizeTerm(end));
}

Terms AveragePool(const TypedNode& node) {
  const Term& x = node[0];
  const std::vector<Slide> slides = SlidesOf(node);
  const bool with_padding =
      node.HasAttribute("count_include_pad") && node.Int("count_include_pad") != 0;
  Term count = Full(x.dtype(), {}, 1);
  for (int axis = 2; const Slide& slide : slides) {
    count = count * TapsCounted(x, axis++, slide, with_padding);
  }
  // A window that holds only padding gives 0.
  count = Map([](const Scalar& taps) { return Max(taps, 1); }, count);
  return {Pool(Reduction::kSum, WindowsOf(x, slides, 0), x.rank()) / count};
}

Term Powers(const Term& x, int64_t p) {
  return Map(
      [p](const Scalar& v) {
        if (p == 1) return Abs(v);
        return p == 2 ? v * v : Pow(Abs(v), static_cast<double>(p));
      },
      x);
}

Term Roots(const Term& x, int64_t p) {
  if (p == 1) return x;
  return Map([p](const Scalar& v) { return p == 2 ? Sqrt(v) : Pow(v, 1 / static_cast<double>(p)); },
             x);
}

Terms LpPool(const TypedNode& node) {
  const int64_t p = node.Int("p");
  const Term windows = WindowsOf(Powers(node[0], p), SlidesOf(node), 0);
  return {Roots(Pool(Reduction::kSum, windows, node[0].rank()), p)};
}

Axes SpatialAxes(const TypedNode& node) { return AxesBetween(2, node[0].rank()); }

Terms GlobalLpPool(const TypedNode& node) {
  const int64_t p = node.Int("p");
  return {Roots(Reduce(Reduction::kSum, Powers(node[0], p), SpatialAxes(node)), p)};
}

Terms MaxUnpool(const TypedNode& node) {
  const DType dtype = node[0].dtype();
  const int64_t count = node[0].count();
  const int64_t size = ElementCount(node.shape());
  const auto kernel = [=](const std::vector<value::Value>& inputs) {
    const value::Value result = value::Allocate(dtype, {size});
    value::For(count, [&](const Scalar& i) {
      const Scalar place = inputs[1](i);
      value::Require(place >= 0 && place < size, "an index of MaxUnpool lies outside its result");
      result(place) = inputs[0](i);
    });
    return std::vector{result};
  };
  const Terms flat = {Reshape(node[0], {count}), Reshape(node[1], {count})};
  return {Reshape(Opaque(kernel, flat, {{dtype, {size}}})[0], node.shape())};
}

}  // namespace

void AddPools(Definitions& all) {
  Add(all, "MaxPool", Kind::kReduction, MaxPool);
  Add(all, "AveragePool", Kind::kReduction, AveragePool);
  Add(all, "LpPool", Kind::kReduction, LpPool);
  Add(all, "GlobalMaxPool", Kind::kReduction, [](const TypedNode& node) {
    return Terms{Reduce(Reduction::kMax, node[0], SpatialAxes(node))};
  });
  Add(all, "GlobalAveragePool", Kind::kReduction,
      [](const TypedNode& node) { return Terms{Mean(node[0], SpatialAxes(node))}; });
  Add(all, "GlobalLpPool", Kind::kReduction, GlobalLpPool);
  Add(all, "MaxUnpool", Kind::kOpaque, MaxUnpool).known = {2};
}

}  // namespace einloom::ops::layers
