// Lets test_infer_graph.py reach InferGraph. It prints a line of JSON for each model.
//
//   infer_tool [NAME=SIZE | DOMAIN.json | MODEL.onnx]...
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "einloom/v1/domain_spec.pb.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/onnx_folder.h"
#include "engine/model/infer_graph.h"
#include "engine/registry/domain.h"
#include "engine/value/kernel_cache.h"
#include "od/spec_io.h"

namespace einloom::model {
namespace {

std::string JsonOf(const std::optional<std::vector<graph::Dim>>& dims) {
  if (!dims) return "null";
  std::vector<std::string> items(dims->size(), "null");
  for (size_t i = 0; i < items.size(); ++i) {
    if (const auto* size = std::get_if<int64_t>(&(*dims)[i])) items[i] = std::to_string(*size);
    if (const auto* name = std::get_if<std::string>(&(*dims)[i]))
      items[i] = fmt::format("{:?}", *name);
  }
  return fmt::format("[{}]", fmt::join(items, ","));
}

std::string JsonOf(const TensorFacts& facts) {
  std::string hex = "null";
  if (facts.value && ElementCount(facts.value->shape) <= InferOptions().max_folded_elements) {
    const Tensor dense = ToRowMajor(*facts.value);
    const auto* first = static_cast<const uint8_t*>(dense.data);
    hex =
        fmt::format("\"{:02x}\"", fmt::join(first, first + ByteSize(dense.dtype, dense.shape), ""));
  }
  return fmt::format(R"({{"type":{},"dims":{},"value":{},"sizes":{}}})",
                     facts.dtype ? graph::OnnxTypeCode(*facts.dtype) : 0, JsonOf(facts.dims), hex,
                     JsonOf(facts.sizes));
}

std::string JsonOf(const GraphFacts& facts) {
  std::vector<std::string> tensors;
  std::vector<std::string> subgraphs;
  tensors.reserve(facts.tensors.size());
  for (const auto& [name, tensor] : facts.tensors)
    tensors.push_back(fmt::format("{:?}:{}", name, JsonOf(tensor)));
  for (const auto& [node, list] : facts.subgraphs) {
    for (const GraphFacts& subgraph : list) subgraphs.push_back(JsonOf(subgraph));
  }
  return fmt::format(R"({{"tensors":{{{}}},"subgraphs":[{}],"faults":{:?}}})",
                     fmt::join(tensors, ","), fmt::join(subgraphs, ","),
                     fmt::to_string(fmt::join(facts.faults, "\n")));
}

Plan InAnyOrder(const Expression& expression, DType /*dtype*/, const PlanOptions& /*options*/) {
  Plan plan;
  plan.path.resize(expression.inputs.size() - 1, {0, 1});
  return plan;
}

void Run(const std::vector<std::string>& words) {
  value::KernelCache kernels;
  MemoryBudget budget;
  std::shared_ptr<const registry::Domain> domain;
  const Services services{.target = {.kernels = &kernels},
                          .budget = &budget,
                          .find_domain =
                              [&](std::string_view name) {
                                return domain && domain->info().name == name ? domain : nullptr;
                              },
                          .find_plan = InAnyOrder};
  InferOptions options;
  for (const std::string& word : words) {
    if (word.ends_with(".onnx")) {
      const graph::Graph graph = InlineFunctions(graph::ReadOnnxFile(word));
      fmt::print("{}\n", JsonOf(InferGraph(graph, services, options)));
    } else if (word.ends_with(".json")) {
      const auto spec =
          std::make_shared<v1::DomainSpec>(od::SpecFromJson(graph::LoadFile(word).view, word));
      domain = std::make_shared<registry::Domain>(spec, od::UpdateMasterFile(std::nullopt, *spec));
    } else {
      options.dims[word.substr(0, word.find('='))] = std::stoll(word.substr(word.find('=') + 1));
    }
  }
}

}  // namespace
}  // namespace einloom::model

int main(int argc, char** argv) { einloom::model::Run({argv + 1, argv + argc}); }
