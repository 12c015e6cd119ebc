#include "engine/steps/loops.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "engine/steps/point.h"
#include "engine/steps/sum_blocks.h"
#include "engine/value/simd.h"

namespace einloom {
namespace {

using value::Scalar;
using Formula = Nest::Formula;
using Kind = Formula::Kind;

constexpr int kInterpretedLanes = 256;
constexpr int64_t kMostSavedElements = 16384;  // For each formula, so that they stay near.
constexpr int64_t kLeastParallelUnits = 64;
constexpr double kLeastParallelWork = 60e3;  // Elements times formulas.
// For each lane. A float32 sum of equal terms is then right to about 1e-6, and ending a block takes
// a few instructions.
constexpr int64_t kTermsInBlock = 128;

// Whether the indices of a gather change along an axis, which then can't have lanes.
bool GathersAlong(const Nest& nest, const Nest::Axis& axis) {
  return std::ranges::any_of(nest.formulas, [&](const Formula& formula) {
    return formula.kind == Kind::kLoad && std::ranges::any_of(formula.operands, [&](int index) {
             const int array = nest.formulas[index].array;
             return array >= 0 && axis.strides[array] != 0;
           });
  });
}

// For each element, in instructions.
double CostOfLanes(const Nest& nest, const Nest::Axis& axis, int64_t width, bool interpreted) {
  auto cost = static_cast<double>(nest.formulas.size());
  for (const int64_t stride : axis.strides) {
    // Far lanes also take a cache line each.
    const double each = interpreted ? 0.01 : stride == 2 ? 0.5 : 2;
    if (stride != 0 && stride != 1) cost += static_cast<double>(width) * each;
  }
  const double joining = axis.role == Role::kDepth ? 8 : 0;
  return cost * static_cast<double>(CeilDiv(axis.extent, width)) /
             static_cast<double>(axis.extent) +
         joining / static_cast<double>(nest.CountOf(Role::kDepth));
}

// The array that changes along the most elements. Of equals, the last, which is a result.
int LargestArray(const Nest& nest, Role role) {
  std::pair<int64_t, int> best;
  for (int array = 0; array < std::ssize(nest.arrays); ++array) {
    int64_t count = 1;
    for (const Nest::Axis& axis : nest.axes)
      count *= axis.role == role && axis.strides[array] != 0 ? axis.extent : 1;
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
  Writer(const Nest& nest, const LoopPlan& plan, std::span<const value::Value> arrays)
      : nest_(nest),
        plan_(plan),
        lanes_(nest.axes[plan.lane_axis].extent),
        lanes_reduced_(nest.axes[plan.lane_axis].role == Role::kDepth),
        kept_(nest.AxesOf(Role::kBatch)),
        reduced_(nest.AxesOf(Role::kDepth)),
        point_(nest, arrays, plan.lane_axis) {
    std::erase(kept_, plan.lane_axis);
    std::erase(reduced_, plan.lane_axis);
    point_.width = plan.width;
  }

  void Write() {
    const int64_t vectors = lanes_reduced_ ? 1 : CeilDiv(lanes_, plan_.width);
    if (!plan_.parallel) return point_.Sweep(kept_, [&] { Vectors(value::Range(vectors)); });
    size_t shared = 0;
    int64_t units = 1;
    for (; shared < kept_.size() && units < kLeastParallelUnits; ++shared)
      units *= nest_.axes[kept_[shared]].extent;
    const int64_t each = CeilDiv(vectors, CeilDiv(kLeastParallelUnits, units));
    const int64_t parts = CeilDiv(vectors, each);
    value::ParallelFor(units * parts, [&](const Scalar& unit) {
      point_.MoveTo(std::span(kept_).first(shared), unit / parts);
      point_.Sweep(std::span(kept_).subspan(shared), [&] {
        const Scalar first = unit % parts * each;
        Vectors(parts == 1 ? value::Range(vectors)
                           : value::Range(first, Min(first + each, vectors)));
      });
    });
  }

 private:
  // The last vector overlaps the one before it, and stores the same values again.
  void Vectors(const value::Range& range) {
    if (lanes_reduced_) return Row();
    value::For(range.Unroll(1), [&](const Scalar& vector) {
      const Scalar first = vector * plan_.width;
      point_.MoveTo(plan_.lane_axis,
                    lanes_ % plan_.width == 0 ? first : Min(first, lanes_ - plan_.width));
      Row();
    });
  }

  void Row() {
    const int count = static_cast<int>(nest_.formulas.size());
    row_ = Known(count);
    saved_.assign(count, {});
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
    const int left = lanes_reduced_ ? static_cast<int>(lanes_ % plan_.width) : 0;
    // Of whole vectors, and of the shorter one that ends a row of lanes.
    std::vector<Scalar> running = {value::Splat(identity, plan_.width)};
    if (left > 0) running.push_back(value::Splat(identity, left));
    std::vector<Scalar> totals;
    SumBlocks blocks;
    const bool rounds =
        KindOf(formula.dtype) >= DTypeKind::kFloat &&
        (formula.reduction == Reduction::kSum || formula.reduction == Reduction::kProduct);
    if (rounds && StepsFrom(0) > kTermsInBlock) {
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
      part = Combine(formula.reduction, part, point_.Evaluate(formula.operands[0], known));
    });
    if (totals.empty()) return Join(formula.reduction, running);
    if (left > 0) blocks.end_block();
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
      const bool here = needed[i] && !formula.per_row && !saved_[i].IsDefined();
      if (needed[i] && saved_[i].IsDefined()) restored.push_back(i);
      if (here && formula.kind == Kind::kMap && position < count && MaySave() &&
          (later[i] || formula.stored_in >= 0))
        saving.push_back(i);
      for (const int operand : formula.operands) {
        if (here) needed[operand] = true;
        if (!needed[i] && i != position) later[operand] = true;
      }
    }
    for (const int formula : saving) {
      Shape shape;
      for (const int axis : reduced_) shape.push_back(nest_.axes[axis].extent);
      shape.push_back(lanes_reduced_ ? lanes_ : plan_.width);
      saved_[formula] = value::Allocate(nest_.formulas[formula].dtype, shape, value::Fill::kNone);
    }
    EachOfRow(0, blocks, [&] {
      Known known = row_;
      for (const int formula : restored) known[formula].emplace(Saved(formula));
      body(known);
      for (const int formula : saving) Saved(formula) = point_.Evaluate(formula, known);
    });
  }

