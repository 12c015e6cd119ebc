#include "engine/steps/permute_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/kernels/convert.h"
#include "engine/steps/footprint.h"
#include "engine/steps/product_step.h"
#include "engine/steps/rates.h"

namespace einloom {
namespace {

using Block = BlockLoop::Block;

constexpr int64_t kSmallestBlockBytes = 16 << 10;

// With their blocks set, and in the order of the loops.
Axes BlocksOf(Axes axes, const Casts& casts, const PermuteMethod& method) {
  const int64_t bytes = ElementSize(casts.lanes);
  const int64_t line = kCacheLineBytes / std::min(ElementSize(casts.from), ElementSize(casts.to));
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
  PermuteStep(Axes axes, const Casts& casts, const PermuteMethod& method, const Target& target) {
    const int64_t bytes = ElementSize(casts.to);
    axes = BlocksOf(std::move(axes), casts, method);
    const bool streams = method.streams && FootprintOf(axes, kSideC, bytes).HasWholeLines();
    for (size_t i = 0; i < axes.size(); ++i)
      blocks_.Add(axes, i, {ElementSize(casts.from), 0, bytes});
    for (int variant = 0; variant < VariantCount(axes); ++variant) {
      CopySpec spec{
          .element_bytes = ElementSize(casts.lanes), .isa = target.isa, .follow_destination = true};
      const Axes block = AxesOfVariant(axes, variant);
      for (const Axis& axis : block)
        spec.axes.push_back({axis.block, axis.stride[kSideA], axis.stride[kSideC]});
      Variant& made = variants_.emplace_back(Variant{BlockCopy(std::move(spec), casts)});
      made.can_stream =
          streams && casts.from == casts.to && made.copy.StoresWholeVectors(target.isa);
      streams_ |= made.can_stream;
      if (method.prefetches) {
        made.source = LineTable(block, kSideA, ElementSize(casts.from));
        made.destination = LineTable(block, kSideC, bytes);
      }
      size_.scratch_bytes = std::max(size_.scratch_bytes, made.copy.buffer_bytes());
      size_.table_bytes +=
          made.copy.TableBytes() + made.source.TableBytes() + made.destination.TableBytes();
    }
    size_.cycles = kPermuteCycles + ElementsOf(axes, kSideC) *
                                        static_cast<double>(ElementSize(casts.lanes)) /
                                        kBytesPermutedPerCycle;
    size_.tasks = TaskCount(blocks_.count(), size_.cycles, target.threads);
    block_cycles_ = size_.cycles / static_cast<double>(blocks_.count());
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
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
      variants_[block.variant].copy.Run(call.a() + block.offset[kSideA],
                                        call.c() + block.offset[kSideC], scratch, streams(block),
                                        ahead);
      meter.Add(block_cycles_);
      block = next;
    }
    if (streams_) FinishStreaming();
  }

  std::string Describe() const override {
    constexpr std::array kMethods = {"elements", "runs", "transposed tiles", "shuffles"};
    return fmt::format("permute by {}{}", kMethods[static_cast<size_t>(variants_[0].copy.method())],
                       streams_ ? "; streams" : "");
  }

 private:
  struct Variant {
    BlockCopy copy;
    bool can_stream = false;
    LineTable source;
    LineTable destination;
  };

