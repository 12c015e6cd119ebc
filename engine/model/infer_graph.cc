#include "engine/model/infer_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <string_view>
#include <unordered_map>

#include "base/call_scope.h"
#include "base/error.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/graph/order.h"
#include "engine/model/folder.h"
#include "engine/model/infer_sizes.h"
#include "engine/model/wiring.h"
#include "engine/ops/definition.h"
#include "engine/registry/onnx_domain.h"

namespace einloom::model {
namespace {

using graph::Dim;
using Facts = std::vector<TensorFacts>;
using Inputs = std::vector<const TensorFacts*>;  // Null for one that is left out.

// A name is copied into every shape that has it.
constexpr size_t kMaxNameBytes = 256;
// A loop's body is inferred until its variables settle, which is exponential in the nesting. After
// this many nodes, loops start from knowing no shapes, and so settle at once.
constexpr int64_t kPatientNodes = 100'000;
constexpr int64_t kBytesInOneCharge = 1 << 20;

// What holds of a tensor that is one of the two.
TensorFacts Either(const TensorFacts& a, const TensorFacts& b) {
  TensorFacts both{a.dtype == b.dtype ? a.dtype : std::nullopt};
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) return both;
  std::ranges::transform(*a.dims, *b.dims, std::back_inserter(both.dims.emplace()),
                         [](const Dim& x, const Dim& y) { return x == y ? x : Dim(); });
  return both;
}

void ForgetMadeUpNames(std::optional<Dims>& dims) {
  if (dims) std::ranges::replace_if(*dims, SizeNames::IsMadeUp, Dim());
}

void ForgetMadeUpNames(GraphFacts& facts) {
  for (auto& [name, tensor] : facts.tensors) {
    ForgetMadeUpNames(tensor.dims);
    ForgetMadeUpNames(tensor.sizes);
  }
  for (auto& [node, subgraphs] : facts.subgraphs) {
    for (GraphFacts& subgraph : subgraphs) ForgetMadeUpNames(subgraph);
  }
}

// Old models list a subgraph's initializers as its inputs too.
std::vector<const graph::TensorInfo*> InputsWithoutDefault(const graph::Graph& graph) {
  std::set<std::string_view> defaults;
  for (const graph::Initializer& initializer : graph.initializers)
    defaults.insert(initializer.name);
  std::vector<const graph::TensorInfo*> inputs;
  for (const graph::TensorInfo& input : graph.inputs) {
    if (!defaults.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

bool IsTrue(const TensorFacts& facts) {
  const std::optional<Tensor>& value = facts.value;
  return value && value->dtype == DType::kBool && ElementCount(value->shape) == 1 &&
         *static_cast<const uint8_t*>(value->data) != 0;
}

// Whether the first output of a graph is this input.
bool Copies(const graph::Graph& graph, const std::string& input) {
  const std::string& output = graph.outputs[0].name;
  return output == input || std::ranges::any_of(graph.nodes, [&](const graph::Node& node) {
           return node.domain.empty() && node.op_type == "Identity" &&
                  node.inputs == std::vector{input} && node.outputs == std::vector{output};
         });
}

// Of a loop with these inputs, whose body never asks to stop.
Dim RoundsOf(const Inputs& inputs) {
  if (inputs.empty() || inputs[0] == nullptr) return {};
  if (inputs.size() > 1 && inputs[1] != nullptr && !IsTrue(*inputs[1])) return {};
  if (const std::optional<Tensor>& count = inputs[0]->value)
    return std::max<int64_t>(*static_cast<const int64_t*>(count->data), 0);
  const std::optional<Dims>& sizes = inputs[0]->sizes;
  return sizes ? sizes->at(0) : Dim();
}

struct Scope {
  const Scope* outer = nullptr;
  GraphFacts facts;

  const TensorFacts& Find(const std::string& name) const {
    const auto found = facts.tensors.find(name);
    if (found != facts.tensors.end()) return found->second;
    if (outer == nullptr) Refuse("nothing defines '{}'", name);
    return outer->Find(name);
  }
};

class Inferrer {
 public:
  Inferrer(const graph::Graph& graph, const Services& services, const InferOptions& options)
      : orders_(TopologicalOrders(graph)),
        opsets_(graph.opsets),
        services_(services),
        options_(options) {}

  // Inputs beyond `given` are as they are declared.
  GraphFacts InferBody(const graph::Graph& graph, const Scope* outer, const Facts& given = {}) {
    Scope scope{outer};
    for (const graph::Initializer& initializer : graph.initializers) {
      Define(initializer.name,
             initializer.unsupported.empty() ? FactsOf(initializer.tensor) : TensorFacts(), scope);
    }
    size_t position = 0;
    for (const graph::TensorInfo& input : graph.inputs) {
      if (!scope.facts.tensors.contains(input.name)) {
        Define(input.name, position < given.size() ? given[position] : Declared(input), scope);
        ++position;
      } else if (outer == nullptr && !options_.defaults_are_constant) {
        Define(input.name, Declared(input), scope);
      }
    }
    std::unordered_map<std::string_view, const graph::TensorInfo*> declared;
    for (const auto* infos : {&graph.intermediates, &graph.outputs}) {
      for (const graph::TensorInfo& info : *infos) {
        if (info.dtype || info.dims) declared[info.name] = &info;
      }
    }
    for (const size_t index : orders_.at(&graph)) {
      const graph::Node& node = graph.nodes[index];
      Facts results = Visit(node, index, scope);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (i >= results.size()) {
          const auto info = declared.find(node.outputs[i]);
          results.push_back(info != declared.end() ? Declared(*info->second) : TensorFacts());
        }
        if (!node.outputs[i].empty()) Define(node.outputs[i], std::move(results[i]), scope);
      }
    }
    for (const graph::TensorInfo& output : graph.outputs)
      scope.facts.tensors.try_emplace(output.name, scope.Find(output.name));
    return std::move(scope.facts);
  }

 private:
  TensorFacts Declared(const graph::TensorInfo& info) const {
    if (!info.dims || info.dims->size() > kMaxInferredRank) return {info.dtype};
    Dims dims = *info.dims;
    for (Dim& dim : dims) {
      const auto* name = std::get_if<std::string>(&dim);
      if (name == nullptr) continue;
      if (const auto size = options_.dims.find(*name); size != options_.dims.end()) {
        dim = size->second;
      } else if (name->size() > kMaxNameBytes || SizeNames::IsMadeUp(dim)) {
        dim = {};
      }
    }
    return {info.dtype, std::move(dims)};
  }

  void Define(const std::string& name, TensorFacts facts, Scope& scope) {
    Poll();
    if (facts.dims && facts.dims->size() > kMaxInferredRank) facts = {facts.dtype};
    if (facts.dims) {
      for (Dim& dim : *facts.dims) {
        if (dim == Dim()) dim = names_.Fresh();
      }
    }
    Charge(facts);
    scope.facts.tensors.insert_or_assign(name, std::move(facts));
  }

  // A node of a few bytes can have a shape of many long names.
  void Charge(const TensorFacts& facts) {
    uncharged_bytes_ += sizeof facts;
    for (const std::optional<Dims>* dims : {&facts.dims, &facts.sizes}) {
      if (!*dims) continue;
      for (const Dim& dim : **dims) {
        const auto* name = std::get_if<std::string>(&dim);
        uncharged_bytes_ += int64_t{sizeof dim} + (name != nullptr ? std::ssize(*name) : 0);
      }
    }
    if (uncharged_bytes_ < kBytesInOneCharge || services_.budget == nullptr) return;
    charges_.push_back(services_.budget->Reserve(uncharged_bytes_, "inferring the model's shapes"));
    uncharged_bytes_ = 0;
  }

  // Gives no results for a node that is unknown or faulty.
  Facts Visit(const graph::Node& node, size_t index, Scope& scope) {
    CurrentContext().ThrowIfStopped();
    ++visited_;
    Inputs inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? nullptr : &scope.Find(name));
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
    const auto imported = opsets_.find(node.domain);
    const int64_t opset = node.opset.value_or(imported != opsets_.end() ? imported->second : 0);

    Facts results;
    std::vector<GraphFacts> subgraphs;
    try {
      results = ApplyRule(node, opset, inputs);
      if (!results.empty() && node.domain.empty()) {
        if (node.op_type == "If") {
          InferIf(node, *inputs.at(0), scope, results, subgraphs);
        } else if (node.op_type == "Loop") {
          InferLoop(node, inputs, scope, results, subgraphs);
        } else {
          Evaluate(node, opset, inputs, results);
        }
      }
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      results.clear();
      // A newer opset may allow what our newest descriptions don't.
      if (!node.domain.empty() || opset <= registry::kNewestOnnxOpset)
        scope.facts.faults.push_back(fmt::format("{}: {}", Describe(node), error.what()));
    }
    if (subgraphs.empty()) {
      for (const graph::Graph* subgraph : SubgraphsOf(node))
        subgraphs.push_back(InferBody(*subgraph, &scope));
    }
    if (!subgraphs.empty()) scope.facts.subgraphs[index] = std::move(subgraphs);
    return results;
  }

  Facts ApplyRule(const graph::Node& node, int64_t opset, const Inputs& inputs) {
    // One version of each domain serves the whole graph.
    const Operator found = FindDescription(node, opset, [&](std::string_view name) {
      const auto [entry, is_new] = domains_.try_emplace(std::string(name));
      if (is_new && services_.find_domain) entry->second = services_.find_domain(name);
      return entry->second;
    });
    const v1::OperatorSpec* op = found.spec;
    const auto is_unsupported = [](const auto& note) { return !note.second.unsupported.empty(); };
    if (op == nullptr || std::ranges::any_of(node.notes, is_unsupported)) return {};

    std::vector<std::optional<registry::TensorType>> arguments(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != nullptr)
        arguments[i] = {inputs[i]->dtype, inputs[i]->dims, inputs[i]->value};
    }
    const int count = op->variadic_results() ? static_cast<int>(node.outputs.size()) : 0;
    Facts results;
    for (registry::TensorType& type :
         found.domain->rules()
             .Infer(*op, arguments, node.attributes, count, CurrentContext())
             .results) {
      results.push_back({type.dtype, std::move(type.dims)});
    }
    for (size_t i = results.size(); i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      Refuse("it has {} outputs, but its operator gives {}", i + 1, results.size());
    }
    results.resize(node.outputs.size());
    return results;
  }

  bool IsSmall(const TensorFacts& facts) const {
    double count = 1;
    for (const int64_t size : KnownShape(facts.dims).value_or(Shape()))
      count *= static_cast<double>(std::max<int64_t>(size, 1));
    return count <= static_cast<double>(options_.max_folded_elements);
  }

  // Users' operators are not computed, since a body may take any time.
  void Evaluate(const graph::Node& node, int64_t opset, const Inputs& inputs, Facts& results) {
    const FoldFunction fold = [&](const std::vector<std::optional<Tensor>>& operands) {
      try {
        return FoldNode(node, opset, operands, services_);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kResourceExhausted) throw;
        return std::vector<Tensor>();
      }
    };
    std::vector<std::optional<Tensor>> operands;
    bool can_fold = std::ranges::all_of(results, [&](const auto& each) { return IsSmall(each); });
    for (const TensorFacts* input : inputs) {
      operands.push_back(input != nullptr ? input->value : std::nullopt);
      can_fold = can_fold && (input == nullptr || (input->value && IsSmall(*input)));
    }
    if (const auto found = ops::OnnxDefinitions().find(node.op_type);
        found != ops::OnnxDefinitions().end())
      can_fold = can_fold && found->second.kind != ops::Kind::kRandom &&
                 found->second.kind != ops::Kind::kSequence;
    if (node.op_type == "Identity") {
      results[0] = *inputs.at(0);
    } else if (can_fold || node.op_type == "Constant") {
      const std::vector<Tensor> values = fold(operands);
      for (size_t i = 0; i < std::min(values.size(), results.size()); ++i) {
        if (!node.outputs[i].empty()) results[i] = FactsOf(values[i]);
      }
    } else {
      FollowSizes(node, inputs, fold, names_, results);
    }
  }

