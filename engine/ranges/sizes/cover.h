// Bounds for every size in a problem's ranges. The ranges are covered by boxes, each of which takes
// one walk through the graph, and the walks' bounds are joined. No size is ever left to a sample.
#ifndef ENGINE_RANGES_SIZES_COVER_H_
#define ENGINE_RANGES_SIZES_COVER_H_

#include <map>
#include <string>
#include <vector>

#include "engine/ranges/problem.h"

namespace einloom::ranges {

using NamedSizes = std::map<std::string, int64_t>;

// How long a box with suspects is halved, to tell loose bounds from a fault at some size.
enum class Effort : uint8_t { kQuick, kThorough };

struct SizedBounds {
  GraphBounds bounds;  // Its tensors have no blocks.
  // Where to look for witnesses, the most promising first. Each has a size for every range.
  std::vector<NamedSizes> suspect_sizes;
};

// If that takes too many walks, every tensor may be anything, and a suspect says why. Throws Error
// (kInvalidArgument), naming the sizes, if the model refuses some that are in range.
SizedBounds BoundSizes(const Problem& problem, Effort effort, const model::Services& services);

// Whether two walks through one graph mean the same suspect.
bool IsSameSuspect(const Suspect& a, const Suspect& b);

// As in "past=0, seq=37".
std::string SizesText(const NamedSizes& sizes);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SIZES_COVER_H_
