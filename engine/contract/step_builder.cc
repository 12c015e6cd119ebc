#include <algorithm>
#include <array>
#include <complex>
#include <map>
#include <utility>

#include "base/call_scope.h"
#include "engine/contract/passes.h"
#include "engine/core/element.h"
#include "engine/core/memory_pool.h"
#include "engine/steps/choose_kernel.h"
#include "engine/steps/fused_step.h"
#include "engine/steps/semiring_steps.h"

namespace einloom {
namespace {

using Kind = Operation::Kind;
using Buffer = Program::Buffer;

Tensor ConstantAt(const Place& place) {
  static std::complex<double> zero = 0;
  if (place.kind == Place::Kind::kZero) return {.dtype = DType::kComplex128, .data = &zero};
  static std::array empty_sums = {0.0, ZeroOf(Semiring::kMaxPlus), ZeroOf(Semiring::kMinPlus),
                                  ZeroOf(Semiring::kLog)};
  if (place.kind == Place::Kind::kEmptySum)
    return {.dtype = DType::kFloat64, .data = &empty_sums[place.index]};
  const auto dtype = static_cast<DType>(place.index);
  return VisitDType(dtype, [dtype]<typename T>(T) {
    static T one = ConvertElement<T>(1);
    return Tensor{.dtype = dtype, .data = &one};
  });
}

class Builder {
 public:
  Builder(const Operations& operations, const Shape& extents, const Target& target,
          const KernelOf& wide)
      : operations_(operations),
        extents_(extents),
        target_(target),
        wide_(wide),
        results_(operations.size()) {}

  void Add(const Chain& chain) {
    const Operation& last = operations_[chain.operations.back()];
    chain.cuts.empty() ? AddAlone(chain, last) : AddFused(chain, last);
    results_[chain.operations.back()] = program_.steps.back().arrays.back();
  }

  Program Finish() { return std::move(program_); }

 private:
  // Of what is read.
  Location Locate(const Place& place) {
    if (place.kind == Place::Kind::kWorkspace) return results_[place.index];
    if (place.kind == Place::Kind::kOperand)
      return program_.Add({.kind = Buffer::Kind::kInput, .position = place.index});
    return program_.Add({.kind = Buffer::Kind::kConstant, .constant = ConstantAt(place)});
  }

  void Append(std::shared_ptr<TunedKernel> kernel, std::vector<Location> arrays, const View& output,
              const Chain& chain) {
    arrays.push_back(
        program_.Add({output.IsIntermediate() ? Buffer::Kind::kWorkspace : Buffer::Kind::kOutput,
                      output.bytes, output.output}));
    Step& step = program_.steps.emplace_back(
        Step{.kernel = std::move(kernel), .arrays = std::move(arrays), .scaled = output.scaled});
    for (const int index : chain.operations) step.nodes.push_back(operations_[index].node);
  }

  void AddAlone(const Chain& chain, const Operation& operation) {
    const auto& [a, b, c] = operation.views;
    if (wide_) return Append(wide_(operation), {Locate(a.place), Locate(b.place)}, c, chain);
    if (operation.kind == Kind::kCopy) {
      return Append(ChooseCopy(AxesOf(operation, extents_), {a.dtype, c.dtype, a.conjugate},
                               c.scaled, target_),
                    {Locate(a.place)}, c, chain);
    }
    if (!operation.IsProduct()) return AddSemiringStep(chain, operation);
    const Product product = ProductOf(operation, extents_);
    const bool is_twin = a.place.kind == Place::Kind::kOperand && b.place.kind == a.place.kind &&
                         b.place.index == a.place.index;
    const ChosenProduct& made =
        Choose(product, {a.conjugate, b.conjugate, c.scaled, 0, is_twin}, target_.threads);
    std::vector<Location> inputs = {Locate(a.place), Locate(b.place)};
    if (made.parts_bytes != 0) {
      AddInParts(made, std::move(inputs), product.dtype, product.stored[kSideC], chain);
    } else {
      Append(made.kernel, std::move(inputs), c, chain);
    }
    if (!made.mirror) return;
    const Location result = program_.steps.back().arrays.back();
    program_.steps.push_back(
        {.kernel = made.mirror, .arrays = {result, result}, .nodes = {operation.node}});
  }

  // The axes are in the order of their labels, so that no layout decides between equal terms.
  void AddSemiringStep(const Chain& chain, const Operation& operation) {
    std::map<Label, TermAxis> by_label;
    const auto add = [&](size_t array, const View& view) {
      for (const auto& [label, stride] : view.entries) {
        by_label[label].extent = extents_[label];
        by_label[label].strides[array] = stride;
      }
    };
    std::vector<Location> inputs;
    ForEachInput(operation, [&](const View& view) {
      add(inputs.size(), view);
      inputs.push_back(Locate(view.place));
    });
    const View& c = operation.views[kSideC];
    add(kTermOut, c);
    TermAxes axes;
    for (const auto& [label, axis] : by_label) axes.insert(axes.begin(), axis);
    auto kernel = operation.kind == Kind::kLogSum
                      ? MakeLogSumStep(axes, c.dtype, target_)
                      : MakeShareStep(axes, operation.semiring, c.dtype, target_);
    Append(std::make_shared<TunedKernel>(std::vector<Nest>(), std::move(kernel)), std::move(inputs),
           c, chain);
  }

