// What two models that are to be compared must agree on, and the inputs that both are given.
#ifndef CLIENT_CLI_COMPARE_INPUTS_H_
#define CLIENT_CLI_COMPARE_INPUTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "engine/graph/graph.h"

namespace einloom {

// For a dimension that neither --dim nor an array decides. All get the same, because a model may
// need two of them to be equal without saying so.
inline constexpr int64_t kDefaultDimSize = 8;

struct SharedInputs {
  std::vector<NamedTensor> tensors;
  // Those that got the default size. One with no name is given as "INPUT[AXIS]".
  std::vector<std::string> assumed_dims;
};

// Takes the arrays of `args.input_archive`, and makes up the rest. Throws Error (kInvalidArgument)
// naming an input or an output in which the graphs differ.
SharedInputs MakeSharedInputs(const CompareArgs& args, const graph::Graph& first,
                              const graph::Graph& second, MemoryBudget& budget,
                              const CallContext& context);

}  // namespace einloom

#endif  // CLIENT_CLI_COMPARE_INPUTS_H_
