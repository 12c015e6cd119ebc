#include "engine/steps/choose_kernel.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "engine/steps/blocking.h"
#include "engine/steps/permute_step.h"
#include "engine/steps/tile_plan.h"

namespace einloom {
namespace {

using Makers = std::vector<TunedKernel::Maker>;

constexpr size_t kMostCandidates = 8;
// With a deeper sum, the tables and calls of the prebuilt kernels cost next to nothing.
constexpr int64_t kDeepestDirectSum = 128;

// A compiled candidate must promise this part of the time, to be worth compiling.
constexpr double kWorthCompiling = 0.9;
// Under this many elements, a transposed copy stays in the first-level cache however it is made.
constexpr double kLeastPermuted = 4096;
// Past this, a product with nothing to fuse or to pack once gains more from the prebuilt kernels'
// blocking, prefetching and trials than it loses by starting them.
constexpr double kLongProductCycles = 100e3;
// The prebuilt kernels add their blocks in the result's type, so a longer sum would drift further
// than a compiled tile lets it.
constexpr int64_t kMostPrebuiltTerms = 16384;
// A tile that takes so many times the peak's cycles has found no good lanes.
constexpr double kPoorTile = 4;
constexpr int64_t kTasksOfThread = 8;  // They even out a thread that wakes late.

// A smaller triangle, or a shorter sum, doesn't repay its mirror.
constexpr int64_t kLeastSymmetricExtent = 4 * kMirroredTile;
constexpr double kLeastSymmetricDepth = 48;

int64_t TasksOfTiles(int64_t units, double cycles, int threads) {
  return threads > 1 && cycles >= kLeastParallelTileCycles
             ? std::min(units, kTasksOfThread * threads)
             : 1;
}

// For a product whose A and B start at the same element.
bool IsSymmetric(const Product& product) {
  if (IsComplex(product.dtype) || product.stored[kSideA] != product.stored[kSideB]) return false;
  std::vector<Axis> own;
  double depth = 1;
  for (const Axis& axis : product.axes) {
    if (axis.summed()) depth *= static_cast<double>(axis.extent);
    if (axis.stride[kSideA] != axis.stride[kSideB] || axis.stride[kSideA] == 0) own.push_back(axis);
  }
  return own.size() == 2 && depth >= kLeastSymmetricDepth &&
         own[0].extent >= kLeastSymmetricExtent && own[0].extent == own[1].extent &&
         !own[0].summed() && !own[1].summed() && own[0].stride[kSideA] == own[1].stride[kSideB] &&
         own[0].stride[kSideB] == own[1].stride[kSideA] &&
         (own[0].stride[kSideA] == 0) != (own[0].stride[kSideB] == 0);
}

// With these axes, and this type of C.
Nest NestOf(const Product& product, const Axes& axes, DType result) {
  Nest nest =
      NestOfProduct(axes, product.dtype, {product.stored[kSideA], product.stored[kSideB], result});
  if (product.semiring == Semiring::kMaxPlus) nest.formulas[0].reduction = Reduction::kMax;
  if (product.semiring == Semiring::kMinPlus) nest.formulas[0].reduction = Reduction::kMin;
  return nest;
}

// Gives C dense strides in the same order, and returns its number of elements.
int64_t MakeDense(Axes& axes) {
  std::vector<Axis*> kept;
  for (Axis& axis : axes) {
    if (!axis.summed()) kept.push_back(&axis);
  }
  std::ranges::sort(kept, {}, [](const Axis* axis) { return std::abs(axis->stride[kSideC]); });
  int64_t stride = 1;
  for (Axis* axis : kept) {
    axis->stride[kSideC] = stride;
    stride *= axis->extent;
  }
  return stride;
}

// A direct tile neither packs nor prefetches. It suits a product that stays in a cache, or that
// goes once through one operand while what it needs of the other stays near.
std::optional<TilePlan> DirectTileOf(const Nest& nest, const Target& target) {
  const DType dtype = nest.arrays[kSideC].dtype;
  if (!nest.IsFixed() || KindOf(dtype) < DTypeKind::kFloat ||
      nest.CountOf(Role::kDepth) > kDeepestDirectSum)
    return std::nullopt;
  Axes axes;
  for (const Nest::Axis& axis : nest.axes)
    axes.push_back({axis.extent, {axis.strides[0], axis.strides[1], axis.strides[2]}});
  axes = Simplify(std::move(axes));
  const auto is_batch = [](const Axis& axis) { return std::ranges::count(axis.stride, 0) == 0; };
  Axes one = axes;
  std::erase_if(one, is_batch);
  double all = 0;
  double each = 0;
  for (const Side side : kSides) {
    all += ElementsOf(axes, side);
    each += ElementsOf(one, side);
  }
  const auto fits = [&](double elements, int64_t bytes) {
    return elements * static_cast<double>(ElementSize(dtype)) <= static_cast<double>(bytes);
  };
  const Machine& machine = target.machine;
  if (!fits(all, machine.l2_bytes) && !fits(each, machine.l1_bytes) &&
      !fits(std::min(ElementsOf(axes, kSideA), ElementsOf(axes, kSideB)), machine.l1_bytes / 16))
    return std::nullopt;
  if (std::ranges::all_of(axes, &Axis::summed)) return std::nullopt;
  std::ranges::stable_sort(axes, {}, [](const Axis& axis) {
    return std::abs(axis.stride[kSideA]) + std::abs(axis.stride[kSideB]);
  });
  TilePlan plan = PlanDirectTile(axes, dtype, std::max(target.isa, Isa::kBaseline));
  plan.fuses = target.isa > Isa::kBaseline;
  return plan;
}

}  // namespace

std::shared_ptr<TunedKernel> ChooseCopy(const Axes& axes, const Conversion& conversion, bool scaled,
                                        const Target& target) {
  std::vector<Nest> nests = {NestOfCopy(axes, conversion.from, conversion.to)};
  const std::optional<Casts> casts = CastsBetween(conversion.from, conversion.to, target.isa);
  if (scaled || conversion.conjugate || !casts)
    return std::make_shared<TunedKernel>(std::move(nests),
                                         MakeConvertStep(axes, conversion, target));

  const std::vector<PermuteMethod> methods = PermuteMethods(axes, *casts, target);
  TunedKernel::Candidates candidates;
  if (methods.size() > 1) {
    candidates.scratch_bytes =
        casts->from == casts->lanes && casts->to == casts->lanes ? 0 : target.machine.l2_bytes;
    candidates.list = [=] {
      Makers makers;
      for (const PermuteMethod& method : std::span(methods).subspan(1))
        makers.emplace_back([=] { return MakePermuteStep(axes, *casts, method, target); });
      return makers;
    };
  }
  return std::make_shared<TunedKernel>(
      std::move(nests), MakePermuteStep(axes, *casts, methods[0], target), std::move(candidates));
}

std::shared_ptr<TunedKernel> ChooseCopy(const Nest& nest, const Target& target) {
  const DType dtype = nest.arrays[0].dtype;
  if (nest.arrays.size() != 2 || !nest.IsFixed() || !CastsBetween(dtype, dtype, target.isa))
    return nullptr;
  Axes axes;
  for (const Nest::Axis& axis : nest.axes)
    axes.push_back({axis.extent, {axis.strides[0], 0, axis.strides[1]}});
  const bool transposes = std::ranges::any_of(
      axes, [](const Axis& axis) { return axis.stride[kSideA] == 1 && axis.stride[kSideC] != 1; });
  if (!transposes || ElementsOf(axes, kSideC) < kLeastPermuted) return nullptr;
  return ChooseCopy(Simplify(std::move(axes)), {dtype, dtype}, false, target);
}

ChosenProduct ChooseProduct(const Product& product, ProductOptions options, const Target& target) {
  ChosenProduct chosen;
  if (!HasSimdKernels(product.dtype, target.isa)) {
    chosen.kernel = std::make_shared<TunedKernel>(
        std::vector{NestOf(product, product.axes, product.stored[kSideC])},
        MakePlainProductStep(product.axes, product.dtype, target, product.semiring));
    return chosen;
  }
  Blocking blocking = ChooseBlocking(product, target);
  options.symmetric = options.symmetric && !options.may_add && IsSymmetric(product);
  if (options.symmetric) {
    const DType dtype = product.stored[kSideC];
    if (const std::optional<Casts> casts = CastsBetween(dtype, dtype, target.isa))
      chosen.mirror = std::make_shared<TunedKernel>(std::vector<Nest>(),
                                                    MakeMirrorStep(product.axes, *casts, target));
  }
  if (blocking.sum_splits > 1) {
    blocking.stored[kSideC] = product.dtype;
    const Axes own = blocking.axes;
    options.may_add = false;
    options.split_stride = MakeDense(blocking.axes);
    chosen.parts_bytes = ByteSize(product.dtype, Shape{blocking.sum_splits, options.split_stride});
    chosen.total = {{blocking.sum_splits, {options.split_stride, 0, 0}}};
    for (size_t i = 0; i < own.size(); ++i) {
      if (!own[i].summed())
        chosen.total.push_back(
            {own[i].extent, {blocking.axes[i].stride[kSideC], 0, own[i].stride[kSideC]}});
    }
  }
  std::vector<Nest> nests;
  nests.push_back(NestOf(product, UnswappedAxes(blocking), blocking.stored[kSideC]));
  chosen.kernel =
      std::make_shared<TunedKernel>(std::move(nests), MakeProductStep(blocking, options, target),
                                    CandidatesOf(blocking, options, options.may_add, target));
  return chosen;
}

TunedKernel::Candidates CandidatesOf(const Blocking& blocking, const ProductOptions& options,
                                     bool scaled, const Target& target) {
  TunedKernel::Candidates candidates;
  double bytes = 0;
  for (const Side side : kSides)
    bytes += ElementsOf(blocking.axes, side) * static_cast<double>(ElementSize(blocking.dtype));
  // Room to pack every tensor, with padding, up to what the second-level cache would hold.
  candidates.scratch_bytes = static_cast<int64_t>(
      std::min(2 * bytes + 1024, 2.0 * static_cast<double>(target.machine.l2_bytes)));
  // Every call is charged for that room, which must not cost it its place in a small budget.
  candidates.scratch_bytes =
      std::min(candidates.scratch_bytes, target.budget_bytes / 64 / target.machine.cores);
  candidates.list = [=] {
    Makers makers;
    for (Blocking& candidate : CandidateBlockings(blocking, !scaled || !IsComplex(blocking.dtype),
                                                  kMostCandidates, target)) {
      makers.emplace_back([=, candidate = std::move(candidate)] {
        return MakeProductStep(candidate, options, target);
      });
    }
    return makers;
  };
  // It rounds as a broadcast or lanewise block that holds the whole sum.
  if (target.kernels == nullptr || std::ranges::count(blocking.stored, blocking.dtype) < 3 ||
      !blocking.kernels->compiles || scaled || blocking.form == KernelForm::kDot ||
      BlockCount(blocking.axes, Role::kDepth) > 1 ||
      BlockSize(blocking.axes, Role::kDepth) > kDeepestDirectSum) {
    return candidates;
  }
  candidates.background = target.background;
  candidates.compiled = [=]() -> std::unique_ptr<StepKernel> {
    TilePlan plan = PlanDirectTile(UnswappedAxes(blocking), blocking.dtype, target.isa);
    if (plan.cycles >= kWorthCompiling * blocking.cycles) return nullptr;
    plan.conjugate = {options.conjugate_a, options.conjugate_b};
    plan.cycles = blocking.cycles;  // That counts the traffic with memory too.
    return MakeCompiledProduct(plan, TaskCount, {target});
  };
  return candidates;
}

std::optional<RowTile> ChooseRowTile(const Nest& nest, const TileOperands& operands, bool has_maps,
                                     const Target& target) {
  const DType dtype = nest.arrays[0].dtype;
  const bool is_dot = nest.formulas[0].multiply_add != value::internal::Op::kFma;
  if (IsComplex(dtype) || !CompilesProducts(is_dot ? DType::kFloat32 : dtype, target.isa))
    return std::nullopt;
  if (!has_maps && !is_dot && !operands.constant[0] && !operands.constant[1] && nest.IsFixed() &&
      nest.CountOf(Role::kDepth) <= kMostPrebuiltTerms) {
    Axes axes;
    int64_t stride = 1;
    for (const Nest::Axis& axis : std::views::reverse(nest.axes)) {
      const int64_t in_c =
          axis.role == Role::kDepth ? 0 : std::exchange(stride, stride * axis.extent.example());
      axes.push_back({axis.extent, {axis.strides[0], axis.strides[1], in_c}});
    }
    if (RoughCycles({Simplify(std::move(axes)), dtype}, target) > kLongProductCycles)
      return std::nullopt;
  }

  const std::optional<RowTile> tile = BestRowTile(nest, operands, target);
  const auto results = nest.LikelyCountOf(Role::kBatch);
  const double at_peak = results * nest.LikelyCountOf(Role::kDepth) /
                         static_cast<double>(LanesOf(dtype, target.isa)) / kMultiplyAddsPerCycle;
  // The prebuilt kernels have to store the result and read it again for the maps.
  return tile && tile->cycles < kPoorTile * at_peak + results + kPackedProductCycles ? tile
                                                                                     : std::nullopt;
}

std::shared_ptr<TunedKernel> MakeRowTileKernel(Nest nest, const RowTile& tile,
                                               const CodeOptions& options) {
  const TilePlan plan = PlanRowTile(std::move(nest), tile, options.target);
  return std::make_shared<TunedKernel>(std::vector{plan.nest},
                                       MakeCompiledProduct(plan, TasksOfTiles, options));
}

GeneratedPlan PlanGenerated(const Nest& nest, const Target& target) {
  GeneratedPlan plan{DirectTileOf(nest, target), PlanBlocks(nest, target)};
  plan.cycles = plan.blocked.cycles;
  if (plan.direct && plan.direct->cycles >= plan.blocked.core_cycles) plan.direct.reset();
  if (plan.direct) plan.cycles *= plan.direct->cycles / plan.blocked.core_cycles;
  return plan;
}

std::shared_ptr<TunedKernel> MakeDirectTileKernel(const TilePlan& plan,
                                                  const CodeOptions& options) {
  return std::make_shared<TunedKernel>(std::vector{plan.nest},
                                       MakeCompiledProduct(plan, TasksOfTiles, options));
}

}  // namespace einloom
