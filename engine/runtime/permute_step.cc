#include "engine/runtime/permute_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/kernels/copy.h"

namespace einloom {
namespace {

// Tuned on the memory benchmarks.
constexpr int64_t kSourceRunBytes = 1024;
constexpr int64_t kDestinationRunBytes = 512;
constexpr int64_t kSmallestBoxBytes = 16 << 10;

class PermuteStep final : public Step {
 public:
  PermuteStep(Axes axes, DType dtype, const Target& target) : copy_(FindCopyKernel(target.isa)) {
    const int64_t bytes = ElementSize(dtype);
    const int64_t line = kCacheLineBytes / bytes;
    std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.stride[kSideC]); });
    GrowContiguousRun(axes, kSideA, kSourceRunBytes / bytes, line);
    GrowContiguousRun(axes, kSideC, kDestinationRunBytes / bytes, line);
    for (Axis& axis : axes) {
      const int64_t others = BoxElementsOf(axes, kSideC) / axis.block;
      GrowBlock(axis, kSmallestBoxBytes / bytes / others, line);
    }
    for (size_t i = 0; i < axes.size(); ++i) boxes_.Add(axes, i, {bytes, 0, bytes});
    for (int variant = 0; variant < VariantCount(axes); ++variant) {
      CopySpec spec{.element_bytes = bytes, .isa = target.isa, .follow_destination = true};
      for (const Axis& axis : AxesOfVariant(axes, variant)) {
        spec.axes.push_back({axis.block, axis.stride[kSideA], axis.stride[kSideC]});
      }
      programs_.push_back(CompileCopy(std::move(spec)));
    }
    size_.cycles = 50 + ElementsOf(axes, kSideC) * static_cast<double>(bytes) / 4;
    size_.tasks = TaskCount(boxes_.count(), size_.cycles, target.threads);
    box_cycles_ = size_.cycles / static_cast<double>(boxes_.count());
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const IndexRange mine = PartOf(boxes_.count(), size_.tasks, task);
    for (int64_t index = mine.begin; index < mine.end; ++index) {
      const BoxLoop::Box box = boxes_.At(index);
      copy_(programs_[box.variant], call.a + box.offset[kSideA], call.c + box.offset[kSideC]);
      meter.Add(box_cycles_);
    }
  }

  std::string Describe() const override {
    constexpr std::array kMethods = {"elements", "runs", "transposed tiles", "shuffles"};
    return fmt::format("permute by {}", kMethods[static_cast<size_t>(programs_[0].method)]);
  }

 private:
  CopyKernel copy_;
  BoxLoop boxes_;
  std::vector<CopyProgram> programs_;
  double box_cycles_ = 0;
};

}  // namespace

std::unique_ptr<Step> MakePermuteStep(Axes axes, DType dtype, const Target& target) {
  return std::make_unique<PermuteStep>(std::move(axes), dtype, target);
}

}  // namespace einloom
