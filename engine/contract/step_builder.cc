#include "engine/contract/step_builder.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/steps/candidate_blockings.h"
#include "engine/steps/direct_step.h"
#include "engine/steps/fused_step.h"
#include "engine/steps/permute_step.h"
#include "engine/steps/plain_steps.h"

namespace einloom {
namespace {

using Kind = Operation::Kind;
using Makers = std::vector<TunedKernel::Maker>;

constexpr size_t kMostCandidates = 8;
// With a deeper sum, the tables and calls of the prebuilt kernels cost next to nothing.
constexpr int64_t kDeepestDirectSum = 128;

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

std::shared_ptr<TunedKernel> TunedPermute(const Axes& axes, DType dtype, const Target& target) {
  const std::vector<PermuteMethod> methods = PermuteMethods(axes, dtype, target);
  TunedKernel::Candidates candidates;
  if (methods.size() > 1) {
    candidates.list = [=] {
      Makers makers;
      for (const PermuteMethod& method : std::span(methods).subspan(1)) {
        makers.emplace_back([=] { return MakePermuteStep(axes, dtype, method, target); });
      }
      return makers;
    };
  }
  return std::make_shared<TunedKernel>(MakePermuteStep(axes, dtype, methods[0], target),
                                     std::move(candidates));
}

class Builder {
 public:
  Builder(const Operations& operations, const Shape& extents, const Target& target)
      : operations_(operations), extents_(extents), target_(target), writers_(operations.size()) {}

  void Add(const Chain& chain) {
    const Operation& last = operations_[chain.operations.back()];
    chain.cuts.empty() ? AddAlone(last) : AddFused(chain, last);
    writers_[chain.operations.back()] = static_cast<int>(steps_.size()) - 1;
  }

  std::vector<Step> Finish() { return std::move(steps_); }

 private:
  // The step for a product. If its sum is split, it writes parts, which `total` adds up.
  struct Made {
    std::shared_ptr<TunedKernel> step;
    Axes total;
    int64_t parts_bytes = 0;
  };

  Place PlaceOf(const View& view) const {
    return view.IsIntermediate() ? Place{view.place.kind, writers_[view.place.index]} : view.place;
  }

  void Append(std::shared_ptr<TunedKernel> step, std::vector<Place> inputs, const View& output,
              int node) {
    steps_.push_back(
        {std::move(step), std::move(inputs), output.place, output.bytes, output.scaled, node});
  }

  void AddAlone(const Operation& operation) {
    const auto& [a, b, c] = operation.views;
    std::shared_ptr<TunedKernel> step;
    if (operation.kind == Kind::kConvert) {
      step = std::make_shared<TunedKernel>(
          MakeConvertStep(AxesOf(operation, extents_), {a.dtype, c.dtype, a.conjugate}, target_));
    } else if (operation.kind == Kind::kPermute) {
      step = TunedPermute(AxesOf(operation, extents_), c.dtype, target_);
    } else {
      const Product product = ProductOf(operation, extents_);
      const Made& made = Make(product, {a.conjugate, b.conjugate, c.scaled}, target_.threads);
      if (made.parts_bytes != 0)
        return AddInParts(made, {PlaceOf(a), PlaceOf(b)}, product.dtype, operation);
      step = made.step;
    }
    Append(std::move(step), {PlaceOf(a), PlaceOf(b)}, c, operation.node);
  }

  void AddInParts(const Made& made, std::vector<Place> inputs, DType dtype,
                  const Operation& operation) {
    Append(made.step, std::move(inputs),
           {.place = {Place::Kind::kWorkspace}, .bytes = made.parts_bytes}, operation.node);
    steps_.back().is_partial = true;
    // The first axis counts the parts, and is the only summed one.
    Operation sum{Kind::kSum, {View{.dtype = dtype}, OnesFor(dtype), View{.dtype = dtype}}};
    Shape extents;
    for (const Axis& axis : made.total) {
      for (const Side side : {kSideA, kSideC})
        sum.views[side].entries.push_back({static_cast<Label>(extents.size()), axis.stride[side]});
      extents.push_back(axis.extent);
    }
    const View& c = operation.views[kSideC];
    // On one thread, so that this sum is not split again.
    Append(
        Make(ProductOf(sum, extents), {.may_add = c.scaled}, 1).step,
        {{Place::Kind::kWorkspace, static_cast<int>(steps_.size()) - 1}, sum.views[kSideB].place},
        c, operation.node);
  }

