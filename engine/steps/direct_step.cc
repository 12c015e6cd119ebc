#include "engine/steps/direct_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <numeric>

#include "einloom/value.h"

namespace einloom {
namespace {

using value::Lanes;
using value::Range;
using value::Scalar;
using value::Simd;
using value::Vector;

using Position = PerSide<Scalar>;

constexpr double kLeastUnitCycles = 2000;
constexpr int64_t kMostUnrolledProducts = 96;

// The offsets that some axes reach, from their first `counts` elements.
IndexRange Reach(const Axes& axes, Side side, int64_t Axis::* counts, IndexRange reach) {
  for (const Axis& axis : axes) {
    const int64_t far = axis.stride[side] * (axis.*counts - 1);
    (far < 0 ? reach.begin : reach.end) += far;
  }
  return reach;
}

// The loops over tiles. A unit of work is all of `inner`, at one place of `outer`.
struct Nest {
  struct Loop {
    size_t axis;
    int64_t count;
    int64_t tiles = 1;  // In one step.
  };

  std::vector<Loop> inner;  // Innermost first.
  std::vector<Loop> outer;
  int64_t units = 1;
};

// Tiles that follow each other are neighbours in the largest tensor.
Nest NestOf(const DirectTile& tile) {
  Axes all = tile.kept;
  all.insert(all.end(), tile.summed.begin(), tile.summed.end());
  Nest nest;
  double tiles = 1;
  for (const Axis& axis : tile.kept) tiles *= static_cast<double>(axis.blocks());
  auto wanted = static_cast<int64_t>(kLeastUnitCycles * tiles / tile.cycles);
  for (const size_t i : OrderOfLoops(all)) {
    const int64_t count = i < tile.kept.size() ? all[i].blocks() : 1;
    const int64_t outside = count > 8 * wanted ? CeilDiv(count, std::max<int64_t>(wanted, 1)) : 1;
    const int64_t inside = CeilDiv(count, outside);
    if (inside > 1) nest.inner.push_back({i, inside});
    if (outside > 1) nest.outer.push_back({i, CeilDiv(count, inside), inside});
    nest.units *= CeilDiv(count, inside);
    wanted = outside > 1 ? 0 : wanted / count;
  }
  return nest;
}

// Writes the kernel, in the Value library.
class Writer {
 public:
  Writer(const DirectTile& tile, const Nest& nest, const ProductOptions& options,
         const PerSide<Vector>& tensors)
      : tile_(tile),
        nest_(nest),
        options_(options),
        tensors_(tensors),
        parts_(IsComplex(tile.dtype) ? 2 : 1) {
    int64_t products = std::ssize(tile.vectors) * parts_;
    for (const Axis& axis : tile.summed) {
      if (axis.extent > kMostUnrolledProducts / products) break;
      products *= axis.extent;
      unrolled_.push_back(axis);
    }
  }

  void Unit(const Position& origin, const Scalar& unit) const {
    value::Index tiles(tile_.kept.size(), int64_t{0});
    Scalar rest = value::Cast<uint64_t>(unit);
    for (const Nest::Loop& loop : nest_.outer) {
      tiles[loop.axis] = value::Cast<int64_t>(rest % loop.count) * loop.tiles;
      rest /= loop.count;
    }
    Tiles(origin, tiles, nest_.inner.size());
  }

 private:
  static Position Moved(const Position& at, const Axis& axis, const Scalar& index) {
    return {at[0] + index * axis.stride[0], at[1] + index * axis.stride[1],
            at[2] + index * axis.stride[2]};
  }

