// Works out a Recipe for one block after another. Each branch of a choice is bounded under its
// condition, and a function of one value is bounded piece by piece.
#ifndef ENGINE_RANGES_TERMS_FOLLOW_RECIPE_H_
#define ENGINE_RANGES_TERMS_FOLLOW_RECIPE_H_

#include <functional>
#include <span>
#include <vector>

#include "engine/ranges/terms/recipe.h"

namespace einloom::ranges {

class RecipeFollower {
 public:
  // The more blocks there are, the less is spent on each beyond plain interval arithmetic.
  RecipeFollower(const Recipe& recipe, int64_t blocks);

  // `givens` has an Interval for each of the recipe's sights.
  Interval Bound(std::span<const Interval> givens);

 private:
  using Values = std::vector<Interval>;
  using Visit = std::function<void(const Values&)>;

  Interval Run(std::span<const Interval> givens);
  Interval RunInPieces(std::span<const Interval> givens, const Interval& whole);
  Interval Compute(const Recipe::Action& action, const Values& values, int depth);
  Interval Choose(const Recipe::Action& action, const Values& values, int depth);
  void Assume(int condition, bool truth, const Values& values, const Visit& visit);
  void NarrowOperand(int action, Values& values) const;

  const Recipe& recipe_;
  const int64_t allowance_;  // Of operations, for each block.
  int64_t spent_ = 0;
  Values values_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_FOLLOW_RECIPE_H_
