#include "engine/model/wiring.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <random>
#include <set>
#include <span>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/order.h"
#include "engine/graph/visit.h"
#include "engine/ops/microsoft/microsoft.h"
#include "engine/registry/microsoft_domain.h"
#include "engine/registry/onnx_domain.h"

namespace einloom::model {
namespace {

[[noreturn]] void NotFound(const std::string& reason) { throw Error(ErrorCode::kNotFound, reason); }

const graph::Graph& SubgraphOf(const graph::Node& node, const std::string& name) {
  const auto found = node.attributes.find(name);
  const auto* graph =
      found == node.attributes.end() ? nullptr : std::get_if<graph::Subgraph>(&found->second);
  if (graph == nullptr) Refuse("{} has no graph '{}'", Describe(node), name);
  return **graph;
}

// Null for a user's domain, which may have the name of Microsoft's.
const ops::Definitions* DefinitionsOf(const registry::Domain& domain) {
  const std::string& name = domain.info().name;
  if (name == registry::kOnnxDomainName) return &ops::OnnxDefinitions();
  if (name == registry::kMicrosoftDomainName && &domain == registry::MicrosoftDomain().get())
    return &ops::microsoft::AllDefinitions();
  return nullptr;
}

// Each seed has its own stretch of the counter.
uint64_t FirstDraw(const graph::Node& node) {
  const auto* seed = graph::FindAttribute<double>(node.attributes, "seed");
  const uint32_t start =
      seed != nullptr ? std::bit_cast<uint32_t>(static_cast<float>(*seed)) : std::random_device()();
  return uint64_t{start} << 32;
}

void CheckControlFlow(const Op& op) {
  const auto expect = [&](bool holds, std::string_view what) {
    if (!holds) Refuse("{}: {}", op.site->description, what);
  };
  const Body& body = op.bodies[0];
  if (op.IsIf()) {
    expect(op.inputs.size() == 1 && op.inputs[0] != kLeftOut, "it takes one input, the condition");
    for (const Body& branch : op.bodies) {
      expect(branch.inputs.empty(), "a branch can't have inputs");
      expect(branch.outputs.size() == op.outputs.size(),
             "each branch needs as many outputs as it has");
    }
    return;
  }
  expect(op.inputs.size() >= 2 && std::count(op.inputs.begin() + 2, op.inputs.end(), kLeftOut) == 0,
         "it takes a count, a condition, and a value for each variable");
  expect(body.inputs.size() == op.inputs.size(), "its body needs as many inputs as it has");
  expect(body.outputs.size() + 1 >= op.inputs.size() && body.outputs.size() > op.outputs.size(),
         "its body must give the condition, each variable, and each scan output");
}

class Wirer {
 public:
  Wirer(const graph::Graph& graph, const DomainFinder& find_domain)
      : orders_(TopologicalOrders(graph)), opsets_(graph.opsets), find_domain_(find_domain) {}

  Body WireBody(const graph::Graph& graph) {
    Body body{.graph = &graph, .opsets = &opsets_, .first = static_cast<TensorId>(varies_.size())};
    scopes_.push_back(&body);
    for (const graph::Initializer& initializer : graph.initializers)
      body.constants.emplace_back(Define(initializer.name, false),
                                  ops::Constant(initializer.tensor));
    for (const graph::TensorInfo& input : graph.inputs) {
      const bool has_default = body.names.contains(input.name);
      // Old models list a subgraph's initializers as its inputs too.
      if (has_default && scopes_.size() > 1) continue;
      body.inputs.push_back(has_default ? body.names[input.name] : Define(input.name, true));
    }
    for (const size_t index : orders_.at(&graph)) body.ops.push_back(WireNode(graph.nodes[index]));
    for (const graph::TensorInfo& output : graph.outputs) body.outputs.push_back(Find(output.name));
    scopes_.pop_back();

    std::set<TensorId> needed(body.outputs.begin(), body.outputs.end());
    for (size_t index = body.ops.size(); index-- > 0;) {
      Poll();
      Op& op = body.ops[index];
      for (const auto* ids : {&op.outputs, &op.reads}) {
        for (const TensorId id : *ids) {
          if (id >= body.first && needed.insert(id).second) op.releases.push_back(id);
        }
      }
    }
    return body;
  }

  std::set<std::string> unsupported;

 private:
  TensorId Define(const std::string& name, bool varies) {
    Poll();
    if (name.empty()) return kLeftOut;
    varies_.push_back(varies);
    return scopes_.back()->names[name] = static_cast<TensorId>(varies_.size()) - 1;
  }

  TensorId Find(const std::string& name) {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      const auto found = scopes_[depth]->names.find(name);
      if (found == scopes_[depth]->names.end()) continue;
      for (Body* inner : std::span(scopes_).subspan(depth + 1)) inner->captures.insert(*found);
      return found->second;
    }
    Refuse("nothing defines the tensor '{}'", name);
  }

  Operator Look(const graph::Node& node) {
    // One version of each domain serves the whole model.
    const auto find = [&](std::string_view name) {
      const auto [entry, is_new] = domains_.try_emplace(std::string(name));
      if (is_new && find_domain_) entry->second = find_domain_(name);
      return entry->second;
    };
    const auto opset = opsets_.find(node.domain);
    try {
      if (opset == opsets_.end()) NotFound("the model imports no opset of its domain");
      return FindOperator(node, node.opset.value_or(opset->second), find);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotFound) throw;
      const std::string prefix = node.domain.empty() ? "" : node.domain + ".";
      unsupported.insert(fmt::format("{}{} ({})", prefix, node.op_type, error.what()));
      return {};
    }
  }

