#include "engine/ranges/search/instrument.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "engine/model/wiring.h"

namespace einloom::ranges {
namespace {

using graph::Graph;
using graph::Node;

constexpr int64_t kOpset = 18;
constexpr int kMostCounted = 64;  // Each copies its subgraphs, and adds some twenty nodes.

bool CanRun(const Node& node, const Graph& top, const model::DomainFinder& find_domain) {
  const auto opset = top.opsets.find(node.domain);
  if (opset == top.opsets.end()) return false;
  try {
    model::FindOperator(node, node.opset.value_or(opset->second), find_domain);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    return false;
  }
  for (const Graph* body : SubgraphsOf(node)) {
    if (!UnsupportedParts(*body).empty()) return false;
    for (const Node& inner : body->nodes) {
      if (!CanRun(inner, top, find_domain)) return false;
    }
  }
  return std::ranges::all_of(node.notes,
                             [](const auto& note) { return note.second.unsupported.empty(); });
}

class Writer {
 public:
  // Should a model use such a name itself, the graph is refused, and there is no search.
  std::string Fresh() { return fmt::format("einloom search/{}", names_++); }

  std::string Add(Graph& graph, std::string op_type, std::vector<std::string> inputs,
                  graph::Attributes attributes = {}) {
    graph.nodes.push_back({.op_type = std::move(op_type),
                           .inputs = std::move(inputs),
                           .outputs = {Fresh()},
                           .attributes = std::move(attributes),
                           .opset = kOpset});
    return graph.nodes.back().outputs[0];
  }

  std::string Cast(Graph& graph, const std::string& x, DType dtype = DType::kFloat64) {
    return Add(graph, "Cast", {x}, {{"to", graph::OnnxTypeCode(dtype)}});
  }

  // Gives `outer` a new output that counts the failures of the suspect inside it, and returns its
  // name. That is empty if the suspect isn't there.
  std::string Expose(Node& outer, const Suspect& suspect, bool only_nan) {
    if (outer.op_type != "If" && outer.op_type != "Loop") return {};
    std::vector<std::pair<graph::Subgraph*, Graph>> bodies;
    bool found = false;
    size_t results = 0;
    for (auto& [name, attribute] : outer.attributes) {
      auto* slot = std::get_if<graph::Subgraph>(&attribute);
      if (slot == nullptr) continue;
      Graph& body = bodies.emplace_back(slot, **slot).second;
      const std::vector<std::string> counts = CountIn(body, suspect, only_nan);
      found = found || !counts.empty();
      body.outputs.push_back({Sum(body, counts), DType::kFloat64, std::vector<graph::Dim>()});
      results = body.outputs.size() - (outer.op_type == "Loop" ? 1 : 0);
    }
    if (!found || results <= outer.outputs.size()) return {};
    for (auto& [slot, body] : bodies) *slot = std::make_shared<const Graph>(std::move(body));
    outer.outputs.resize(results);
    return outer.outputs.back() = Fresh();
  }

 private:
  std::string Total(Graph& graph, const std::string& x) {
    return Add(graph, "ReduceSum", {Cast(graph, x)}, {{"keepdims", int64_t{0}}});
  }

  std::string Sum(Graph& graph, std::vector<std::string> terms) {
    terms.push_back(Cast(graph, Add(graph, "Constant", {}, {{"value_int", int64_t{0}}})));
    return Add(graph, "Sum", std::move(terms));
  }

  std::string CountSpoilt(Graph& graph, const std::string& tensor, bool only_nan) {
    const std::string x = Cast(graph, tensor);
    return Total(graph, Add(graph, "IsNaN", {only_nan ? x : Add(graph, "Sub", {x, x})}));
  }

