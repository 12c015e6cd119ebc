#include "engine/steps/plain_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "engine/kernels/tropical.h"
#include "engine/steps/rates.h"

namespace einloom {
namespace {

constexpr int64_t kLongestRun = 1024;

// A step whose blocks are runs along one axis.
class RunStep : public StepKernel {
 protected:
  RunStep(Axes axes, const PerSide<int64_t>& bytes, const Target& target) {
    if (axes.empty()) axes.push_back({1, {0, 0, 1}});
    std::ranges::stable_sort(axes, {}, [](const Axis& axis) {
      return std::abs(axis.stride[kSideA]) + std::abs(axis.stride[kSideB]) +
             std::abs(axis.stride[kSideC]);
    });
    const auto cheapest = std::ranges::min_element(axes, {}, CyclesPerElement);
    std::rotate(axes.begin(), cheapest, cheapest + 1);
    GrowBlock(axes[0], kLongestRun, 64);
    run_ = axes[0];
    for (size_t i = 0; i < axes.size(); ++i)
      (axes[i].summed() ? sums_ : results_).Add(axes, i, bytes);
    run_cycles_ = CyclesPerElement(run_) * static_cast<double>(run_.block);
    size_.cycles =
        run_cycles_ * static_cast<double>(sums_.count()) * static_cast<double>(results_.count());
    size_.tasks = TaskCount(results_.count(), size_.cycles, target.threads);
  }

  int64_t LengthOf(const BlockLoop::Block& block) const {
    return block.variant == 0 ? run_.block : run_.extent % run_.block;
  }

  Axis run_;
  BlockLoop results_;
  BlockLoop sums_;
  double run_cycles_ = 0;

 private:
  static double CyclesPerElement(const Axis& axis) {
    double cycles =
        kPlainElementCycles + kRunCycles / static_cast<double>(std::min(axis.extent, kLongestRun));
    for (const int64_t stride : axis.stride)
      cycles += std::abs(stride) > 1 ? kStridedElementCycles : 0;
    return cycles;
  }
};

class PlainProductStep final : public RunStep {
 public:
  PlainProductStep(Axes axes, DType dtype, const Target& target, Semiring semiring)
      : RunStep(std::move(axes), {ElementSize(dtype), ElementSize(dtype), ElementSize(dtype)},
                target),
        product_(semiring == Semiring::kPlusTimes ? FindProductKernel(dtype)
                                                  : FindTropicalKernel(dtype, semiring)) {}

  void RunTask(const StepCall& call, int64_t task, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const IndexRange mine = PartOf(results_.count(), size_.tasks, task);
    for (int64_t index = mine.begin; index < mine.end; ++index) {
      const BlockLoop::Block result = results_.At(index);
      for (int64_t sum = 0; sum < sums_.count(); ++sum) {
        const BlockLoop::Block block = result + sums_.At(sum);
        product_(LengthOf(block), {call.a() + block.offset[kSideA], run_.stride[kSideA]},
                 {call.b() + block.offset[kSideB], run_.stride[kSideB]},
                 {call.c() + block.offset[kSideC], run_.stride[kSideC]}, sum > 0);
        meter.Add(run_cycles_);
      }
    }
  }

  std::string Describe() const override { return "plain loops"; }

 private:
  ProductKernel product_;
};

class ConvertStep final : public RunStep {
 public:
  ConvertStep(Axes axes, const Conversion& conversion, const Target& target)
      : RunStep(std::move(axes), {ElementSize(conversion.from), 0, ElementSize(conversion.to)},
                target),
        conversion_(conversion),
        load_a_(FindConvertKernel(conversion.from, conversion.from)),
        load_c_(FindConvertKernel(conversion.to, conversion.from)),
        store_(FindConvertKernel(conversion.from, conversion.to)),
        scale_(FindScaleKernel(conversion.from)) {
    size_.scratch_bytes = 2 * run_.block * ElementSize(conversion.from);
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    const bool adds = call.scaling.beta != 0.0;
    const bool scales = adds || call.scaling.alpha != 1.0 || conversion_.conjugate;
    std::byte* addends = scratch + size_.scratch_bytes / 2;
    const IndexRange mine = PartOf(results_.count(), size_.tasks, task);
    for (int64_t index = mine.begin; index < mine.end; ++index) {
      const BlockLoop::Block block = results_.At(index);
      const int64_t length = LengthOf(block);
      InputRun from{call.a() + block.offset[kSideA], run_.stride[kSideA]};
      const OutputRun to{call.c() + block.offset[kSideC], run_.stride[kSideC]};
      if (scales) {
        load_a_(length, from, {scratch});
        if (adds) load_c_(length, {to.data, to.stride}, {addends});
        scale_(length, scratch, addends, call.scaling, conversion_.conjugate);
        from = {scratch};
      }
      store_(length, from, to);
      meter.Add(run_cycles_);
    }
  }

  std::string Describe() const override {
    if (conversion_.from == conversion_.to) return "copy";
    return fmt::format("convert {} to {}", DTypeName(conversion_.from), DTypeName(conversion_.to));
  }

 private:
  Conversion conversion_;
  ConvertKernel load_a_;
  ConvertKernel load_c_;
  ConvertKernel store_;
  ScaleKernel scale_;
};

}  // namespace

std::unique_ptr<StepKernel> MakePlainProductStep(Axes axes, DType dtype, const Target& target,
                                                 Semiring semiring) {
  return std::make_unique<PlainProductStep>(std::move(axes), dtype, target, semiring);
}

std::unique_ptr<StepKernel> MakeConvertStep(Axes axes, const Conversion& conversion,
                                            const Target& target) {
  return std::make_unique<ConvertStep>(std::move(axes), conversion, target);
}

}  // namespace einloom
