#include "engine/api/one_node.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/model/model.h"
#include "engine/registry/onnx_domain.h"

namespace einloom {
namespace {

// An operator that only reshapes, or that passes an operand or an attribute on, gives its memory.
Tensor Owned(Tensor result, MemoryBudget* budget) {
  if (result.owner.use_count() == 1) return result;
  Tensor copy = AllocateTensor(result.dtype, result.shape, budget);
  std::copy_n(static_cast<const std::byte*>(result.data), ByteSize(result.dtype, result.shape),
              static_cast<std::byte*>(copy.data));
  return copy;
}

}  // namespace

CallResult RunAsModel(const CallRequest& request, size_t result_count, DumpStage dump,
                      const model::Services& services) {
  const OperatorUse& use = request.op;
  graph::Graph graph;
  const std::string domain = registry::IsOnnxDomain(use.domain.name) ? "" : use.domain.name;
  const int64_t newest = domain.empty() ? registry::kNewestOnnxOpset : INT64_MAX;
  graph.opsets[domain] = use.opset > 0 ? use.opset : newest;
  graph::Node& node = graph.nodes.emplace_back(graph::Node{
      .domain = domain, .op_type = use.name, .name = use.name, .attributes = use.attributes});
  std::vector<NamedTensor> inputs;
  for (const std::optional<Tensor>& argument : request.arguments) {
    node.inputs.push_back(argument ? "argument " + std::to_string(node.inputs.size()) : "");
    if (!argument) continue;
    graph.inputs.push_back({node.inputs.back()});
    inputs.push_back({node.inputs.back(), *argument});
  }
  for (size_t i = 0; i < result_count; ++i)
    graph.outputs.push_back({node.outputs.emplace_back("result " + std::to_string(i))});

  ModelResult run = model::Model(std::move(graph), services)
                        .Run(inputs, {.compile = request.mode == CallMode::kCompile, .dump = dump});
  CallResult result{.dump = std::move(run.dump)};
  for (NamedTensor& output : run.outputs)
    result.results.push_back(Owned(std::move(output.tensor), services.budget));
  return result;
}

}  // namespace einloom