  // The rule has made sure that the node has just these two graphs.
  void InferIf(const graph::Node& node, const TensorFacts& condition, const Scope& scope,
               Facts& results, std::vector<GraphFacts>& subgraphs) {
    const std::vector<const graph::Graph*> branches = SubgraphsOf(node);  // "else" sorts first.
    for (const graph::Graph* branch : branches) {
      if (branch->outputs.size() != results.size() || !InputsWithoutDefault(*branch).empty())
        Refuse("each branch needs no inputs, and as many outputs as the node has");
    }
    for (const graph::Graph* branch : branches) subgraphs.push_back(InferBody(*branch, &scope));
    for (size_t i = 0; i < results.size(); ++i) {
      const auto output = [&](size_t branch) {
        return subgraphs.at(branch).tensors.at(branches[branch]->outputs[i].name);
      };
      if (condition.value) {
        results[i] = output(IsTrue(condition) ? 1 : 0);
      } else {
        // Both branches must give one element type, so either may tell it.
        results[i] = Either(output(0), output(1));
        if (!output(0).dtype || !output(1).dtype)
          results[i].dtype = output(0).dtype ? output(0).dtype : output(1).dtype;
      }
    }
  }

  void InferLoop(const graph::Node& node, const Inputs& inputs, const Scope& scope, Facts& results,
                 std::vector<GraphFacts>& subgraphs) {
    const graph::Graph& body = *SubgraphsOf(node).at(0);
    const size_t carried = std::max<size_t>(inputs.size(), 2) - 2;
    const std::vector<const graph::TensorInfo*> parameters = InputsWithoutDefault(body);
    if (parameters.size() != carried + 2 || body.outputs.size() <= results.size())
      Refuse("its body needs as many inputs as the node has, and one more output");

    // The round and the condition have one element, and the body says in how many axes.
    Facts state = {{DType::kInt64, Declared(*parameters[0]).dims.value_or(Dims())},
                   {DType::kBool, Declared(*parameters[1]).dims}};
    for (size_t i = 2; i < inputs.size(); ++i) state.push_back({inputs[i]->dtype, inputs[i]->dims});
    GraphFacts facts;
    const auto output = [&](size_t i) { return facts.tensors.at(body.outputs[i].name); };
    for (bool settled = false; !settled;) {
      for (size_t i = 2; i < state.size() && visited_ > kPatientNodes; ++i) state[i].dims.reset();
      facts = InferBody(body, &scope, state);
      settled = true;
      for (size_t i = 2; i < state.size(); ++i) {
        const TensorFacts both = Either(state[i], output(i - 1));
        settled = settled && both.dims == state[i].dims;
        state[i].dims = both.dims;
      }
    }
    const bool never_stops = IsTrue(output(0)) || Copies(body, parameters[1]->name);
    const Dim rounds = never_stops ? RoundsOf(inputs) : Dim();
    for (size_t i = 0; i < results.size(); ++i) {
      if (i < carried) {
        results[i] = state[i + 2];
        continue;
      }
      const TensorFacts slice = output(i + 1);
      results[i] = {slice.dtype, slice.dims};
      if (std::optional<Dims>& dims = results[i].dims) dims->insert(dims->begin(), rounds);
    }
    subgraphs.push_back(std::move(facts));
  }

  const graph::Orders orders_;
  const std::map<std::string, int64_t>& opsets_;
  const Services& services_;
  const InferOptions& options_;
  std::map<std::string, std::shared_ptr<const registry::Domain>> domains_;
  SizeNames names_;
  int64_t visited_ = 0;
  int64_t uncharged_bytes_ = 0;
  std::vector<Reservation> charges_;
};

}  // namespace

GraphFacts InferGraph(const graph::Graph& graph, const Services& services,
                      const InferOptions& options) {
  for (const auto& [name, size] : options.dims) {
    if (size < 0) Refuse("the dimension '{}' can't have the size {}", name, size);
  }
  GraphFacts facts = Inferrer(graph, services, options).InferBody(graph, nullptr);
  ForgetMadeUpNames(facts);
  return facts;
}

}  // namespace einloom::model
