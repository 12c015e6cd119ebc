#include "engine/steps/loops.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "engine/steps/point.h"
#include "engine/steps/sum_blocks.h"
#include "engine/steps/transposed_copy.h"
#include "engine/value/simd.h"

namespace einloom {
namespace {

using value::Scalar;
using Formula = Nest::Formula;
using Kind = Formula::Kind;

constexpr int kInterpretedLanes = 256;
constexpr int64_t kMostSavedElements = 16384;  // For each formula, so that they stay near.
constexpr int64_t kLeastParallelUnits = 64;
constexpr int64_t kLeastParallelWork = 60'000;      // Elements times formulas.
constexpr int64_t kLeastOpenParallelWork = 20'000;  // Such as a cache, which is seldom near.
// For each lane. A float32 sum of equal terms is then right to about 1e-6, and ending a block takes
// a few instructions.
constexpr int64_t kTermsInBlock = 128;

// Whether the indices of a gather change along an axis, which then can't have lanes.
bool GathersAlong(const Nest& nest, const Nest::Axis& axis) {
  return std::ranges::any_of(nest.formulas, [&](const Formula& formula) {
    return formula.kind == Kind::kLoad && std::ranges::any_of(formula.operands, [&](int index) {
             const int array = nest.formulas[index].array;
             return array >= 0 && !Same(axis.strides[array], 0);
           });
  });
}

// For each element, in instructions.
double CostOfLanes(const Nest& nest, const Nest::Axis& axis, int64_t width, bool interpreted) {
  auto cost = static_cast<double>(nest.formulas.size());
  for (const Size& stride : axis.strides) {
    // Far lanes also take a cache line each.
    const double each = interpreted ? 0.01 : Same(stride, 2) ? 0.5 : 2;
    if (!Same(stride, 0) && !Same(stride, 1)) cost += static_cast<double>(width) * each;
  }
  const double joining = axis.role == Role::kDepth ? 8 : 0;
  return cost * static_cast<double>(CeilDiv(axis.extent.Likely(), width)) /
             static_cast<double>(axis.extent.Likely()) +
         joining / nest.LikelyCountOf(Role::kDepth);
}

// The array that changes along the most elements. Of equals, the last, which is a result.
int LargestArray(const Nest& nest, Role role) {
  std::pair<double, int> best;
  for (int array = 0; array < std::ssize(nest.arrays); ++array) {
    double count = 1;
    for (const Nest::Axis& axis : nest.axes) {
      if (axis.role == role && !Same(axis.strides[array], 0))
        count *= static_cast<double>(axis.extent.Likely());
    }
    best = std::max(best, {count, array});
  }
  return best.second;
}

Scalar Combine(Reduction reduction, const Scalar& a, const Scalar& b) {
  if (reduction == Reduction::kSum) return a + b;
  if (reduction == Reduction::kProduct) return a * b;
  return reduction == Reduction::kMax ? Max(a, b) : Min(a, b);
}

Scalar CombineLanes(Reduction reduction, const Scalar& lanes) {
  if (reduction == Reduction::kSum) return SumLanes(lanes);
  if (reduction == Reduction::kMax) return MaxLanes(lanes);
  if (reduction == Reduction::kMin) return MinLanes(lanes);
  Scalar product = Lane(lanes, 0);
  for (int lane = 1; lane < lanes.NumLanes(); ++lane) product *= Lane(lanes, lane);
  return product;
}

class Writer {
 public:
  Writer(const Nest& nest, const LoopPlan& plan, std::span<const value::Value> arrays,
         KernelSizes& sizes)
      : nest_(nest),
        plan_(plan),
        sizes_(sizes),
        lanes_(nest.axes[plan.lane_axis].extent),
        is_masked_(!lanes_.IsFixed() && !Exactly(lanes_, plan.width)),
        lanes_reduced_(nest.axes[plan.lane_axis].role == Role::kDepth),
        kept_(nest.AxesOf(Role::kBatch)),
        reduced_(nest.AxesOf(Role::kDepth)),
        point_(nest, arrays, sizes, plan.lane_axis) {
    std::erase(kept_, plan.lane_axis);
    std::erase(reduced_, plan.lane_axis);
    point_.width = plan.width;
  }

