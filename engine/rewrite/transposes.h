// What a Transpose costs in ONNX Runtime. It is quick at matrices and at moving whole runs of the
// innermost axis, and slow at all else. But any permute is one of each of those two.
#ifndef ENGINE_REWRITE_TRANSPOSES_H_
#define ENGINE_REWRITE_TRANSPOSES_H_

#include <vector>

#include "engine/einsum/expression.h"

namespace einloom::rewrite {

// Cuts `to` into the longest runs of labels that are neighbours in `from` as well.
std::vector<Labels> CommonRuns(const Labels& from, const Labels& to);

struct TransposeRoute {
  Labels stop;      // The order to go through before a matrix is transposed, if that is quicker.
  double cost = 0;  // In nanoseconds, roughly.
};

TransposeRoute ChooseRoute(const Labels& from, const Labels& to, const Shape& extents);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_TRANSPOSES_H_