  void AddInParts(const ChosenProduct& made, std::vector<Location> inputs, DType dtype,
                  DType result_dtype, const Chain& chain) {
    Append(made.kernel, std::move(inputs),
           {.place = {Place::Kind::kWorkspace}, .bytes = made.parts_bytes}, chain);
    program_.steps.back().is_partial = true;

    // The first axis counts the parts, and is the only summed one.
    const Operation& last = operations_[chain.operations.back()];
    Operation sum{
        .kind = Kind::kSum,
        .views = {View{.dtype = dtype}, OnesFor(dtype, last.semiring), View{.dtype = result_dtype}},
        .dtype = RealPartOf(dtype),
        .runs = last.runs,
        .semiring = last.semiring};
    Shape extents;
    for (const Axis& axis : made.total) {
      for (const Side side : {kSideA, kSideC})
        sum.views[side].entries.push_back({static_cast<Label>(extents.size()), axis.stride[side]});
      extents.push_back(axis.extent);
    }
    const View& c = last.views[kSideC];
    // On one thread, so that this sum is not split again.
    Append(Choose(ProductOf(sum, extents), {.may_add = c.scaled}, 1).kernel,
           {program_.steps.back().arrays.back(), Locate(sum.views[kSideB].place)}, c, chain);
  }

  // Equal products share a kernel.
  const ChosenProduct& Choose(const Product& product, const ProductOptions& options, int threads) {
    std::vector<int64_t> key = KeyOf(product, threads);
    key.insert(key.end(),
               {options.conjugate_a, options.conjugate_b, options.may_add, options.symmetric});
    ChosenProduct& chosen = chosen_[key];
    Target target = target_;
    target.threads = threads;
    if (!chosen.kernel) chosen = ChooseProduct(product, options, target);
    return chosen;
  }

  void AddFused(const Chain& chain, const Operation& last) {
    const Shape chunk = ChunkExtents(chain, extents_);
    const Shape short_chunk = LastChunkExtents(chain, extents_);
    const int64_t parts = PartsOfSum(operations_, chain, extents_, target_.threads);
    const bool in_parts = parts != 0;
    View output = last.views[kSideC];
    if (in_parts) {
      output.dtype = TypeOfParts(last);
      output.LayOut(output.Order(), extents_);
    }

    FusedChain fused;
    fused.links.resize(chain.operations.size());
    std::vector<const View*> outside;
    for (const bool is_short : {false, true}) {
      Operations links = ChunkOf(operations_, chain, extents_, is_short ? short_chunk : chunk);
      links.back().views[kSideC].entries = output.entries;
      links.back().views[kSideC].dtype = output.dtype;
      for (size_t i = 0; i < links.size(); ++i) {
        const auto& [a, b, c] = links[i].views;
        const bool is_last = i + 1 == links.size();
        (is_short ? fused.links[i].short_kernel : fused.links[i].kernel) =
            Choose(ProductOf(links[i], is_short ? short_chunk : chunk),
                   {a.conjugate, b.conjugate, is_last && (in_parts || c.scaled)}, 1)
                .kernel;
        if (!is_last) fused.link_bytes = std::max(fused.link_bytes, c.bytes);
      }
    }
    std::vector<Location> inputs;
    for (size_t i = 0; i < chain.operations.size(); ++i) {
      for (const Side side : {kSideA, kSideB}) {
        const View& view = operations_[chain.operations[i]].views[side];
        const bool is_link = IsLink(chain, view);
        fused.links[i].inputs[side] = is_link ? -1 : static_cast<int>(inputs.size());
        if (is_link) continue;
        inputs.push_back(Locate(view.place));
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
    std::vector<Nest> nests;
    nests.reserve(fused.links.size());
    for (const FusedChain::Link& link : fused.links) nests.push_back(link.kernel->nests()[0]);
    const auto make = [&] {
      return std::make_shared<TunedKernel>(nests, MakeFusedStep(std::move(fused), target_.threads));
    };
    if (!in_parts) return Append(make(), std::move(inputs), output, chain);

    fused.parts = parts;
    fused.semiring = last.semiring;
    fused.part_dtype = output.dtype;
    fused.part_bytes = RoundUp(output.bytes, kCacheLineBytes);
    ChosenProduct made{
        .total = {{fused.parts, {fused.part_bytes / ElementSize(output.dtype), 0, 0}}},
        .parts_bytes = fused.parts * fused.part_bytes};
    for (const auto& [label, stride] : output.entries)
      made.total.push_back({extents_[label], {stride, 0, last.views[kSideC].StrideOf(label)}});
    made.kernel = make();
    AddInParts(made, std::move(inputs), output.dtype, last.views[kSideC].dtype, chain);
  }

  const Operations& operations_;
  const Shape& extents_;
  const Target& target_;
  const KernelOf& wide_;
  std::vector<Location> results_;  // Of each operation.
  Program program_;
  std::map<std::vector<int64_t>, ChosenProduct> chosen_;
};

}  // namespace

Program BuildSteps(const Operations& operations, const std::vector<Chain>& chains,
                   const Shape& extents, const Target& target, const KernelOf& wide) {
  Builder builder(operations, extents, target, wide);
  for (const Chain& chain : chains) {
    CurrentContext().ThrowIfStopped();
    builder.Add(chain);
  }
  return builder.Finish();
}

}  // namespace einloom
