#include "engine/rewrite/write_out.h"

#include <algorithm>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/graph/visit.h"
#include "engine/registry/attributes.h"
#include "engine/registry/domain.h"
#include "engine/rewrite/graph_sink.h"

namespace einloom::rewrite {
namespace {

namespace arrays = ops::arrays;
using graph::Node;

// Older ones lack Range, and axes that count from the end.
constexpr int64_t kOldestOpset = 11;

void ExpectWritable(const Node& node, const model::Operator& op, int64_t opset) {
  if (op.spec->einsum().empty() && arrays::ArrayBodyOf(*op.domain->spec(), *op.spec) == nullptr)
    Refuse(op.spec->body().empty() ? "it has no body" : "its body is not on whole arrays");
  if (HasReferences(node)) Refuse("an attribute of it is set by each call of its function");
  if (opset < kOldestOpset) Refuse("the model's opset is older than {}", kOldestOpset);
}

std::vector<registry::TensorType> InferResults(const Node& node, const model::Operator& op,
                                               const FactsOf& facts) {
  std::vector<std::optional<registry::TensorType>> types;
  for (const std::string& input : node.inputs) {
    types.emplace_back();
    if (input.empty()) continue;
    const model::TensorFacts& known = facts(input);
    if (!known.dtype || !known.dims) Refuse("the type or the rank of '{}' is unknown", input);
    types.back() = {known.dtype, known.dims, known.value};
  }
  while (!types.empty() && !types.back()) types.pop_back();
  const int count = op.spec->variadic_results() ? static_cast<int>(node.outputs.size()) : 0;
  return op.domain->rules()
      .Infer(*op.spec, types, node.attributes, count, CurrentContext())
      .results;
}

bool MayHave(const arrays::Wire& wire, const registry::TensorType& type) {
  const auto may_be = [](int64_t size, const graph::Dim& dim) {
    return size == arrays::kOpen || !std::holds_alternative<int64_t>(dim) ||
           dim == graph::Dim(size);
  };
  return !type.dims || std::ranges::equal(wire.shape, *type.dims, may_be);
}

// Throws Error (kInvalidArgument) with the reason why it can't.
std::vector<Node> WriteOut(const Node& node, const model::Operator& op, const FactsOf& facts,
                           const GraphSetting& setting, const model::Services& services) {
  ExpectWritable(node, op, setting.opset);
  const std::vector<registry::TensorType> types = InferResults(node, op, facts);
  ops::OperatorCall call{.domain = op.domain->spec(),
                         .op = op.spec,
                         .attributes = registry::CompleteAttributes(*op.spec, node.attributes)};
  for (const registry::TensorType& type : types) {
    if (!type.dtype) Refuse("its rule leaves the type of a result unknown");
    call.results.push_back({*type.dtype});
  }
  GraphSink sink(setting.opset, services);
  std::vector<arrays::Wire> arguments;
  for (const std::string& input : node.inputs)
    arguments.push_back(input.empty() ? arrays::Wire() : sink.Input(input, facts(input)));
  while (!arguments.empty() && arguments.back().id < 0) arguments.pop_back();
  const std::vector<arrays::Wire> results = arrays::Evaluate(call, arguments, sink);
  if (!std::ranges::equal(results, types, MayHave))
    Refuse("its body and its rule disagree about the shape of a result");
  for (size_t i = results.size(); i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty())
      Refuse("it has {} outputs, but its operator gives {}", i + 1, results.size());
  }
  NodeWriter writer(model::SiteOf(node)->name, setting.taken, setting.opset, false);
  sink.Write(results, node.outputs, writer);
  return std::move(writer.nodes);
}

}  // namespace

bool WriteOutOperators(graph::Graph& graph, const FactsOf& facts, const GraphSetting& setting,
                       const OperatorFinder& find, const model::Services& services) {
  std::vector<Node> nodes;
  bool has_replaced = false;
  for (Node& node : graph.nodes) {
    Poll();
    const std::optional<model::Operator> op = find(node);
    if (!op) {
      nodes.push_back(std::move(node));
      continue;
    }
    setting.reports.push_back(
        {model::SiteOf(node)->name, setting.function, node.domain + "." + node.op_type});
    try {
      std::ranges::move(WriteOut(node, *op, facts, setting, services), std::back_inserter(nodes));
      has_replaced = true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      setting.reports.back().skipped = error.what();
      nodes.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(nodes);
  return has_replaced;
}

}  // namespace einloom::rewrite
