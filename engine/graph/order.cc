#include "engine/graph/order.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/check_limits.h"

namespace einloom::graph {
namespace {

constexpr size_t kMostNodesShown = 8;

using Names = std::set<std::string_view>;

// The names that one graph defines, and the ones that it takes from the graphs around it.
class Scope {
 public:
  Scope(const Graph& graph, const Scope* outer)
      : graph_(graph), outer_(outer), depth_(outer != nullptr ? outer->depth_ + 1 : 0) {
    CheckNesting(depth_);
    for (const Initializer& initializer : graph.initializers)
      Define(initializer.name, {Origin::kInitializer});
    for (const TensorInfo& input : graph.inputs) {
      const auto found = sources_.find(input.name);
      if (found != sources_.end() && found->second.origin == Origin::kInitializer)
        sources_.erase(found);
      Define(input.name, {Origin::kInput});
    }
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      for (const std::string& output : graph.nodes[node].outputs) {
        if (!output.empty()) Define(output, {Origin::kNode, node});
      }
    }
  }

  void Order(Orders& orders) {
    std::vector<std::vector<size_t>> needs;
    needs.reserve(graph_.nodes.size());
    for (const Node& node : graph_.nodes) needs.push_back(NeedsOf(node, orders));
    for (const TensorInfo& output : graph_.outputs) {
      if (!Sees(output.name))
        RefuseWiring(fmt::format("nothing defines the output '{}'", output.name));
      WriterOf(output.name);
    }
    orders[&graph_] = Sort(needs);
  }

 private:
  enum class Origin : uint8_t { kInput, kInitializer, kNode };

  struct Source {
    Origin origin = Origin::kInput;
    size_t node = 0;
  };

  struct Visit {
    size_t node = 0;
    size_t needs_done = 0;
  };

  [[noreturn]] void RefuseWiring(const std::string& problem) const {
    const std::string_view kind = outer_ != nullptr ? "subgraph" : "graph";
    Refuse(graph_.name.empty() ? fmt::format("{}: {}", kind, problem)
                               : fmt::format("{} '{}': {}", kind, graph_.name, problem));
  }

  std::string DescribeSource(const Source& source) const {
    if (source.origin == Origin::kNode) return Describe(graph_.nodes[source.node]);
    return source.origin == Origin::kInput ? "an input" : "an initializer";
  }

  void Define(std::string_view name, const Source& source) {
    Poll();
    if (name.empty()) RefuseWiring(DescribeSource(source) + " has no name");
    const auto [first, is_new] = sources_.try_emplace(name, source);
    if (is_new) return;
    RefuseWiring(fmt::format("'{}' is defined twice, by {} and by {}", name,
                             DescribeSource(first->second), DescribeSource(source)));
  }

  bool Sees(std::string_view name) const {
    return sources_.contains(name) || (outer_ != nullptr && outer_->Sees(name));
  }

  // The node of this graph that writes a visible name, if there is one.
  std::optional<size_t> WriterOf(std::string_view name) {
    const auto found = sources_.find(name);
    if (found == sources_.end()) {
      captured_.insert(name);
    } else if (found->second.origin == Origin::kNode) {
      return found->second.node;
    }
    return std::nullopt;
  }

  std::vector<size_t> NeedsOf(const Node& node, Orders& orders) {
    Poll();
    Names reads(node.inputs.begin(), node.inputs.end());
    reads.erase("");
    for (const Graph* subgraph : SubgraphsOf(node)) {
      Scope inner(*subgraph, this);
      inner.Order(orders);
      reads.merge(inner.captured_);
    }
    std::vector<size_t> needs;
    for (const std::string_view name : reads) {
      if (!Sees(name))
        RefuseWiring(fmt::format("{} reads '{}', which nothing defines", Describe(node), name));
      if (const std::optional<size_t> writer = WriterOf(name)) needs.push_back(*writer);
    }
    return needs;
  }

  // Depth first, on a stack of its own, since a chain may be as long as the graph.
  std::vector<size_t> Sort(const std::vector<std::vector<size_t>>& needs) const {
    enum class Mark : uint8_t { kNew, kOnPath, kPlaced };
    std::vector<Mark> marks(needs.size(), Mark::kNew);
    std::vector<size_t> order;
    std::vector<Visit> path;
    const auto enter = [&](size_t node) {
      if (marks[node] == Mark::kOnPath) RefuseCycle(path, node);
      if (marks[node] == Mark::kPlaced) return;
      marks[node] = Mark::kOnPath;
      path.push_back({node});
    };
    for (size_t root = 0; root < needs.size(); ++root) {
      enter(root);
      while (!path.empty()) {
        Visit& visit = path.back();
        if (visit.needs_done < needs[visit.node].size()) {
          enter(needs[visit.node][visit.needs_done++]);
        } else {
          marks[visit.node] = Mark::kPlaced;
          order.push_back(visit.node);
          path.pop_back();
        }
      }
    }
    return order;
  }

  [[noreturn]] void RefuseCycle(const std::vector<Visit>& path, size_t start) const {
    std::vector<std::string> links;
    auto visit = std::ranges::find(path, start, &Visit::node);
    for (; visit != path.end() && links.size() < kMostNodesShown; ++visit)
      links.push_back(Describe(graph_.nodes[visit->node]));
    if (visit != path.end()) links.push_back(fmt::format("{} more in turn", path.end() - visit));
    RefuseWiring(
        fmt::format("there is a cycle: {} needs {}", fmt::join(links, " needs "), links[0]));
  }

  const Graph& graph_;
  const Scope* outer_;
  int depth_;
  std::unordered_map<std::string_view, Source> sources_;
  Names captured_;
};

}  // namespace

std::vector<size_t> TopologicalOrder(const Graph& graph) {
  return TopologicalOrders(graph)[&graph];
}

Orders TopologicalOrders(const Graph& graph) {
  Orders orders;
  Scope(graph, nullptr).Order(orders);
  return orders;
}

}  // namespace einloom::graph