  const Made& Make(const Product& product, ProductOptions options, int threads) {
    std::vector<int64_t> key = KeyOf(product, threads);
    key.insert(key.end(), {options.conjugate_a, options.conjugate_b, options.may_add});
    Made& made = made_[key];
    if (made.step) return made;
    Target target = target_;
    target.threads = threads;
    if (!HasSimdKernels(product.dtype, target.isa)) {
      made.step =
          std::make_shared<TunedKernel>(MakePlainProductStep(product.axes, product.dtype, target));
      return made;
    }
    Blocking blocking = ChooseBlocking(product, target);
    if (blocking.sum_splits > 1) {
      const Axes own = blocking.axes;
      options.may_add = false;
      options.split_stride = MakeDense(blocking.axes);
      made.parts_bytes = ByteSize(product.dtype, Shape{blocking.sum_splits, options.split_stride});
      made.total = {{blocking.sum_splits, {options.split_stride, 0, 0}}};
      for (size_t i = 0; i < own.size(); ++i) {
        if (!own[i].summed())
          made.total.push_back(
              {own[i].extent, {blocking.axes[i].stride[kSideC], 0, own[i].stride[kSideC]}});
      }
    }
    made.step =
        std::make_shared<TunedKernel>(MakeProductStep(blocking, options, target),
                                    CandidatesOf(blocking, options, options.may_add, target));
    return made;
  }

  void AddFused(const Chain& chain, const Operation& last) {
    const Shape chunk = ChunkExtents(chain, extents_);
    Shape short_chunk = chunk;
    const Cut& inner = chain.cuts.back();
    short_chunk[inner.label] = (extents_[inner.label] - 1) % inner.block + 1;
    const int64_t parts = PartsOfSum(operations_, chain, extents_, target_.threads);
    const bool in_parts = parts != 0;
    View output = last.views[kSideC];
    if (in_parts) output.LayOut(output.Order(), extents_);

    FusedChain fused;
    fused.links.resize(chain.operations.size());
    std::vector<const View*> outside;
    for (const bool is_short : {false, true}) {
      Operations links = ChunkOf(operations_, chain, extents_, is_short ? short_chunk : chunk);
      links.back().views[kSideC].entries = output.entries;
      for (size_t i = 0; i < links.size(); ++i) {
        const auto& [a, b, c] = links[i].views;
        const bool is_last = i + 1 == links.size();
        (is_short ? fused.links[i].short_step : fused.links[i].step) =
            Make(ProductOf(links[i], is_short ? short_chunk : chunk),
                 {a.conjugate, b.conjugate, is_last && (in_parts || c.scaled)}, 1)
                .step;
        if (!is_last) fused.link_bytes = std::max(fused.link_bytes, c.bytes);
      }
    }
    std::vector<Place> inputs;
    for (size_t i = 0; i < chain.operations.size(); ++i) {
      for (const Side side : {kSideA, kSideB}) {
        const View& view = operations_[chain.operations[i]].views[side];
        const bool is_link = IsLink(chain, view);
        fused.links[i].inputs[side] = is_link ? -1 : static_cast<int>(inputs.size());
        if (is_link) continue;
        inputs.push_back(PlaceOf(view));
        outside.push_back(&view);
      }
    }
    outside.push_back(&output);
    for (auto cut = chain.cuts.rbegin(); cut != chain.cuts.rend(); ++cut) {
      FusedChain::Loop& loop =
          fused.loops.emplace_back(FusedChain::Loop{CeilDiv(extents_[cut->label], cut->block)});
      for (const View* view : outside)
        loop.steps.push_back(view->StrideOf(cut->label) * cut->block * ElementSize(view->dtype));
    }
    const auto step = [&] {
      return std::make_shared<TunedKernel>(MakeFusedStep(std::move(fused), target_.threads));
    };
    if (!in_parts) return Append(step(), std::move(inputs), output, last.node);

    fused.parts = parts;
    fused.part_bytes = RoundUp(output.bytes, kCacheLineBytes);
    Made made{.total = {{fused.parts, {fused.part_bytes / ElementSize(output.dtype), 0, 0}}},
              .parts_bytes = fused.parts * fused.part_bytes};
    for (const auto& [label, stride] : output.entries)
      made.total.push_back({extents_[label], {stride, 0, last.views[kSideC].StrideOf(label)}});
    made.step = step();
    AddInParts(made, std::move(inputs), output.dtype, last);
  }

  const Operations& operations_;
  const Shape& extents_;
  const Target& target_;
  std::vector<int> writers_;  // The step that writes each operation's result.
  std::vector<Step> steps_;
  std::map<std::vector<int64_t>, Made> made_;
};

}  // namespace

std::vector<Step> BuildSteps(const Operations& operations,
                                      const std::vector<Chain>& chains, const Shape& extents,
                                      const Target& target, const CallContext& context) {
  Builder builder(operations, extents, target);
  for (const Chain& chain : chains) {
    context.ThrowIfStopped();
    builder.Add(chain);
  }
  return builder.Finish();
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
  // Narrower instruction sets have no fused multiply-add.
  if (target.kernels == nullptr || target.isa < Isa::kAvx2 || scaled ||
      blocking.form == KernelForm::kDot || BlockCount(blocking.axes, Role::kDepth) > 1 ||
      BlockSize(blocking.axes, Role::kDepth) > kDeepestDirectSum) {
    return candidates;
  }
  candidates.compiled = [=]() -> std::unique_ptr<StepKernel> {
    const DirectTile tile = ChooseDirectTile(UnswappedAxes(blocking), blocking.dtype, target.isa);
    return tile.cycles < 0.9 * blocking.cycles
               ? MakeDirectStep(tile, options, blocking.cycles, target)
               : nullptr;
  };
  return candidates;
}

}  // namespace einloom