  void Tiles(const Position& origin, const value::Index& tiles, size_t loops) const {
    if (loops > 0) {
      const Nest::Loop& loop = nest_.inner[loops - 1];
      return For(Range(loop.count).Unroll(1), [&](const Scalar& i) {
        value::Index moved = tiles;
        moved[loop.axis] += i;
        Tiles(origin, moved, loops - 1);
      });
    }
    Position at = origin;
    for (size_t i = 0; i < tiles.size(); ++i) {
      // The last tile moves back, and computes some elements again, rather than stick out.
      const Axis& axis = tile_.kept[i];
      at = Moved(at, axis, Min(tiles[i] * axis.block, axis.extent - axis.block));
    }
    const int width = static_cast<int>(tile_.lanes.size()) * parts_;
    std::vector<Simd> sums(tile_.vectors.size() * parts_,
                           Splat(value::Cast(0, tensors_[0].Type()), width));
    Sum(at, tile_.summed.size(), sums);
    for (size_t v = 0; v < tile_.vectors.size(); ++v) {
      tensors_[kSideC](Lanes(at[kSideC] + tile_.vectors[v][kSideC], width)) =
          parts_ == 1 ? sums[v] : Join(sums[2 * v], sums[2 * v + 1]);
    }
  }

  void Sum(const Position& at, size_t axes, std::vector<Simd>& sums) const {
    if (axes == unrolled_.size()) return UnrolledSum(at, {}, axes, sums);
    const Axis& axis = tile_.summed[axes - 1];
    For(Range(axis.extent).Unroll(axes == 1 ? 2 : 1),
        [&](const Scalar& k) { Sum(Moved(at, axis, k), axes - 1, sums); });
  }

  void UnrolledSum(const Position& at, PerSide<int64_t> offset, size_t axes,
                   std::vector<Simd>& sums) const {
    if (axes > 0) {
      const Axis& axis = unrolled_[axes - 1];
      for (int64_t k = 0; k < axis.extent; ++k) {
        UnrolledSum(at, offset, axes - 1, sums);
        for (const Side side : kSides) offset[side] += axis.stride[side];
      }
      return;
    }
    std::map<std::pair<Side, int64_t>, Simd> loaded;
    const auto load = [&](Side side, int64_t start) -> const Simd& {
      if (!loaded.contains({side, start}))
        loaded.emplace(std::pair(side, start), Gather(side, at[side], start));
      return loaded.at({side, start});
    };
    for (size_t i = 0; i < sums.size(); ++i) {
      const PerSide<int64_t>& vector = tile_.vectors[i / parts_];
      const Simd& a =
          load(kSideA, offset[kSideA] + vector[kSideA] + static_cast<int64_t>(i % parts_));
      sums[i] = Fma(a, load(kSideB, offset[kSideB] + vector[kSideB]), sums[i]);
    }
  }

  // Of a complex A it takes one part, twice.
  Simd Gather(Side side, const Scalar& base, int64_t start) const {
    std::vector<int64_t> offsets;
    for (const PerSide<int64_t>& lane : tile_.lanes) {
      for (int part = 0; part < parts_; ++part)
        offsets.push_back(start + lane[side] + (side == kSideB ? part : 0));
    }
    const int width = static_cast<int>(offsets.size());
    const int64_t widest = value::NativeLanes(tile_.dtype);
    // A load of a whole register is the cheapest, and is safe between any two elements.
    const IndexRange safe =
        Reach(unrolled_, side, &Axis::extent, Reach(tile_.kept, side, &Axis::block, {0, parts_}));
    Simd result;
    for (const int64_t low : WindowsOver(offsets, widest)) {
      int64_t span = 1;
      for (const int64_t offset : offsets)
        span = std::max(span, offset < low + widest ? offset - low + 1 : 0);
      const int64_t size =
          std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(span)), safe.end - safe.begin);
      const int64_t first = std::min(low, safe.end - size);
      std::vector<int> picks(width);
      std::vector<int> merged(width);
      for (int lane = 0; lane < width; ++lane) {
        const bool here = offsets[lane] >= low && offsets[lane] < low + span;
        picks[lane] = here ? static_cast<int>(offsets[lane] - first) : 0;
        merged[lane] = here ? lane : width + lane;
      }
      const Simd window = tensors_[side](Lanes(base + first, static_cast<int>(size)));
      const Simd picked = Shuffle(window, window, picks);
      result = Shuffle(picked, result, merged);
    }
    return result;
  }

