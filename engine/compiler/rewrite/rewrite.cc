#include "engine/compiler/rewrite/rewrite.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "engine/compiler/folder.h"
#include "engine/compiler/rewrite/rewrite_graph.h"
#include "engine/core/call_scope.h"
#include "engine/graph/inline_functions.h"
#include "engine/value/refuse.h"

namespace einloom::compiler {
namespace {

using graph::Function;
using graph::Graph;
using graph::Node;

template <typename Visit>
void VisitGraphs(const Graph& graph, const Visit& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    Poll();
    for (const Graph* subgraph : SubgraphsOf(node)) VisitGraphs(*subgraph, visit);
  }
}

template <typename Visit>
void VisitNodes(const Graph& graph, const Visit& visit) {
  VisitGraphs(graph, [&](const Graph& each) { std::ranges::for_each(each.nodes, visit); });
}

template <typename Attributes, typename Visit>
void VisitSubgraphs(Attributes& attributes, const Visit& visit) {
  for (auto& [name, attribute] : attributes) {
    if (auto* one = std::get_if<graph::Subgraph>(&attribute)) visit(*one);
    if (auto* many = std::get_if<std::vector<graph::Subgraph>>(&attribute))
      std::ranges::for_each(*many, visit);
  }
}

// Makes unknown operators of the nodes with an attribute that each call sets, since its value is
// unknown, which is not the same as left out.
void HideReferences(Graph& graph) {
  const auto hide = [](graph::Subgraph& subgraph) {
    const auto copy = std::make_shared<Graph>(*subgraph);
    HideReferences(*copy);
    subgraph = copy;
  };
  for (Node& node : graph.nodes) {
    if (std::ranges::any_of(node.notes,
                            [](const auto& note) { return !note.second.reference.empty(); }))
      node = {
          .domain = "?", .op_type = node.op_type, .inputs = node.inputs, .outputs = node.outputs};
    VisitSubgraphs(node.attributes, hide);
  }
}

// What holds in both of two calls. Names of sizes mean nothing from one call to another.
void Meet(graph::TensorInfo& input, const TensorFacts& facts, bool is_first) {
  if (is_first) std::tie(input.dtype, input.dims) = std::tie(facts.dtype, facts.dims);
  if (input.dtype != facts.dtype) input.dtype.reset();
  if (!input.dims || !facts.dims || input.dims->size() != facts.dims->size())
    return input.dims.reset();
  for (size_t axis = 0; axis < facts.dims->size(); ++axis) {
    if ((*input.dims)[axis] != (*facts.dims)[axis]) (*input.dims)[axis] = {};
  }
}

class ModelRewriter {
 public:
  ModelRewriter(graph::Model& model, const RewriteOptions& options, const Services& services,
                const CallContext& context)
      : model_(model), original_(model), options_(options), services_(services), context_(context) {
    for (const Function& function : model.functions) {
      positions_.try_emplace({function.domain, function.name, function.overload}, calls_.size());
      calls_.emplace_back();
      VisitGraphs(function.body, [&](const Graph& graph) { NoteNames(graph); });
    }
    VisitGraphs(model.graph, [&](const Graph& graph) { NoteNames(graph); });
    for (const auto& [name, size] : options.dims) {
      if (!symbols_.contains(name)) {
        value::internal::Refuse(
            "the model has no dimension '{}'; it has {}", name,
            symbols_.empty() ? "none" : fmt::to_string(fmt::join(symbols_, ", ")));
      }
      if (size < 1) value::internal::Refuse("the size of '{}' must be 1 or more", name);
    }
  }