  Op WireNode(const graph::Node& node) {
    Op op{&node, Look(node), SiteOf(node)};
    for (const std::string& name : node.inputs)
      op.inputs.push_back(name.empty() ? kLeftOut : Find(name));
    std::set<TensorId> reads(op.inputs.begin(), op.inputs.end());
    if (op.what.definition != nullptr && op.what.definition->kind == ops::Kind::kControlFlow) {
      const std::vector<std::string> names =
          node.op_type == "If" ? std::vector<std::string>{"then_branch", "else_branch"}
                               : std::vector<std::string>{"body"};
      for (const std::string& name : names) {
        const Body& body = op.bodies.emplace_back(WireBody(SubgraphOf(node, name)));
        for (const auto& [captured, id] : body.captures) reads.insert(id);
        op.is_random |= std::ranges::any_of(body.ops, &Op::is_random);
      }
    }
    reads.erase(kLeftOut);
    op.reads.assign(reads.begin(), reads.end());
    op.is_random |= op.what.draws != nullptr;
    // What follows from the inputs' shapes alone doesn't vary with their elements.
    const bool reads_only_shape =
        op.what.definition != nullptr && (node.op_type == "Shape" || node.op_type == "Size");
    op.varies =
        op.is_random ||
        (!reads_only_shape && std::ranges::any_of(reads, [&](TensorId id) { return varies_[id]; }));
    for (const std::string& name : node.outputs) op.outputs.push_back(Define(name, op.varies));
    if (!op.bodies.empty()) CheckControlFlow(op);
    return op;
  }

  const graph::Orders orders_;
  const std::map<std::string, int64_t>& opsets_;
  const DomainFinder& find_domain_;
  std::map<std::string, std::shared_ptr<const registry::Domain>> domains_;
  std::vector<Body*> scopes_;
  std::vector<bool> varies_;  // For each tensor.
};

}  // namespace

Operator FindDescription(const graph::Node& node, int64_t opset, const DomainFinder& find_domain) {
  Operator found;
  if (registry::IsOnnxDomain(node.domain)) {
    // ONNX Runtime's optimiser puts two operators of its own among ONNX's, in any opset.
    constexpr int64_t kOpsetOfLayerNormalization = 17;
    if (node.op_type == "LayerNormalization" && opset > 0)
      opset = std::max(opset, kOpsetOfLayerNormalization);
    found.domain = node.op_type == "SimplifiedLayerNormalization" ? registry::MicrosoftDomain()
                                                                  : registry::OnnxDomain();
  } else {
    if (find_domain) found.domain = find_domain(node.domain);
    if (node.domain == registry::kMicrosoftDomainName &&
        (!found.domain || found.domain->FindOperator(node.op_type) == nullptr))
      found.domain = registry::MicrosoftDomain();
  }
  if (found.domain && opset > 0) found.spec = found.domain->FindOperator(node.op_type, opset);
  return found;
}

Operator FindOperator(const graph::Node& node, int64_t opset, const DomainFinder& find_domain) {
  Operator found = FindDescription(node, opset, find_domain);
  if (!found.domain) NotFound("its domain is not registered");
  if (found.domain->FindOperator(node.op_type) == nullptr) NotFound("unknown");
  if (found.spec == nullptr) NotFound(fmt::format("not in opset {}", opset));
  const ops::Definitions* definitions = DefinitionsOf(*found.domain);
  if (definitions == nullptr) return found;
  const auto definition = definitions->find(node.op_type);
  if (definition == definitions->end()) NotFound("not defined");
  found.definition = &definition->second;
  if (found.definition->kind == ops::Kind::kRandom)
    found.draws = std::make_shared<std::atomic<uint64_t>>(FirstDraw(node));
  return found;
}

std::shared_ptr<const Site> SiteOf(const graph::Node& node) {
  const std::string& name =
      node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  return std::make_shared<const Site>(Site{name, node.op_type, Describe(node)});
}

Body Wire(const graph::Graph& graph, const DomainFinder& find_domain, Unknowns unknowns) {
  const auto opset = graph.opsets.find("");
  if (opset != graph.opsets.end() && opset->second > registry::kNewestOnnxOpset) {
    Refuse("the model has opset {}, and einloom knows those up to {}; export it with an older one",
           opset->second, registry::kNewestOnnxOpset);
  }
  Wirer wirer(graph, find_domain);
  Body body = wirer.WireBody(graph);
  std::vector<std::string> faults;
  if (!wirer.unsupported.empty() && unknowns == Unknowns::kRefuse)
    faults.push_back(fmt::format("unsupported operators: {}", fmt::join(wirer.unsupported, ", ")));
  if (const std::vector<std::string> parts = UnsupportedParts(graph); !parts.empty())
    faults.push_back(fmt::format("unsupported types: {}", fmt::join(parts, ", ")));
  if (!faults.empty()) Refuse("the model has {}", fmt::join(faults, "; and "));
  return body;
}

}  // namespace einloom::model
