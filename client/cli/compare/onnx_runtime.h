// Runs two models in ONNX Runtime, through the Python package in this folder.
#ifndef CLIENT_CLI_COMPARE_ONNX_RUNTIME_H_
#define CLIENT_CLI_COMPARE_ONNX_RUNTIME_H_

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace einloom {

struct LoneEinsum {
  std::string equation;
  std::vector<Tensor> operands;
};

// What both models are asked.
struct Trial {
  std::vector<NamedTensor> inputs;
  std::vector<std::string> outputs;
  std::optional<LoneEinsum> einsum;  // For NumPy to compute.
};

struct TrialResult {
  std::array<std::vector<Tensor>, 2> outputs;  // Of each model, in the order of Trial::outputs.
  std::array<double, 2> seconds{};             // The best run of each.
  std::optional<Tensor> numpy;
};

// 0 threads leaves their number to ONNX Runtime. Throws Error: kInvalidArgument if it refuses a
// model, and kUnavailable if it is missing or crashes.
TrialResult RunInOnnxRuntime(const CompareArgs& args, const Trial& trial, int threads,
                             MemoryBudget& budget, const CallContext& context);

}  // namespace einloom

#endif  // CLIENT_CLI_COMPARE_ONNX_RUNTIME_H_