  // The loops over the kept axes, and then that over a row's vectors, are shared among threads down
  // to the first that gives enough units. That one is cut into parts.
  void Write() {
    const Scalar vectors = sizes_(lanes_reduced_ ? Size(1) : CeilDiv(lanes_, plan_.width));
    if (!plan_.parallel) return point_.Sweep(kept_, [&] { Vectors(value::Range(vectors)); });
    const bool is_fixed = Work().IsFixed();
    size_t whole = 0;
    Size outer = 1;
    for (int64_t expected = 1; whole < kept_.size(); ++whole) {
      const Size extent = nest_.axes[kept_[whole]].extent;
      expected *= extent.IsFixed() ? extent.example() : 2;
      if (!is_fixed && extent.IsFixed() && expected >= kLeastParallelUnits) break;
      if (is_fixed ? outer >= kLeastParallelUnits : lanes_reduced_ && whole + 1 == kept_.size())
        break;
      if (!is_fixed && !extent.IsFixed() && IsLastOpen(whole)) break;
      outer *= extent;
    }
    const bool cuts_vectors = is_fixed || whole == kept_.size();
    const Scalar length = cuts_vectors ? vectors : sizes_(nest_.axes[kept_[whole]].extent);
    const auto ceiling = [](const Scalar& a, const Scalar& b) { return (a + b - 1) / b; };
    const Scalar wanted =
        Select(sizes_(Work()) >= kLeastOpenParallelWork / std::ssize(nest_.formulas),
               kLeastParallelUnits, int64_t{1});
    const Scalar each = ceiling(length, ceiling(wanted, sizes_(outer)));
    const Scalar parts = ceiling(length, each);
    const Scalar units = sizes_(outer) * parts;
    const auto run = [&](const Scalar& unit) {
      point_.MoveTo(std::span(kept_).first(whole), unit / parts);
      const Scalar first = unit % parts * each;
      const bool is_one = parts.IsConstant() && parts.Get<int64_t>() == 1;
      const value::Range part =
          is_one ? value::Range(length) : value::Range(first, Min(first + each, length));
      if (cuts_vectors)
        return point_.Sweep(std::span(kept_).subspan(whole), [&] { Vectors(part); });
      value::For(part, [&](const Scalar& index) {
        point_.MoveTo(kept_[whole], index);
        point_.Sweep(std::span(kept_).subspan(whole + 1), [&] { Vectors(value::Range(vectors)); });
      });
    };
    if (is_fixed) return value::ParallelFor(units, run);
    const Scalar tasks = Min(units, wanted);
    value::ParallelFor(tasks, [&](const Scalar& task) {
      value::For(value::Range(units * task / tasks, units * (task + 1) / tasks).Unroll(1), run);
    });
  }

 private:
  Size Work() const { return nest_.CountOf(Role::kBatch) * nest_.CountOf(Role::kDepth); }

  // Whether no loop within this one, of those that could be shared, has an open extent.
  bool IsLastOpen(size_t kept) const {
    const auto is_fixed = [&](int axis) { return nest_.axes[axis].extent.IsFixed(); };
    return std::ranges::all_of(std::span(kept_).subspan(kept + 1), is_fixed) &&
           (lanes_reduced_ || lanes_.IsFixed());
  }

  // The lanes that are left after a row's whole vectors, if that is known.
  int Left() const {
    return lanes_.IsFixed() ? static_cast<int>(lanes_.example() % plan_.width) : 0;
  }

  void MoveToLane(const Scalar& first) {
    point_.MoveTo(plan_.lane_axis, first);
    if (is_masked_) point_.count.emplace(sizes_(lanes_) - first);
  }

  // The last vector of a fixed row overlaps the one before it, and stores the same values again.
  void Vectors(const value::Range& range) {
    if (lanes_reduced_) return Row();
    value::For(range.Unroll(1), [&](const Scalar& vector) {
      const Scalar first = vector * plan_.width;
      MoveToLane(Left() == 0 ? first : Min(first, lanes_.example() - plan_.width));
      Row();
    });
  }

  void Row() {
    const int count = static_cast<int>(nest_.formulas.size());
    row_ = Known(count);
    saved_.assign(count, {});
    parked_ = -1;
    std::vector<int> stored;
    for (int i = 0; i < count; ++i) {
      const Formula& formula = nest_.formulas[i];
      if (formula.kind == Kind::kReduce) row_[i].emplace(Reduce(i));
      if (formula.per_row) point_.Evaluate(i, row_);
      if (formula.stored_in < 0) continue;
      if (formula.per_row) {
        point_.Store(i, row_);
      } else {
        stored.push_back(i);
      }
    }
    if (stored.empty()) return;
    Pass(stored, count, {}, [&](Known& known) {
      for (const int formula : stored) point_.Store(formula, known);
    });
  }