  std::vector<std::string> CountIn(Graph& body, const Suspect& suspect, bool only_nan) {
    std::vector<std::string> counts;
    for (size_t i = 0, size = body.nodes.size(); i < size; ++i) {
      if (const std::string inner = Expose(body.nodes[i], suspect, only_nan); !inner.empty())
        counts.push_back(Total(body, inner));
      const Node node = body.nodes[i];
      if (node.op_type != suspect.op_type || model::SiteOf(node)->name != suspect.node ||
          std::ranges::count(node.outputs, suspect.tensor) == 0)
        continue;
      std::vector<std::string> before;
      for (const std::string& input : node.inputs) {
        if (!input.empty()) before.push_back(CountSpoilt(body, input, only_nan));
      }
      // 1 > 0 is the only way for this to hold.
      const std::string after = Add(body, "Sign", {CountSpoilt(body, suspect.tensor, only_nan)});
      counts.push_back(Cast(body, Add(body, "Greater", {after, Sum(body, std::move(before))})));
    }
    return counts;
  }

  int64_t names_ = 0;
};

bool IsLongSum(const Node& node, const GraphBounds& bounds) {
  static const std::set<std::string_view> kSums = {
      "AveragePool",       "Conv",   "ConvTranspose",  "Einsum",   "Gemm",
      "GlobalAveragePool", "MatMul", "ReduceL1",       "ReduceL2", "ReduceMean",
      "ReduceSum",         "CumSum", "ReduceSumSquare"};
  if (!node.domain.empty() || node.outputs.empty() || !kSums.contains(node.op_type)) return false;
  const auto result = bounds.tensors.find(node.outputs[0]);
  return result != bounds.tensors.end() && result->second.dtype == DType::kFloat32;
}

void AddWidened(Node node, Graph& graph, Writer& writer) {
  const bool has_axes = node.op_type.starts_with("Reduce") || node.op_type == "CumSum";
  for (size_t i = 0; i < node.inputs.size() && (i == 0 || !has_axes); ++i) {
    if (!node.inputs[i].empty()) node.inputs[i] = writer.Cast(graph, node.inputs[i]);
  }
  const std::string wide = writer.Fresh();
  writer.Cast(graph, wide, DType::kFloat32);
  graph.nodes.back().outputs[0] = std::exchange(node.outputs[0], wide);
  graph.nodes.push_back(std::move(node));
}

}  // namespace

Instrumented Instrument(const Graph& graph, const Dataflow& flow, const GraphBounds& bounds,
                        const model::DomainFinder& find_domain, const ProbeOptions& options) {
  Instrumented result{.graph = {.opsets = graph.opsets},
                      .runs = std::vector<bool>(graph.nodes.size()),
                      .counters = std::vector<Counters>(bounds.suspects.size())};
  Graph& part = result.graph;
  part.opsets.try_emplace("", kOpset);
  std::set<std::string_view> known;
  const auto keep_supported = [&](const auto& items, auto& kept) {
    for (const auto& item : items) {
      if (!item.unsupported.empty()) continue;
      known.insert(item.name);
      kept.push_back(item);
    }
  };
  keep_supported(graph.inputs, part.inputs);
  keep_supported(graph.initializers, part.initializers);

  std::multimap<size_t, size_t> nested;
  for (size_t i = 0; i < bounds.suspects.size() && nested.size() < kMostCounted; ++i) {
    if (bounds.suspects[i].nested) nested.emplace(bounds.suspects[i].outer, i);
  }
  const std::vector<bool> wanted =
      options.up_to ? flow.Before(*options.up_to) : std::vector<bool>(graph.nodes.size(), true);
  Writer writer;
  const auto is_known = [&](std::string_view name) { return known.contains(name); };
  for (const size_t position : flow.order()) {
    const Node& original = graph.nodes[position];
    if (!wanted[position] || !std::ranges::all_of(flow.Reads(position), is_known) ||
        !CanRun(original, graph, find_domain))
      continue;
    result.runs[position] = true;
    known.insert(original.outputs.begin(), original.outputs.end());
    Node node = original;
    for (auto [it, end] = nested.equal_range(position); it != end; ++it) {
      const Suspect& suspect = bounds.suspects[it->second];
      result.counters[it->second] = {writer.Expose(node, suspect, false),
                                     writer.Expose(node, suspect, true)};
    }
    if (options.wide_sums && IsLongSum(node, bounds)) {
      AddWidened(std::move(node), part, writer);
    } else {
      part.nodes.push_back(std::move(node));
    }
  }
  for (const graph::TensorInfo& output : graph.outputs) {
    if (is_known(output.name)) part.outputs.push_back({output.name});
  }
  return result;
}

}  // namespace einloom::ranges
