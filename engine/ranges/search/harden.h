// Trades a witness for one that is more likely to fail in other runtimes too. They add in another
// order, and their functions differ in the last bits. A failure is likely to survive that if it
// survives exact sums, shuffled rows and slightly smaller inputs.
#ifndef ENGINE_RANGES_SEARCH_HARDEN_H_
#define ENGINE_RANGES_SEARCH_HARDEN_H_

#include <functional>
#include <vector>

#include "engine/ranges/search/probe.h"

namespace einloom::ranges {

struct Witness {
  Trial trial;
  Failure failure;
};

// Changes the inputs at the positions `levers`, for about `runs` runs at most. It calls `adopt`
// with each better witness as it is found, since the time may run out.
void Harden(Witness witness, const std::vector<size_t>& levers, int runs, Probe& probe,
            InputSpace& space, const std::function<void(const Witness&)>& adopt);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_HARDEN_H_