  // As Finisher::Join does.
  Simd Join(const Simd& by_real, const Simd& by_imag) const {
    const int width = by_real.NumLanes();
    std::vector<int> crossed(width);
    for (int lane = 0; lane < width; ++lane) crossed[lane] = lane ^ 1;
    const Simd odd = (value::LaneNumbers(width) & 1) != 0;
    const auto signs = [&](int even_sign, int odd_sign) {
      return Cast(Select(odd, odd_sign, even_sign), by_real.Type());
    };
    const int a = options_.conjugate_a ? -1 : 1;
    const int b = options_.conjugate_b ? -1 : 1;
    return Fma(Shuffle(by_imag, by_imag, crossed), signs(-a * b, a), by_real * signs(1, b));
  }

  const DirectTile& tile_;
  const Nest& nest_;
  const ProductOptions& options_;
  const PerSide<Vector>& tensors_;
  int parts_;
  Axes unrolled_;  // The first of the summed axes.
};

class DirectStep final : public StepKernel {
 public:
  DirectStep(const DirectTile& tile, const ProductOptions& options, double cycles,
             const Target& target)
      : nest_(NestOf(tile)),
        description_(fmt::format("compiled kernel; {} vectors of {} elements", tile.vectors.size(),
                                 tile.lanes.size())),
        kernel_(Compile(Record(tile, options, target.isa), {.cache = target.kernels})) {
    size_.cycles = cycles;
    size_.tasks = TaskCount(nest_.units, cycles, target.threads);
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    constexpr int64_t kUnitsAtOnce = 256;
    const IndexRange mine = PartOf(nest_.units, size_.tasks, task);
    for (int64_t unit = mine.begin; unit < mine.end; unit += kUnitsAtOnce) {
      std::array units = {unit, std::min(unit + kUnitsAtOnce, mine.end)};
      kernel_.RunOn(std::array<void*, 4>{const_cast<std::byte*>(call.a) + lowest_bytes_[kSideA],
                                         const_cast<std::byte*>(call.b) + lowest_bytes_[kSideB],
                                         call.c + lowest_bytes_[kSideC], units.data()});
      meter.Add(size_.cycles * static_cast<double>(units[1] - units[0]) /
                static_cast<double>(nest_.units));
    }
  }

  std::string Describe() const override { return description_; }

 private:
  // Each tensor is a vector of reals, from its lowest address to its highest.
  value::Program Record(const DirectTile& tile, const ProductOptions& options, Isa isa) {
    const DType real = RealPartOf(tile.dtype);
    std::vector<value::Parameter> parameters;
    PerSide<int64_t> origin = {};
    for (const Side side : kSides) {
      const IndexRange reach =
          Reach(tile.summed, side, &Axis::extent,
                Reach(tile.kept, side, &Axis::extent, {0, IsComplex(tile.dtype) ? 2 : 1}));
      parameters.push_back({"tensor", real, reach.end - reach.begin});
      origin[side] = -reach.begin;
      lowest_bytes_[side] = reach.begin * ElementSize(real);
    }
    parameters.push_back({"units", DType::kInt64, 2});
    const auto define = [&](const Vector& a, const Vector& b, const Vector& c,
                            const Vector& units) {
      const PerSide<Vector> tensors = {a, b, c};
      const Writer writer(tile, nest_, options, tensors);
      For(Range(units(0), units(1)).Unroll(1),
          [&](const Scalar& unit) { writer.Unit({origin[0], origin[1], origin[2]}, unit); });
    };
    return value::Emit(define, parameters,
                       {.name = "einsum step",
                        .checked = false,
                        .vector_bytes = static_cast<int>(VectorBytes(isa))});
  }

  Nest nest_;
  std::string description_;
  PerSide<int64_t> lowest_bytes_ = {};
  value::Kernel kernel_;
};

}  // namespace

std::unique_ptr<StepKernel> MakeDirectStep(const DirectTile& tile, const ProductOptions& options,
                                     double cycles, const Target& target) {
  return std::make_unique<DirectStep>(tile, options, cycles, target);
}

}  // namespace einloom
