// Inputs that a model's weights suggest. A product of an input with a constant vector is greatest
// at the corner of the box that has the vector's signs, and its cosine with it at the vector
// itself. Two such products lie furthest apart at the corner of the difference of their vectors.
#ifndef ENGINE_RANGES_SEARCH_WEIGHT_TRIALS_H_
#define ENGINE_RANGES_SEARCH_WEIGHT_TRIALS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/ops/primitive.h"
#include "engine/ranges/search/input_space.h"

namespace einloom::ranges {

class WeightTrials {
 public:
  // It takes the first few constant factors of `products` whose vectors fit an axis, or a run of
  // axes, of one of the inputs at the positions `levers`.
  WeightTrials(const std::vector<const ops::Primitive*>& products,
               const std::vector<Assumption>& inputs, const std::vector<size_t>& levers,
               MemoryBudget* budget);

  bool empty() const { return factors_.empty(); }
  // `trial` with one input replaced. The heaviest vectors have the first turns, which never end.
  Trial Make(Trial trial, int64_t turn, InputSpace& space) const;

 private:
  struct Factor {
    size_t input = 0;
    GivenRange range;
    int64_t stride = 1;  // In the input, from one element of a vector to the next.
    Tensor vectors;      // A row of float64 for each.
    std::vector<std::span<const double>> heaviest_first;
  };

  std::vector<Factor> factors_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_WEIGHT_TRIALS_H_