  Scalar Reduce(int position) {
    const Formula& formula = nest_.formulas[position];
    const Scalar identity = IdentityOf(formula.reduction, formula.dtype);
    const int left = lanes_reduced_ ? Left() : 0;
    // Of whole vectors, and of the shorter one that ends a row of lanes.
    std::vector<Scalar> running = {value::Splat(identity, plan_.width)};
    if (left > 0) running.push_back(value::Splat(identity, left));
    std::vector<Scalar> totals;
    SumBlocks blocks;
    const bool rounds =
        KindOf(formula.dtype) >= DTypeKind::kFloat &&
        (formula.reduction == Reduction::kSum || formula.reduction == Reduction::kProduct);
    if (rounds && (!StepsFrom(0).IsFixed() || StepsFrom(0) > kTermsInBlock)) {
      for (const Scalar& sum : running) totals.push_back(Cast(sum, TotalType(formula.dtype)));
      blocks = {kTermsInBlock, [&] {
                  for (size_t i = 0; i < running.size(); ++i) {
                    totals[i] =
                        Combine(formula.reduction, totals[i], Cast(running[i], totals[i].Type()));
                    running[i] = value::Splat(identity, running[i].NumLanes());
                  }
                }};
    }
    Pass(formula.operands, position, blocks, [&](Known& known) {
      Scalar& part = running[point_.width == plan_.width ? 0 : 1];
      const Scalar& term = point_.Evaluate(formula.operands[0], known);
      part = Combine(
          formula.reduction, part,
          lanes_reduced_ && point_.count ? Select(point_.Lanes().Mask(), term, identity) : term);
    });
    if (totals.empty()) return Join(formula.reduction, running);
    if (left > 0 || (lanes_reduced_ && is_masked_)) blocks.end_block();
    return Cast(Join(formula.reduction, totals), formula.dtype);
  }

  Scalar Join(Reduction reduction, const std::vector<Scalar>& parts) const {
    if (!lanes_reduced_) return parts[0];
    const Scalar most = CombineLanes(reduction, parts[0]);
    return parts.size() == 1 ? most : Combine(reduction, most, CombineLanes(reduction, parts[1]));
  }

  // Goes through the row for the sake of `wanted`. It reads the maps that an earlier pass has
  // saved, and saves those that a formula after `position`, or the last pass, will need.
  void Pass(const std::vector<int>& wanted, int position, const SumBlocks& blocks,
            const std::function<void(Known&)>& body) {
    const int count = static_cast<int>(nest_.formulas.size());
    std::vector<bool> needed(count);
    std::vector<bool> later(count);
    for (const int formula : wanted) needed[formula] = true;
    std::vector<int> restored;
    std::vector<int> saving;
    for (int i = count; i-- > 0;) {
      const Formula& formula = nest_.formulas[i];
      const bool is_kept = saved_[i].IsDefined() || i == parked_;
      const bool here = needed[i] && !formula.per_row && !is_kept;
      if (needed[i] && is_kept) restored.push_back(i);
      if (here && formula.kind == Kind::kMap && position < count &&
          (later[i] || formula.stored_in >= 0)) {
        if (!MaySave() && parked_ < 0 && ParkingFor(i) >= 0) parked_ = i;
        if (MaySave() || parked_ == i) saving.push_back(i);
      }
      for (const int operand : formula.operands) {
        if (here) needed[operand] = true;
        if (!needed[i] && i != position) later[operand] = true;
      }
    }
    for (const int formula : saving) {
      if (formula == parked_) continue;
      Shape shape;
      for (const int axis : reduced_) shape.push_back(nest_.axes[axis].extent);
      shape.push_back(lanes_reduced_ ? lanes_ : Size(plan_.width));
      saved_[formula] = value::Allocate(nest_.formulas[formula].dtype, shape, value::Fill::kNone);
    }
    EachOfRow(0, blocks, [&] {
      Known known = row_;
      for (const int formula : restored)
        known[formula].emplace(formula == parked_ ? point_.Load(ParkingFor(formula))
                                                  : Scalar(Saved(formula)));
      body(known);
      for (const int formula : saving) {
        if (formula == parked_) {
          point_.Store(ParkingFor(formula), point_.Evaluate(formula, known));
        } else {
          Saved(formula) = point_.Evaluate(formula, known);
        }
      }
    });
  }

  // A result that can hold this map until the last pass, in a row whose length is open. Else -1.
  int ParkingFor(int formula) const {
    if (!lanes_reduced_ || !reduced_.empty() || lanes_.IsFixed()) return -1;
    for (const Formula& result : nest_.formulas) {
      const int array = result.stored_in;
      const auto moves = [&](const Nest::Axis& axis) { return !Same(axis.strides[array], 0); };
      if (array >= 0 && !result.per_row && result.dtype == nest_.formulas[formula].dtype &&
          Same(nest_.axes[plan_.lane_axis].strides[array], 1) &&
          std::ranges::all_of(nest_.axes, moves))
        return array;
    }
    return -1;
  }

  bool MaySave() const {
    const Size depth = nest_.CountOf(Role::kDepth);
    return depth.IsFixed() && depth * (lanes_reduced_ ? 1 : plan_.width) <= kMostSavedElements;
  }

