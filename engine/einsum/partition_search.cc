#include "engine/einsum/partition_search.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "engine/einsum/bisect.h"
#include "engine/einsum/greedy_search.h"

namespace einloom {
namespace {

// METIS knows only links between two vertices. An edge with more holders links each to the next
// few, round a ring.
constexpr size_t kReachInRing = 3;

WeightedGraph GraphOf(const Network& network) {
  std::vector<std::vector<std::pair<int32_t, int32_t>>> links(network.operands.size());
  const std::vector<std::vector<int>> holders = HoldersOf(network);
  for (size_t edge = 0; edge < holders.size(); ++edge) {
    const std::vector<int>& ring = holders[edge];
    if (ring.size() < 2) continue;
    const bool is_clique = ring.size() <= (2 * kReachInRing) + 1;
    const auto degree = static_cast<double>(is_clique ? ring.size() - 1 : 2 * kReachInRing);
    const auto weight = static_cast<int32_t>(
        std::clamp(12 * std::log2(network.extents[edge]) / degree, 1.0, 500.0));
    for (size_t i = 0; i < ring.size(); ++i) {
      for (size_t j = i + 1; j < (is_clique ? ring.size() : i + 1 + kReachInRing); ++j) {
        links[ring[i]].emplace_back(ring[j % ring.size()], weight);
        links[ring[j % ring.size()]].emplace_back(ring[i], weight);
      }
    }
  }
  WeightedGraph graph;
  for (auto& row : links) {
    std::ranges::sort(row);
    for (size_t i = 0; i < row.size(); ++i) {
      if (i == 0 || row[i].first != row[i - 1].first) {
        graph.neighbours.push_back(row[i].first);
        graph.weights.push_back(0);
      }
      graph.weights.back() += row[i].second;
    }
    graph.starts.push_back(static_cast<int32_t>(graph.neighbours.size()));
  }
  return graph;
}

Network HalfOf(const Network& network, const std::vector<int32_t>& sides, int32_t side) {
  std::vector<bool> outside(network.extents.size());
  for (const int edge : network.output) outside[edge] = true;
  std::vector<Edges> inputs;
  for (size_t operand = 0; operand < sides.size(); ++operand) {
    if (sides[operand] == side) {
      inputs.push_back(network.operands[operand]);
    } else {
      for (const int edge : network.operands[operand]) outside[edge] = true;
    }
  }
  Edges edges;
  Network half = Subnetwork(network, std::move(inputs), {}, edges);
  for (int edge = 0; edge < std::ssize(edges); ++edge) {
    if (outside[edges[edge]]) half.output.push_back(edge);
  }
  return half;
}

class Partitioner {
 public:
  Partitioner(int operands, Random& random, Effort& effort)
      : operands_(operands),
        random_(random),
        effort_(effort),
        imbalance_(0.05 + (0.75 * Uniform(random))),
        most_greedy_(static_cast<size_t>(LogUniform(random, 12, 40))) {}

  // Returns the product's number. Each level takes off a twelfth at least, which bounds the depth.
  int Contract(const Network& part, const std::vector<int>& tensors) {
    const std::vector<int32_t> sides = Sides(part);
    if (sides.empty())
      return AppendSteps(GreedySearch(part, {}, random_, effort_), tensors, operands_, steps_);
    std::vector<int> products;
    for (const int32_t side : {0, 1}) {
      std::vector<int> members;
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (sides[i] == side) members.push_back(tensors[i]);
      }
      products.push_back(Contract(HalfOf(part, sides, side), members));
    }
    return AppendSteps({{0, 1}}, products, operands_, steps_);
  }

  Steps Finish() { return std::move(steps_); }

 private:
  // None if the part is not to be cut.
  std::vector<int32_t> Sides(const Network& part) {
    if (part.operands.size() <= most_greedy_ || !CanBisect()) return {};
    WeightedGraph graph = GraphOf(part);
    if (graph.neighbours.empty()) return {};
    effort_.Spend(30'000 + (300 * std::ssize(graph.neighbours)));
    std::vector<int32_t> sides = Bisect(graph, imbalance_, random_());
    const int64_t ones = std::ranges::count(sides, 1);
    if (std::min(ones, std::ssize(sides) - ones) * 12 < std::ssize(sides)) return {};
    return sides;
  }

  int operands_;
  Random& random_;
  Effort& effort_;
  double imbalance_;
  size_t most_greedy_;
  Steps steps_;
};

}  // namespace

Steps PartitionSearch(const Network& network, Random& random, Effort& effort) {
  std::vector<int> tensors(network.operands.size());
  std::iota(tensors.begin(), tensors.end(), 0);
  Partitioner partitioner(static_cast<int>(tensors.size()), random, effort);
  partitioner.Contract(network, tensors);
  return partitioner.Finish();
}

}  // namespace einloom
