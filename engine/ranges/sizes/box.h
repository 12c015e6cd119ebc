// Sets of sizes that have a progression for each name, and what formulas come to over them.
#ifndef ENGINE_RANGES_SIZES_BOX_H_
#define ENGINE_RANGES_SIZES_BOX_H_

#include <cstdint>
#include <vector>

#include "engine/core/size_parts.h"
#include "engine/ranges/requests.h"

namespace einloom::ranges {

// hi, hi - step, and so on for `more` steps. A range is cut into these where a model treats sizes
// by their remainders.
struct Progression {
  int64_t hi = 0;
  int64_t more = 0;
  int64_t step = 1;

  int64_t lo() const { return hi - more * step; }
  Progression First(int64_t steps) const { return {hi, steps, step}; }
  Progression After(int64_t steps) const {
    return {hi - (steps + 1) * step, more - steps - 1, step};
  }

  bool operator==(const Progression&) const = default;
};

using Box = std::vector<Progression>;

double VolumeOf(const Box& box);

// It holds the size's values over the box, whose progressions are those of the symbols. An end
// that is beyond int64 is at its limit.
SizeRange SpanOver(const Box& box, const Size& size);

// A large part of the box, with the same greatest sizes, all over which the condition holds. It
// must hold at those.
Box Narrowed(Box box, const SizeCondition& condition);

// The rest of a box from which Narrowed has made `part`, in boxes that don't overlap.
std::vector<Box> Without(Box box, const Box& part);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SIZES_BOX_H_
