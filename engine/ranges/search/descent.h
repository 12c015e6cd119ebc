// Follows the gradient of a suspect's gap through the box of the inputs. Long steps come first, and
// are projected on the box as in PGD, since overflows and underflows lie at its corners. Newton's
// steps follow, for a pole or the edge of a domain that lies inside.
#ifndef ENGINE_RANGES_SEARCH_DESCENT_H_
#define ENGINE_RANGES_SEARCH_DESCENT_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "engine/ranges/search/probe.h"

namespace einloom::ranges {

struct Landscape {
  const std::vector<Assumption>& inputs;
  const std::vector<size_t>& levers;
  // Runs the model. It gives nothing if the run fails, or if there is no need to go on.
  std::function<std::optional<Gap>(const Trial&)> measure;
  // Of one element of the tensor that has the gap: a row-major tensor of float64 for each input.
  std::function<std::vector<Tensor>(const Trial&, int64_t element)> gradient;
};

struct Pace {
  int setbacks = 3;   // After so many long steps that gain nothing, Newton's follow.
  double first = 1;   // The length of the first, as a share of each range.
  bool signs = true;  // Otherwise steps keep the gradient's proportions, which suits a norm.
};

void Descend(const Trial& start, const Pace& pace, const Landscape& landscape, InputSpace& space);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_DESCENT_H_
