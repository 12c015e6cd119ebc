// How to bound one block of a map's result: its operations, those of earlier maps where they share
// a value with it, and the relations that intervals alone would lose.
#ifndef ENGINE_RANGES_TERMS_RECIPE_H_
#define ENGINE_RANGES_TERMS_RECIPE_H_

#include <optional>
#include <vector>

#include "engine/ranges/terms/quotients.h"

namespace einloom::ranges {

struct Recipe {
  // One of the kind kInput has bounds that are given. If it has an operand, that is its definition.
  struct Action : Operation {
    int given = -1;  // Among the sights.
    std::optional<Interval> bound = {};
    std::optional<Radius> radius = {};  // It names actions.
    // It is a weighted mean of the first two, and the third is a weight.
    std::optional<std::array<int, 3>> blend = {};
  };

  std::vector<Action> actions;  // Each after those that it names. The last is the result.
  std::vector<Sight> sights;
  // The action of the only float that all else is made from, if it is used more than once.
  int variable = -1;
};

Recipe RecipeFor(Formula::Id result, Formula& formula);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_RECIPE_H_
