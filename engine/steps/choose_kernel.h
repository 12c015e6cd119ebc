// The one place that says which kernel serves a step: the one that runs first, and the candidates
// that are tried later. It asks the table of kernels what there is, and the model of time what is
// fastest.
#ifndef ENGINE_STEPS_CHOOSE_KERNEL_H_
#define ENGINE_STEPS_CHOOSE_KERNEL_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/steps/blocked_plan.h"
#include "engine/steps/generated_steps.h"
#include "engine/steps/plain_steps.h"
#include "engine/steps/product_step.h"
#include "engine/steps/row_tile.h"

namespace einloom {

// C = A. `scaled` is whether it may be given an alpha other than 1, or a beta other than 0.
std::shared_ptr<TunedKernel> ChooseCopy(const Axes& axes, const Conversion& conversion, bool scaled,
                                        const Target& target);

// The same for a nest that only copies, where that beats generated loops. Otherwise null.
std::shared_ptr<TunedKernel> ChooseCopy(const Nest& nest, const Target& target);

// If the sum is split, the kernel writes parts, which a sum with the axes `total` adds up.
struct ChosenProduct {
  std::shared_ptr<TunedKernel> kernel;
  Axes total;
  int64_t parts_bytes = 0;
  std::shared_ptr<TunedKernel> mirror;  // If present, it completes C at the end.
};

// It starts on a prebuilt kernel, so its first run waits for no compiler. Here
// `options.symmetric` says only that A and B start at the same element.
ChosenProduct ChooseProduct(const Product& product, ProductOptions options, const Target& target);

// `scaled` is as above.
TunedKernel::Candidates CandidatesOf(const Blocking& blocking, const ProductOptions& options,
                                     bool scaled, const Target& target);

// For a product that may be compiled at once, as BestRowTile takes it. Gives nothing where
// ChooseProduct should do better.
std::optional<RowTile> ChooseRowTile(const Nest& nest, const TileOperands& operands, bool has_maps,
                                     const Target& target);

// `nest` is as PlanRowTile takes it.
std::shared_ptr<TunedKernel> MakeRowTileKernel(Nest nest, const RowTile& tile,
                                               const CodeOptions& options);

// The generated kernel for a product of two arrays into a third, with nothing prebuilt to call.
struct GeneratedPlan {
  std::optional<TilePlan> direct;  // If present, it is the better.
  BlockedPlan blocked;
  double cycles = 0;
};

GeneratedPlan PlanGenerated(const Nest& nest, const Target& target);

std::shared_ptr<TunedKernel> MakeDirectTileKernel(const TilePlan& plan, const CodeOptions& options);

}  // namespace einloom

#endif  // ENGINE_STEPS_CHOOSE_KERNEL_H_
