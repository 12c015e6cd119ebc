// Works out, from shapes alone, which elements a substitution will reach and what it will cost.
//
// The tensor that is bounded is cut into tiles. Along an axis that the weights differ on, each
// element of a tile has a row of coefficients. Along the others the tile slides, and is cut where
// its elements are not alike, as near the padding of an image.
#ifndef ENGINE_RANGES_LINEAR_PLAN_H_
#define ENGINE_RANGES_LINEAR_PLAN_H_

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "engine/ranges/linear/patch.h"
#include "engine/ranges/linear/steps.h"
#include "engine/ranges/terms/bound_primitive.h"

namespace einloom::ranges::linear {

// Work is counted in multiply-adds of the product kernels. These are rough costs in that unit.
inline constexpr double kWorkOfCoefficient = 16;  // To read one and add it somewhere.
inline constexpr double kWorkOfInterval = 200;    // To move one.
inline constexpr double kWorkOfOperation = 600;   // On intervals.

// A primitive that the substitution reaches.
struct Stop {
  const ops::Primitive* primitive = nullptr;
  Patch patch;
  int depth = 0;               // The most products and sums on a way to it.
  const Step* step = nullptr;  // Null if the substitution ends here.
  // Of each of the step's operands. It is absent for one that is not read.
  std::vector<std::optional<Patch>> reads = {};
};

// By serial, so the first is the tile, and each comes before its operands.
using Route = std::map<uint64_t, Stop, std::greater<>>;

struct Plan {
  Splits splits;  // Each row of each tile is one block.
  std::vector<Route> routes;
  double work = 0;
};

// The plan that goes deepest within the allowance. There is none if it could find no more than
// intervals do. `spent` grows by the work of planning.
std::optional<Plan> PlanFor(const ops::Primitive& target, Steps& steps, const Premises& premises,
                            double allowance, double& spent);

}  // namespace einloom::ranges::linear

#endif  // ENGINE_RANGES_LINEAR_PLAN_H_