  value::Element Saved(int formula) const {
    value::Value view = saved_[formula];
    for (const int axis : reduced_) view = view.SliceAlong(0, point_.IndexOf(axis));
    return view(
        value::Lanes(lanes_reduced_ ? point_.IndexOf(plan_.lane_axis) : Scalar(0), point_.width));
  }

  // How many whole or masked vectors the reduced axes have, from this one inwards.
  Size StepsFrom(size_t level) const {
    Size steps = 1;
    if (lanes_reduced_) steps = is_masked_ ? CeilDiv(lanes_, plan_.width) : lanes_ / plan_.width;
    for (const int axis : std::span(reduced_).subspan(level)) steps *= nest_.axes[axis].extent;
    return steps;
  }

  void EachOfRow(size_t level, const SumBlocks& blocks, const std::function<void()>& body) {
    if (level < reduced_.size()) {
      const int axis = reduced_[level];
      blocks.For(nest_.axes[axis].extent, StepsFrom(level + 1), 0, sizes_,
                 [&](const Scalar& index) {
                   point_.MoveTo(axis, index);
                   EachOfRow(level + 1, blocks, body);
                 });
      return point_.Reset(axis);
    }
    if (!lanes_reduced_) return body();
    const Size whole = FloorDiv(lanes_, plan_.width);
    blocks.For(whole, 1, 1, sizes_, [&](const Scalar& vector) {
      point_.MoveTo(plan_.lane_axis, vector * plan_.width);
      body();
    });
    if (is_masked_) {
      value::If(sizes_(whole * plan_.width) < sizes_(lanes_), [&] {
        MoveToLane(sizes_(whole * plan_.width));
        body();
      });
      point_.count.reset();
      if (blocks.end_block && !reduced_.empty()) blocks.end_block();
    }
    if (Left() > 0) {
      point_.MoveTo(plan_.lane_axis, lanes_.example() - Left());
      point_.width = Left();
      body();
      point_.width = plan_.width;
    }
    point_.Reset(plan_.lane_axis);
  }

  const Nest& nest_;
  const LoopPlan& plan_;
  KernelSizes& sizes_;
  Size lanes_;
  bool is_masked_;
  bool lanes_reduced_;
  std::vector<int> kept_;  // Neither has the axis of the lanes.
  std::vector<int> reduced_;
  Point point_;
  Known row_;
  std::vector<value::Value> saved_;
  int parked_ = -1;
};

}  // namespace

LoopPlan PlanLoops(Nest& nest, int vector_bytes) {
  for (const Role role : {Role::kBatch, Role::kDepth})
    nest.SortAxes(role, LargestArray(nest, role));
  nest.MergeAxes();
  if (nest.axes.empty()) nest.axes.push_back({.strides = Sizes(nest.arrays.size())});

  int64_t widest = 1;
  for (const Formula& formula : nest.formulas)
    widest = std::max(widest, ElementSize(RealPartOf(formula.dtype)));
  const int64_t native = vector_bytes == 0 ? kInterpretedLanes : vector_bytes / widest;
  LoopPlan plan;
  double least = std::numeric_limits<double>::infinity();
  for (int index = 0; index < std::ssize(nest.axes); ++index) {
    const Nest::Axis& axis = nest.axes[index];
    int64_t width = GathersAlong(nest, axis) ? 1 : std::min(axis.extent.Likely(), native);
    if (vector_bytes != 0) width = static_cast<int64_t>(std::bit_floor<uint64_t>(width));
    const double cost = CostOfLanes(nest, axis, width, vector_bytes == 0);
    if (cost > least) continue;
    least = cost;
    // Two registers at a time hide the latency of a reduction, or of a long function.
    const bool doubled = vector_bytes != 0 && width == native &&
                         (Exactly(axis.extent, 2 * width) || axis.extent.Likely() >= 16 * width ||
                          (!axis.extent.IsFixed() && axis.role == Role::kDepth));
    plan = {index, static_cast<int>(doubled ? 2 * width : width)};
  }
  const Size work = nest.CountOf(Role::kBatch) * nest.CountOf(Role::kDepth);
  plan.parallel = vector_bytes != 0 &&
                  (!work.IsFixed() || work >= kLeastParallelWork / std::ssize(nest.formulas));
  return plan;
}

void WriteLoops(const Nest& nest, const LoopPlan& plan, std::span<const value::Value> arrays,
                KernelSizes& sizes) {
  std::vector<value::Value> views;
  for (int array = 0; array < std::ssize(arrays); ++array) {
    const auto [shape, strides] = LayoutOf(nest, array);
    views.push_back(sizes.Open(arrays[array], shape, strides));
  }
  if (!WriteTransposedCopy(nest, views, sizes)) Writer(nest, plan, views, sizes).Write();
}

}  // namespace einloom