  BlockLoop blocks_;
  std::vector<Variant> variants_;
  bool streams_ = false;  // A short block may, even if a whole one can't.
  double block_cycles_ = 0;
};

class MirrorStep final : public StepKernel {
 public:
  MirrorStep(const Axes& axes, const Casts& casts, const Target& target) {
    const int64_t bytes = ElementSize(casts.to);
    int64_t of_a = 0;
    int64_t of_b = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Axis& axis = axes[i];
      if (axis.summed()) continue;
      if (axis.stride[kSideA] != 0 && axis.stride[kSideB] != 0) {
        batch_.Add(axes, i, {0, 0, bytes});
      } else {
        (axis.stride[kSideA] != 0 ? of_a : of_b) = axis.stride[kSideC];
        extent_ = axis.extent;
      }
    }
    tiles_ = CeilDiv(extent_, kMirroredTile);
    steps_ = {of_a * kMirroredTile * bytes, of_b * kMirroredTile * bytes};
    for (const bool is_last : {false, true}) {
      const int64_t rows = is_last ? (extent_ - 1) % kMirroredTile + 1 : kMirroredTile;
      copies_[is_last] = BlockCopy({.axes = {{rows, of_b, of_a}, {kMirroredTile, of_a, of_b}},
                                    .element_bytes = ElementSize(casts.lanes),
                                    .isa = target.isa},
                                   casts);
      size_.scratch_bytes = std::max(size_.scratch_bytes, copies_[is_last].buffer_bytes());
    }
    size_.cycles =
        ElementsOf(axes, kSideC) * static_cast<double>(bytes) / 2 / kBytesPermutedPerCycle;
    size_.tasks = TaskCount(batch_.count() * tiles_, size_.cycles, target.threads);
  }

  // Rows of tiles grow in length, so tasks take them in turn.
  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    const int64_t rows = batch_.count() * tiles_;
    Lookahead none;
    for (int64_t index = task; index < rows; index += size_.tasks) {
      std::byte* const c = call.c() + batch_.At(index / tiles_).offset[kSideC];
      const int64_t row = index % tiles_;
      for (int64_t column = 0; column < row; ++column) {
        copies_[row + 1 == tiles_].Run(c + column * steps_[0] + row * steps_[1],
                                       c + row * steps_[0] + column * steps_[1], scratch, false,
                                       none);
      }
      meter.Add(size_.cycles / static_cast<double>(rows));
    }
  }

  std::string Describe() const override { return "mirror the triangle"; }

 private:
  BlockLoop batch_;
  int64_t extent_ = 0;
  int64_t tiles_ = 0;
  std::array<int64_t, 2> steps_ = {};
  std::array<BlockCopy, 2> copies_;
};

}  // namespace

std::optional<Casts> CastsBetween(DType from, DType to, Isa isa) {
  if (isa == Isa::kScalar) return std::nullopt;
  if (from == to && ElementSize(to) >= 4) return Casts{to};
  if (from == DType::kBool && to == DType::kBool) return Casts{DType::kFloat32, from, to};
  if (from == to) {
    const DType bits = ElementSize(to) == 1 ? DType::kUint8 : DType::kUint16;
    return Casts{DType::kInt32, bits, bits};
  }
  if (Widens(from, to)) return Casts{to, from};
  if (Narrows(from, to)) return Casts{from, from, to};
  return std::nullopt;
}

// Tuned on the memory benchmarks.
std::vector<PermuteMethod> PermuteMethods(const Axes& axes, const Casts& casts,
                                          const Target& target) {
  const DType dtype = casts.to;
  if (ElementsOf(axes, kSideC) * static_cast<double>(ElementSize(dtype)) <=
      static_cast<double>(target.machine.l2_bytes))
    return {{}};
  std::vector<PermuteMethod> methods;
  for (const PermuteMethod& method : {PermuteMethod{256, 256, true, true},
                                      {256, 512, true, true},
                                      {1024, 128, true, true},
                                      {1024, 512, true, true},
                                      {4096, 64, false, true}}) {
    if (casts.from == casts.lanes && dtype == casts.lanes &&
        FootprintOf(BlocksOf(axes, casts, method), kSideC, ElementSize(dtype)).HasWholeLines())
      methods.push_back(method);
  }
  methods.insert(methods.end(),
                 {{1024, 128, true, false}, {256, 256, true, false}, {1024, 512, false, false}});
  return methods;
}

std::unique_ptr<StepKernel> MakePermuteStep(Axes axes, const Casts& casts,
                                            const PermuteMethod& method, const Target& target) {
  return std::make_unique<PermuteStep>(std::move(axes), casts, method, target);
}

std::unique_ptr<StepKernel> MakeMirrorStep(const Axes& axes, const Casts& casts,
                                           const Target& target) {
  return std::make_unique<MirrorStep>(axes, casts, target);
}

}  // namespace einloom
