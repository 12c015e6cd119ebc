// Converts between a path, whose positions shift at every step, and steps that name each tensor by
// a number that never changes: the operands first, then each step's product in turn.
#ifndef ENGINE_EINSUM_PATH_H_
#define ENGINE_EINSUM_PATH_H_

#include <vector>

#include "engine/einsum/plan.h"

namespace einloom {

struct PairStep {
  int left = -1;
  int right = -1;
};

// One fewer than the operands, each after the steps that it reads.
using Steps = std::vector<PairStep>;

// Splits a step of several positions into pairs, from left to right. Throws Error
// (kInvalidArgument) unless `path` contracts exactly `operands` tensors into one.
Steps StepsOfPath(const Path& path, int operands);

Path PathOfSteps(const Steps& steps);

// Appends `part`, whose operands are `tensors`, to the steps of a network of so many operands.
// Returns the number of the part's result.
int AppendSteps(const Steps& part, std::vector<int> tensors, int operands, Steps& steps);

}  // namespace einloom

#endif  // ENGINE_EINSUM_PATH_H_
