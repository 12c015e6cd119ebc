#include "engine/rewrite/rewrite.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/call_graph.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/visit.h"
#include "engine/model/folder.h"
#include "engine/registry/onnx_domain.h"
#include "engine/rewrite/bind_equations.h"
#include "engine/rewrite/rewrite_graph.h"
#include "engine/rewrite/write_out.h"

namespace einloom::rewrite {
namespace {

using graph::Function;
using graph::Graph;
using graph::Node;

// Makes unknown operators of the nodes with an attribute that each call sets, since its value is
// unknown, which is not the same as left out.
void HideReferences(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (HasReferences(node))
      node = {
          .domain = "?", .op_type = node.op_type, .inputs = node.inputs, .outputs = node.outputs};
    ChangeSubgraphs(node.attributes, HideReferences);
  }
}

// What holds in both of two calls. Names of sizes mean nothing from one call to another.
void Meet(graph::TensorInfo& input, const model::TensorFacts& facts, bool is_first) {
  if (is_first) std::tie(input.dtype, input.dims) = std::tie(facts.dtype, facts.dims);
  if (input.dtype != facts.dtype) input.dtype.reset();
  if (!input.dims || !facts.dims || input.dims->size() != facts.dims->size())
    return input.dims.reset();
  for (size_t axis = 0; axis < facts.dims->size(); ++axis) {
    if ((*input.dims)[axis] != (*facts.dims)[axis]) (*input.dims)[axis] = {};
  }
}

using Opsets = std::map<std::string, int64_t>;

// Changes one graph, but not its subgraphs. The opsets are the model's, or its function's.
using Pass = std::function<void(Graph&, const FactsOf&, const GraphSetting&, Opsets&)>;

// Takes a pass through all the graphs of a model.
class ModelRewriter {
 public:
  ModelRewriter(graph::Model& model, const RewriteOptions& options, const model::Services& services,
                Pass pass)
      : pass_(std::move(pass)),
        model_(model),
        original_(model),
        options_(options),
        services_(services),
        call_graph_(model.functions),
        calls_(model.functions.size()) {
    for (const Function& function : model.functions)
      VisitGraphs(function.body, [&](const Graph& graph) { NoteNames(graph); });
    VisitGraphs(model.graph, [&](const Graph& graph) { NoteNames(graph); });
    for (const auto& [name, size] : options.dims) {
      if (!symbols_.contains(name)) {
        Refuse("the model has no dimension '{}'; it has {}", name,
               symbols_.empty() ? "none" : fmt::to_string(fmt::join(symbols_, ", ")));
      }
    }
  }

  // A function comes after all that call it, so that it knows what they pass.
  std::vector<EinsumReport> Run() && {
    // Before IR 4, every initializer has to be an input too.
    constexpr int64_t kFreeInitializers = 4;
    Rewrite(model_.graph, model_.graph.inputs,
            {options_, taken_, reports_, 0, model_.ir_version >= kFreeInitializers, "", true});
    for (const size_t position : call_graph_.CallersFirst()) {
      Function& function = model_.functions[position];
      Rewrite(function.body, calls_[position].value_or(function.body.inputs),
              {options_, taken_, reports_, 0, false, function.name});
    }
    return std::move(reports_);
  }

 private:
  using Inputs = std::vector<graph::TensorInfo>;

