#include "engine/ranges/search/dataflow.h"

#include <algorithm>
#include <set>

#include "engine/graph/order.h"

namespace einloom::ranges {
namespace {

std::set<std::string_view> ReadsOf(const graph::Node& node) {
  std::set<std::string_view> reads(node.inputs.begin(), node.inputs.end());
  for (const graph::Graph* body : SubgraphsOf(node)) {
    std::set<std::string_view> inner;
    for (const graph::Node& it : body->nodes) inner.merge(ReadsOf(it));
    for (const graph::TensorInfo& it : body->outputs) inner.insert(it.name);
    for (const graph::TensorInfo& it : body->inputs) inner.erase(it.name);
    for (const graph::Initializer& it : body->initializers) inner.erase(it.name);
    for (const graph::Node& it : body->nodes) {
      for (const std::string& output : it.outputs) inner.erase(output);
    }
    reads.merge(inner);
  }
  reads.erase("");
  return reads;
}

}  // namespace

Dataflow::Dataflow(const graph::Graph& graph)
    : order_(TopologicalOrder(graph)), reads_(graph.nodes.size()), feeders_(graph.nodes.size()) {
  for (const size_t node : order_) {
    for (const std::string_view name : ReadsOf(graph.nodes[node])) {
      reads_[node].push_back(name);
      if (const auto writer = writers_.find(name); writer != writers_.end())
        feeders_[node].push_back(writer->second);
    }
    for (const std::string& output : graph.nodes[node].outputs) writers_[output] = node;
  }
}

std::vector<bool> Dataflow::After(const std::vector<size_t>& nodes) const {
  std::vector<bool> after(order_.size());
  for (const size_t node : nodes) after[node] = true;
  for (const size_t node : order_) {
    if (std::ranges::any_of(feeders_[node], [&](size_t it) -> bool { return after[it]; }))
      after[node] = true;
  }
  return after;
}

std::vector<bool> Dataflow::Before(size_t node) const {
  std::vector<bool> before(order_.size());
  before[node] = true;
  for (size_t i = order_.size(); i-- > 0;) {
    if (!before[order_[i]]) continue;
    for (const size_t feeder : feeders_[order_[i]]) before[feeder] = true;
  }
  return before;
}

bool Dataflow::Writes(const std::vector<bool>& nodes, std::string_view tensor) const {
  const auto writer = writers_.find(tensor);
  return writer != writers_.end() && nodes[writer->second];
}

}  // namespace einloom::ranges
