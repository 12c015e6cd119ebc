#include "engine/api/compile_ahead.h"

#include <utility>

#include "base/refuse.h"
#include "engine/aot/compile.h"
#include "engine/api/default_timeout.h"
#include "engine/api/request_limits.h"
#include "engine/contract/call_layout.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/rewrite_as_loops.h"
#include "engine/graph/widen_narrow_types.h"
#include "engine/registry/domain.h"

namespace einloom {
namespace {

graph::Graph GraphOfOperator(const InferRequest& request, size_t results, MemoryBudget* budget) {
  graph::Graph graph = GraphOfUse(request.op);
  graph::Node& node = graph.nodes[0];
  for (const std::optional<registry::TensorType>& type : request.arguments) {
    const size_t position = node.inputs.size();
    const std::string& name =
        node.inputs.emplace_back(type ? fmt::format("argument{}", position) : "");
    if (!type) continue;
    if (type->value) {
      graph.initializers.push_back({name, ToRowMajor(*type->value, budget)});
    } else if (type->dtype && type->dims) {
      graph.inputs.push_back({name, type->dtype, type->dims});
    } else {
      Refuse("argument {} needs an element type and a shape, whose sizes may be names", position);
    }
  }
  for (size_t i = 0; i < results; ++i) {
    const std::string name = results == 1 ? "result" : fmt::format("result{}", i);
    graph.outputs.push_back({node.outputs.emplace_back(name)});
  }
  return graph;
}

void CheckOperands(const aot::Einsum& einsum) {
  CheckSize(InferRequest{.arguments = einsum.operands});
  for (size_t i = 0; i < einsum.operands.size(); ++i) {
    const std::optional<registry::TensorType>& type = einsum.operands[i];
    if (type && type->value) CheckTensor(*type->value, fmt::format("operand {}", i));
    if (!type || (!type->value && (!type->dtype || !type->dims)))
      Refuse("operand {} needs an element type and a shape, whose sizes may be names", i);
  }
}

graph::Graph GraphOf(const CompileRequest& request, Domains& domains, model::Services& services) {
  if (request.einsum) {
    CheckOperands(*request.einsum);
    return aot::GraphOf(*request.einsum, request.settings.dims, services);
  }
  if (request.op) {
    const DomainRef& ref = request.op->op.domain;
    const size_t results = domains.Infer(*request.op).results.size();
    services.find_domain = [domain = domains.registry().Get(ref.name, ref.version)](
                               std::string_view /*name*/) { return domain; };
    return GraphOfOperator(*request.op, results, services.budget);
  }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is the one that is left.
  const graph::Model model = ReadModel(*request.model, services.budget);
  return WidenNarrowTypes(RewriteAsLoops(InlineFunctions(model)), services.budget);
}

}  // namespace

CompiledCode CompileAhead(const CompileRequest& request, Domains& domains,
                          model::Services services) {
  if ((request.einsum ? 1 : 0) + (request.op ? 1 : 0) + (request.model ? 1 : 0) != 1)
    Refuse("give one thing to compile: an einsum, an operator or a model");
  const double seconds = domains.default_timeout_seconds() +
                         (request.einsum ? request.einsum->options.search_seconds : 0);
  return WithinDefaultTimeout("the compiling", seconds, [&] {
    graph::Graph graph = GraphOf(request, domains, services);
    return aot::Compile(std::move(graph), request.settings, services,
                        request.einsum ? request.einsum->options.memory_limit_bytes : 0);
  });
}

}  // namespace einloom
