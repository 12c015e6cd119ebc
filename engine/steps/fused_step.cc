#include "engine/steps/fused_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/core/memory_pool.h"

namespace einloom {
namespace {

class FusedStep final : public StepKernel {
 public:
  FusedStep(FusedChain chain, int threads)
      : chain_(std::move(chain)),
        link_bytes_(RoundUp(chain_.link_bytes, kCacheLineBytes)),
        output_(chain_.loops[0].steps.size() - 1) {
    for (const FusedChain::Loop& loop : chain_.loops) chunks_ *= loop.count;
    buffers_ = std::min<int64_t>(std::ssize(chain_.links) - 1, 2);
    for (const FusedChain::Link& link : chain_.links) {
      size_.cycles += link.kernel->size().cycles * static_cast<double>(chunks_);
      size_.table_bytes += link.kernel->size().table_bytes + link.short_kernel->size().table_bytes;
      size_.scratch_bytes = std::max({size_.scratch_bytes, link.kernel->size().scratch_bytes,
                                      link.short_kernel->size().scratch_bytes});
    }
    size_.scratch_bytes += buffers_ * link_bytes_;
    size_.tasks = chain_.parts != 0 ? chain_.parts : TaskCount(chunks_, size_.cycles, threads);
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    Tensors origin{};
    std::ranges::copy(call.arrays, origin.begin());
    origin[output_] += task * chain_.part_bytes;
    if (chain_.parts != 0) ClearPart(origin[output_]);
    const Scaling scaling = chain_.parts != 0 ? Scaling{1, 1} : call.scaling;
    const IndexRange mine = PartOf(chunks_, size_.tasks, task);
    for (int64_t chunk = mine.begin; chunk < mine.end; ++chunk) {
      const Tensors here = At(origin, chunk);
      const Tensors next = At(origin, chunk + 1);
      const bool is_short = (chunk + 1) % chain_.loops[0].count == 0;
      for (size_t i = 0; i < chain_.links.size(); ++i) {
        const PerSide<std::byte*> tensors = TensorsOf(i, here, scratch);
        StepCall part{tensors};
        if (i + 1 == chain_.links.size()) part.scaling = scaling;
        if (chunk + 1 < mine.end) std::ranges::copy(TensorsOf(i, next, scratch), part.next.begin());
        (is_short ? chain_.links[i].short_kernel : chain_.links[i].kernel)
            ->Run([&](const StepKernel& kernel) {
              kernel.RunAllTasks(part, scratch + buffers_ * link_bytes_, meter);
            });
      }
    }
  }

  std::string Describe() const override {
    std::string text = fmt::format("{} products fused, in {} chunks", chain_.links.size(), chunks_);
    for (const FusedChain::Link& link : chain_.links)
      text += "\n    " + link.kernel->best().Describe();
    return text;
  }

  void VisitCode(const CodeVisitor& visit) const override {
    for (const FusedChain::Link& link : chain_.links) link.kernel->VisitCode(visit);
  }

 private:
  using Tensors = std::array<std::byte*, kMostInputs + 1>;

  void ClearPart(std::byte* part) const {
    const auto fill = [&]<typename T>(T zero) {
      std::fill_n(reinterpret_cast<T*>(part), chain_.part_bytes / sizeof(T), zero);
    };
    if (chain_.semiring == Semiring::kPlusTimes) {
      std::memset(part, 0, chain_.part_bytes);
    } else if (chain_.part_dtype == DType::kFloat32) {
      fill(static_cast<float>(ZeroOf(chain_.semiring)));
    } else {
      fill(ZeroOf(chain_.semiring));
    }
  }

  Tensors At(Tensors tensors, int64_t chunk) const {
    for (const FusedChain::Loop& loop : chain_.loops) {
      for (size_t i = 0; i <= output_; ++i) tensors[i] += chunk % loop.count * loop.steps[i];
      chunk /= loop.count;
    }
    return tensors;
  }

  // Links write to two buffers in turn.
  PerSide<std::byte*> TensorsOf(size_t link, const Tensors& outside, std::byte* scratch) const {
    const auto input = [&](int index) {
      return index >= 0 ? outside[index] : scratch + (link + 1) % 2 * link_bytes_;
    };
    return {input(chain_.links[link].inputs[0]), input(chain_.links[link].inputs[1]),
            link + 1 == chain_.links.size() ? outside[output_] : scratch + link % 2 * link_bytes_};
  }

  FusedChain chain_;
  int64_t link_bytes_;
  size_t output_;
  int64_t chunks_ = 1;
  int64_t buffers_ = 1;
};

}  // namespace

std::unique_ptr<StepKernel> MakeFusedStep(FusedChain chain, int threads) {
  return std::make_unique<FusedStep>(std::move(chain), threads);
}

}  // namespace einloom
