// Finds chains of products that are better run chunk by chunk. Cutting labels that all of a chain's
// intermediates have makes those small enough to stay in the cache of the one core that writes and
// reads them. The price is that each chunk reads again the operands that lack those labels.
#ifndef ENGINE_CONTRACT_FIND_FUSIONS_H_
#define ENGINE_CONTRACT_FIND_FUSIONS_H_

#include <vector>

#include "engine/contract/estimator.h"
#include "engine/contract/operation.h"

namespace einloom {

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

// Whether a tensor passes from one of the chain's operations to the next.
bool IsLink(const Chain& chain, const View& view);

// A chain's operations as they are for one chunk, in which the labels have `chunk` as their
// extents.
Operations ChunkOf(const Operations& operations, const Chain& chain, const Shape& extents,
                   const Shape& chunk);

Shape ChunkExtents(const Chain& chain, Shape extents);

// If chunks add to the same elements of the chain's result, how many copies of it they are shared
// among. Otherwise 0.
int64_t PartsOfSum(const Operations& operations, const Chain& chain, const Shape& extents,
                   int threads);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_FIND_FUSIONS_H_
