#include "engine/steps/permute_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/kernels/copy.h"
#include "engine/steps/footprint.h"
#include "engine/steps/rates.h"

namespace einloom {
namespace {

using Block = BlockLoop::Block;

constexpr int64_t kSmallestBlockBytes = 16 << 10;

// With their blocks set, and in the order of the loops.
Axes BlocksOf(Axes axes, DType dtype, const PermuteMethod& method) {
  const int64_t bytes = ElementSize(dtype);
  const int64_t line = kCacheLineBytes / bytes;
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.stride[kSideC]); });
  GrowContiguousRun(axes, kSideA, method.source_run_bytes / bytes, line);
  GrowContiguousRun(axes, kSideC, method.destination_run_bytes / bytes, line);
  for (Axis& axis : axes) {
    const int64_t others = BlockElementsOf(axes, kSideC) / axis.block;
    GrowBlock(axis, kSmallestBlockBytes / bytes / others, line);
  }
  // Streamed lines need no neighbours, so blocks then follow the source.
  if (method.streams)
    std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.stride[kSideA]); });
  return axes;
}

class PermuteStep final : public StepKernel {
 public:
  PermuteStep(Axes axes, DType dtype, const PermuteMethod& method, const Target& target)
      : copy_(FindCopyKernel(target.isa)) {
    const int64_t bytes = ElementSize(dtype);
    axes = BlocksOf(std::move(axes), dtype, method);
    const bool streams = method.streams && FootprintOf(axes, kSideC, bytes).HasWholeLines();
    for (size_t i = 0; i < axes.size(); ++i) blocks_.Add(axes, i, {bytes, 0, bytes});
    for (int variant = 0; variant < VariantCount(axes); ++variant) {
      CopySpec spec{.element_bytes = bytes, .isa = target.isa, .follow_destination = true};
      const Axes block = AxesOfVariant(axes, variant);
      for (const Axis& axis : block)
        spec.axes.push_back({axis.block, axis.stride[kSideA], axis.stride[kSideC]});
      Variant& made = variants_.emplace_back(Variant{CompileCopy(std::move(spec))});
      made.can_stream = streams && StoresWholeVectors(made.program, target.isa);
      streams_ |= made.can_stream;
      if (!method.prefetches) continue;
      made.source = LineTable(block, kSideA, bytes);
      made.destination = LineTable(block, kSideC, bytes);
    }
    size_.cycles = kPermuteCycles +
                   ElementsOf(axes, kSideC) * static_cast<double>(bytes) / kBytesPermutedPerCycle;
    size_.tasks = TaskCount(blocks_.count(), size_.cycles, target.threads);
    block_cycles_ = size_.cycles / static_cast<double>(blocks_.count());
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const IndexRange mine = PartOf(blocks_.count(), size_.tasks, task);
    const auto streams = [&](const Block& block) {
      return variants_[block.variant].can_stream &&
             reinterpret_cast<uintptr_t>(call.c() + block.offset[kSideC]) % kCacheLineBytes == 0;
    };
    Block block = blocks_.At(mine.begin);
    for (int64_t index = mine.begin; index < mine.end; ++index) {
      const Block next = blocks_.At(index + 1);
      Lookahead ahead;
      if (index + 1 < mine.end) {
        const std::byte* from = call.a() + next.offset[kSideA];
        const std::byte* to = call.c() + next.offset[kSideC];
        if (!streams(next)) ahead.Add(to, variants_[next.variant].destination.For(to));
        ahead.Add(from, variants_[next.variant].source.For(from));
      }
      copy_(variants_[block.variant].program, call.a() + block.offset[kSideA],
            call.c() + block.offset[kSideC], streams(block), ahead);
      meter.Add(block_cycles_);
      block = next;
    }
    if (streams_) FinishStreaming();
  }

  std::string Describe() const override {
    constexpr std::array kMethods = {"elements", "runs", "transposed tiles", "shuffles"};
    return fmt::format("permute by {}{}",
                       kMethods[static_cast<size_t>(variants_[0].program.method)],
                       streams_ ? "; streams" : "");
  }

 private:
  struct Variant {
    CopyProgram program;
    bool can_stream = false;
    LineTable source;
    LineTable destination;
  };

  CopyKernel copy_;
  BlockLoop blocks_;
  std::vector<Variant> variants_;
  bool streams_ = false;  // A short block may, even if a whole one can't.
  double block_cycles_ = 0;
};

}  // namespace

// Tuned on the memory benchmarks.
std::vector<PermuteMethod> PermuteMethods(const Axes& axes, DType dtype, const Target& target) {
  if (ElementsOf(axes, kSideC) * static_cast<double>(ElementSize(dtype)) <=
      static_cast<double>(target.machine.l2_bytes))
    return {{}};
  std::vector<PermuteMethod> methods;
  for (const PermuteMethod& method : {PermuteMethod{256, 256, true, true},
                                      {256, 512, true, true},
                                      {1024, 128, true, true},
                                      {1024, 512, true, true},
                                      {4096, 64, false, true}}) {
    if (FootprintOf(BlocksOf(axes, dtype, method), kSideC, ElementSize(dtype)).HasWholeLines())
      methods.push_back(method);
  }
  methods.insert(methods.end(),
                 {{1024, 128, true, false}, {256, 256, true, false}, {1024, 512, false, false}});
  return methods;
}

std::unique_ptr<StepKernel> MakePermuteStep(Axes axes, DType dtype, const PermuteMethod& method,
                                            const Target& target) {
  return std::make_unique<PermuteStep>(std::move(axes), dtype, method, target);
}

}  // namespace einloom