  bool MaySave() const {
    return nest_.CountOf(Role::kDepth) * (lanes_reduced_ ? 1 : plan_.width) <= kMostSavedElements;
  }

  value::Element Saved(int formula) const {
    value::Value view = saved_[formula];
    for (const int axis : reduced_) view = view.SliceAlong(0, point_.IndexOf(axis));
    return view(
        value::Lanes(lanes_reduced_ ? point_.IndexOf(plan_.lane_axis) : Scalar(0), point_.width));
  }

  // How many whole vectors the reduced axes have, from this one inwards.
  int64_t StepsFrom(size_t level) const {
    int64_t steps = lanes_reduced_ ? lanes_ / plan_.width : 1;
    for (const int axis : std::span(reduced_).subspan(level)) steps *= nest_.axes[axis].extent;
    return steps;
  }

  void EachOfRow(size_t level, const SumBlocks& blocks, const std::function<void()>& body) {
    if (level < reduced_.size()) {
      const int axis = reduced_[level];
      blocks.For(nest_.axes[axis].extent, StepsFrom(level + 1), 0, [&](const Scalar& index) {
        point_.MoveTo(axis, index);
        EachOfRow(level + 1, blocks, body);
      });
      return point_.Reset(axis);
    }
    if (!lanes_reduced_) return body();
    blocks.For(lanes_ / plan_.width, 1, 1, [&](const Scalar& vector) {
      point_.MoveTo(plan_.lane_axis, vector * plan_.width);
      body();
    });
    if (const int64_t left = lanes_ % plan_.width; left > 0) {
      point_.MoveTo(plan_.lane_axis, lanes_ - left);
      point_.width = static_cast<int>(left);
      body();
      point_.width = plan_.width;
    }
    point_.Reset(plan_.lane_axis);
  }

  const Nest& nest_;
  const LoopPlan& plan_;
  int64_t lanes_;
  bool lanes_reduced_;
  std::vector<int> kept_;  // Neither has the axis of the lanes.
  std::vector<int> reduced_;
  Point point_;
  Known row_;
  std::vector<value::Value> saved_;
};

}  // namespace

LoopPlan PlanLoops(Nest& nest, int vector_bytes) {
  for (const Role role : {Role::kBatch, Role::kDepth})
    nest.SortAxes(role, LargestArray(nest, role));
  nest.MergeAxes();
  if (nest.axes.empty()) nest.axes.push_back({.strides = Strides(nest.arrays.size())});

  int64_t widest = 1;
  for (const Formula& formula : nest.formulas)
    widest = std::max(widest, ElementSize(RealPartOf(formula.dtype)));
  const int64_t native = vector_bytes == 0 ? kInterpretedLanes : vector_bytes / widest;
  LoopPlan plan;
  double least = std::numeric_limits<double>::infinity();
  for (int index = 0; index < std::ssize(nest.axes); ++index) {
    const Nest::Axis& axis = nest.axes[index];
    int64_t width = GathersAlong(nest, axis) ? 1 : std::min(axis.extent, native);
    if (vector_bytes != 0) width = static_cast<int64_t>(std::bit_floor<uint64_t>(width));
    const double cost = CostOfLanes(nest, axis, width, vector_bytes == 0);
    if (cost > least) continue;
    least = cost;
    // Two registers at a time hide the latency of a reduction, or of a long function.
    const bool doubled = vector_bytes != 0 && width == native &&
                         (axis.extent % (2 * width) == 0 || axis.extent >= 16 * width);
    plan = {index, static_cast<int>(doubled ? 2 * width : width)};
  }
  const auto work = static_cast<double>(nest.CountOf(Role::kBatch)) *
                    static_cast<double>(nest.CountOf(Role::kDepth)) *
                    static_cast<double>(nest.formulas.size());
  plan.parallel = vector_bytes != 0 && work >= kLeastParallelWork;
  return plan;
}

void WriteLoops(const Nest& nest, const LoopPlan& plan, std::span<const value::Value> arrays) {
  Writer(nest, plan, arrays).Write();
}

}  // namespace einloom