  void NoteNames(const Graph& graph) {
    for (const auto* infos : {&graph.inputs, &graph.outputs, &graph.intermediates}) {
      for (const graph::TensorInfo& info : *infos) {
        taken_.insert(info.name);
        for (const graph::Dim& dim : info.dims.value_or(std::vector<graph::Dim>())) {
          if (const auto* name = std::get_if<std::string>(&dim)) symbols_.insert(*name);
        }
      }
    }
    for (const graph::Initializer& initializer : graph.initializers)
      taken_.insert(initializer.name);
    for (const Node& node : graph.nodes) {
      Poll();
      taken_.insert(node.name);
      taken_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  // Copying all the functions for each would take quadratic time.
  std::vector<Function> CalledFrom(const Graph& graph) const {
    std::vector<Function> called;
    for (const size_t position : call_graph_.CalledFrom(graph))
      called.push_back(original_.functions[position]);
    return called;
  }

  // Inference sees through calls once they are inlined. That moves nodes but keeps tensors' names,
  // so a subgraph's facts are found by the name of an output of its node.
  void Rewrite(Graph& graph, const Inputs& inputs, GraphSetting setting) {
    // The outermost graph gets every function, so that one that is defined twice is refused.
    graph::Model whole = {graph, setting.always_runs ? original_.functions : CalledFrom(graph)};
    whole.graph.inputs = inputs;
    HideReferences(whole.graph);
    const Graph inlined = InlineFunctions(whole);
    const model::GraphFacts facts =
        model::InferGraph(inlined, services_, {.defaults_are_constant = false});
    setting.opset = graph.opsets.contains("") ? graph.opsets.at("") : 0;
    opsets_ = &graph.opsets;
    Descend(
        graph, &inlined, &facts,
        [&](const std::string& /*name*/) -> const model::TensorFacts& { return nothing_; },
        setting);
  }

  void Descend(Graph& graph, const Graph* inlined, const model::GraphFacts* facts,
               const FactsOf& outer, const GraphSetting& setting) {
    const FactsOf lookup = [&](const std::string& name) -> const model::TensorFacts& {
      if (facts == nullptr) return nothing_;
      const auto found = facts->tensors.find(name);
      return found != facts->tensors.end() ? found->second : outer(name);
    };
    std::map<std::vector<std::string>, size_t> twins;
    if (facts != nullptr) {
      for (const auto& [position, inner] : facts->subgraphs)
        twins[inlined->nodes[position].outputs] = position;
    }
    GraphSetting within = setting;
    within.always_runs = false;
    for (Node& node : graph.nodes) {
      Poll();
      const std::optional<size_t> callee = call_graph_.CalleeOf(node);
      if (callee) NoteCall(*callee, node, lookup);
      const auto twin = callee ? twins.end() : twins.find(node.outputs);
      size_t count = 0;
      ChangeSubgraphs(node.attributes, [&](Graph& subgraph) {
        const bool known = twin != twins.end();
        Descend(subgraph, known ? SubgraphsOf(inlined->nodes[twin->second]).at(count) : nullptr,
                known ? &facts->subgraphs.at(twin->second).at(count) : nullptr, lookup, within);
        ++count;
      });
    }
    pass_(graph, lookup, setting, *opsets_);
  }

  void NoteCall(size_t callee, const Node& node, const FactsOf& facts) {
    std::optional<Inputs>& known = calls_[callee];
    const bool is_first = !known;
    Inputs& inputs = known ? *known : known.emplace(original_.functions[callee].body.inputs);
    for (size_t i = 0; i < inputs.size(); ++i)
      Meet(inputs[i], i < node.inputs.size() ? facts(node.inputs[i]) : nothing_, is_first);
  }

  Pass pass_;
  Opsets* opsets_ = nullptr;
  graph::Model& model_;
  const graph::Model original_;
  const RewriteOptions& options_;
  const model::Services& services_;
  const model::TensorFacts nothing_;
  NameSet taken_;
  std::set<std::string> symbols_;
  const graph::CallGraph call_graph_;
  std::vector<std::optional<Inputs>> calls_;  // For each function, what all its calls so far pass.
  std::vector<EinsumReport> reports_;
};

// For a model that imports none of ONNX's operators: the newest that its IR version allows.
int64_t OpsetFor(const graph::Model& model) {
  constexpr std::pair<int64_t, int64_t> kByVersion[] = {{11, 23}, {10, 21}, {9, 20},
                                                        {8, 18},  {7, 14},  {6, 11}};
  if (model.graph.opsets.contains("")) return model.graph.opsets.at("");
  for (const auto& [version, opset] : kByVersion) {
    if (model.ir_version >= version) return opset;
  }
  return 0;
}

std::vector<EinsumReport> WriteOut(graph::Model& model, const RewriteOptions& options,
                                   const model::Services& services) {
  const graph::CallGraph calls(model.functions);
  std::map<std::string, std::shared_ptr<const registry::Domain>, std::less<>> domains;
  const auto note_domain = [&](const Node& node) {
    if (services.find_domain && !registry::IsOnnxDomain(node.domain) &&
        !domains.contains(node.domain))
      domains[node.domain] = services.find_domain(node.domain);
  };
  VisitNodes(model.graph, note_domain);
  for (const Function& function : model.functions) VisitNodes(function.body, note_domain);
  std::erase_if(domains, [](const auto& entry) { return entry.second == nullptr; });
  if (domains.empty()) return {};

  const auto pass = [&](Graph& graph, const FactsOf& facts, GraphSetting setting, Opsets& opsets) {
    const auto find = [&](const Node& node) -> std::optional<model::Operator> {
      if (!domains.contains(node.domain) || !opsets.contains(node.domain) || calls.CalleeOf(node))
        return std::nullopt;
      const auto& domain = domains.at(node.domain);
      const v1::OperatorSpec* spec = domain->FindOperator(node.op_type, opsets.at(node.domain));
      return spec != nullptr ? std::optional(model::Operator{domain, spec}) : std::nullopt;
    };
    if (!opsets.contains("")) setting.opset = OpsetFor(model);
    if (!WriteOutOperators(graph, facts, setting, find, services)) return;
    opsets.try_emplace("", setting.opset);
    model.graph.opsets.try_emplace("", setting.opset);
  };
  return ModelRewriter(model, options, services, pass).Run();
}

}  // namespace

std::vector<EinsumReport> RewriteEinsums(graph::Model& model, const RewriteOptions& options,
                                         const model::Services& services) {
  Workers workers(services.target.threads);
  const value::RunOptions limits{&CurrentContext(), services.budget, &workers};
  const model::Folder folder(services, limits);
  BindEquations(model);
  // First, since a body may have einsums of its own.
  std::vector<EinsumReport> reports = WriteOut(model, options, services);
  const auto pass = [](Graph& graph, const FactsOf& facts, const GraphSetting& setting,
                       Opsets& /*opsets*/) { RewriteGraph(graph, facts, setting); };
  std::ranges::move(ModelRewriter(model, options, services, pass).Run(),
                    std::back_inserter(reports));
  return reports;
}

}  // namespace einloom::rewrite
