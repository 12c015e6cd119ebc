// The passes that LowerTree takes a tree through, in their order.
#ifndef ENGINE_CONTRACT_PASSES_H_
#define ENGINE_CONTRACT_PASSES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "engine/contract/estimator.h"
#include "engine/contract/lower_tree.h"
#include "engine/contract/operation.h"

namespace einloom {

// Beside the tree's own steps, it lists the conversions of type and the
// sums of labels that only one operand has.
Operations ListOperations(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                          const Target& target);

// Improves on the tree's layouts, which follow a fixed rule that suits the step that reads each
// intermediate. Often the step that writes it loses more by that than the reader gains. So for
// each, this tries the orders that suit either step, and keeps the one that is estimated fastest
// for both.
void ChooseLayouts(Operations& operations, const Shape& extents, Estimator& estimator);

// For two steps that take less, one search costs as much as ten runs.
inline constexpr double kLeastCyclesOfLayout = 20e3;

// FindFusions finds chains of products that are better run chunk by chunk. Cutting labels that all
// of a chain's intermediates have makes those small enough to stay in the cache of the one core
// that writes and reads them. The price is that each chunk reads again the operands that lack those
// labels.
struct Cut {
  Label label;
  int64_t block;

  auto operator<=>(const Cut&) const = default;
};

// Each operation but the first reads the one before it. One that is alone has no cuts.
struct Chain {
  std::vector<int> operations;
  std::vector<Cut> cuts;  // Outermost first. Only the last has a block over 1.
};

// Each operation is in one chain, and chains are in an order in which they can run. Fusing never
// enlarges the workspace.
std::vector<Chain> FindFusions(const Operations& operations, const Shape& extents,
                               Estimator& estimator);

// Whether FindFusions might cut a summed label.
bool MayCutASum(const Operations& operations, const Shape& extents, const Target& target);

// Whether a tensor passes from one of the chain's operations to the next.
bool IsLink(const Chain& chain, const View& view);

// A chain's operations as they are for one chunk, in which the labels have `chunk` as their
// extents.
Operations ChunkOf(const Operations& operations, const Chain& chain, const Shape& extents,
                   const Shape& chunk);

Shape ChunkExtents(const Chain& chain, Shape extents);
Shape LastChunkExtents(const Chain& chain, const Shape& extents);

// If chunks add to the same elements of the chain's result, how many copies of it they are shared
// among. Otherwise 0.
int64_t PartsOfSum(const Operations& operations, const Chain& chain, const Shape& extents,
                   int threads);

// A step for each chain, and a buffer for each tensor.
// Its buffers are not placed yet. With `wide`, which gives each operation its kernel, there are no
// cuts.
using KernelOf = std::function<std::shared_ptr<TunedKernel>(const Operation&)>;
Program BuildSteps(const Operations& operations, const std::vector<Chain>& chains,
                   const Shape& extents, const Target& target, const KernelOf& wide = nullptr);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_PASSES_H_