  // A function comes after all that call it, so that it knows what they pass.
  std::vector<EinsumReport> Run() && {
    // Before IR 4, every initializer has to be an input too.
    constexpr int64_t kFreeInitializers = 4;
    Rewrite(model_.graph, model_.graph.inputs,
            {options_, context_, taken_, reports_, 0, model_.ir_version >= kFreeInitializers, "",
             true});
    std::vector<int> callers(calls_.size());
    const auto each_callee = [&](size_t caller, const auto& visit) {
      VisitNodes(original_.functions[caller].body, [&](const Node& node) {
        if (const auto callee = CalleeOf(node)) visit(*callee);
      });
    };
    for (size_t i = 0; i < calls_.size(); ++i)
      each_callee(i, [&](size_t callee) { ++callers[callee]; });
    std::vector<size_t> ready;
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (callers[i] == 0) ready.push_back(i);
    }
    for (size_t next = 0; next < ready.size(); ++next) {  // NOLINT(modernize-loop-convert)
      Function& function = model_.functions[ready[next]];
      Rewrite(function.body, calls_[ready[next]].value_or(function.body.inputs),
              {options_, context_, taken_, reports_, 0, false, function.name});
      each_callee(ready[next], [&](size_t callee) {
        if (--callers[callee] == 0) ready.push_back(callee);
      });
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

  std::optional<size_t> CalleeOf(const Node& node) const {
    const auto found = positions_.find({node.domain, node.op_type, node.overload});
    return found == positions_.end() ? std::nullopt : std::optional(found->second);
  }

  // Directly or not. Copying all the functions for each would take quadratic time.
  std::vector<Function> CalledFrom(const Graph& graph) const {
    std::set<size_t> seen;
    std::vector<const Graph*> waiting = {&graph};
    std::vector<Function> called;
    while (!waiting.empty()) {
      const Graph* next = waiting.back();
      waiting.pop_back();
      VisitNodes(*next, [&](const Node& node) {
        const auto callee = CalleeOf(node);
        if (!callee || !seen.insert(*callee).second) return;
        const Function& function = original_.functions[*callee];
        called.push_back(function);
        waiting.push_back(&function.body);
        VisitSubgraphs(function.defaults,
                       [&](const graph::Subgraph& given) { waiting.push_back(given.get()); });
      });
    }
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
    const GraphFacts facts =
        InferGraph(inlined, services_, {.defaults_are_constant = false}, context_);
    setting.opset = graph.opsets.contains("") ? graph.opsets.at("") : 0;
    Descend(
        graph, &inlined, &facts,
        [&](const std::string& /*name*/) -> const TensorFacts& { return nothing_; }, setting);
  }

  void Descend(Graph& graph, const Graph* inlined, const GraphFacts* facts, const FactsOf& outer,
               const GraphSetting& setting) {
    const FactsOf lookup = [&](const std::string& name) -> const TensorFacts& {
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
      if (const auto callee = CalleeOf(node)) NoteCall(*callee, node, lookup);
      const auto twin = CalleeOf(node) ? twins.end() : twins.find(node.outputs);
      size_t count = 0;
      const auto descend = [&](graph::Subgraph& subgraph) {
        const auto copy = std::make_shared<Graph>(*subgraph);
        const bool known = twin != twins.end();
        Descend(*copy, known ? SubgraphsOf(inlined->nodes[twin->second]).at(count) : nullptr,
                known ? &facts->subgraphs.at(twin->second).at(count) : nullptr, lookup, within);
        ++count;
        subgraph = copy;
      };
      VisitSubgraphs(node.attributes, descend);
    }
    RewriteGraph(graph, lookup, setting);
  }

  void NoteCall(size_t callee, const Node& node, const FactsOf& facts) {
    std::optional<Inputs>& known = calls_[callee];
    const bool is_first = !known;
    Inputs& inputs = known ? *known : known.emplace(original_.functions[callee].body.inputs);
    for (size_t i = 0; i < inputs.size(); ++i)
      Meet(inputs[i], i < node.inputs.size() ? facts(node.inputs[i]) : nothing_, is_first);
  }

  graph::Model& model_;
  const graph::Model original_;
  const RewriteOptions& options_;
  const Services& services_;
  const CallContext& context_;
  const TensorFacts nothing_;
  NameSet taken_;
  std::set<std::string> symbols_;
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions_;
  std::vector<std::optional<Inputs>> calls_;  // For each function, what all its calls so far pass.
  std::vector<EinsumReport> reports_;
};

}  // namespace

std::vector<EinsumReport> RewriteEinsums(graph::Model& model, const RewriteOptions& options,
                                         const Services& services, const CallContext& context) {
  Workers workers(services.target.threads);
  const value::RunOptions limits{&context, services.budget, &workers};
  const Folder folder(services, limits);
  return ModelRewriter(model, options, services, context).Run();
}

}  // namespace einloom::compiler
