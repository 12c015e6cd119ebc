#include "engine/einsum/network.h"

#include <numeric>
#include <utility>

namespace einloom {
namespace {

// Stands for an extent of 0: a step that has it is all but free.
constexpr double kEmptyExtent = 1e-9;

// Every step comes before its children, and a step's `second` child before its `first`.
template <typename Children>
std::vector<int> StepsFromRoot(const SearchTree& tree, const Children& children) {
  std::vector<int> order;
  order.reserve(tree.operands());
  std::vector<int> pending = {tree.root()};
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (!tree.is_step(node)) continue;
    order.push_back(node);
    const auto [first, second] = children(node);
    pending.insert(pending.end(), {first, second});
  }
  return order;
}

}  // namespace

Network MakeNetwork(const Expression& expr, bool sum_first, std::vector<Labels>* edge_labels) {
  const int operands = static_cast<int>(expr.inputs.size());
  std::vector<std::vector<int>> holders(expr.extents.size());  // The output is the last holder.
  for (int holder = 0; holder <= operands; ++holder) {
    for (const Label label : holder < operands ? expr.inputs[holder] : expr.output) {
      if (label == kBroadcastAxis || expr.extents[label] == 1) continue;
      if (holders[label].empty() || holders[label].back() != holder) {
        holders[label].push_back(holder);
      }
    }
  }
  Labels labels(holders.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::erase_if(labels, [&](Label label) { return holders[label].size() < (sum_first ? 2 : 1); });
  std::ranges::stable_sort(labels, [&](Label a, Label b) { return holders[a] < holders[b]; });

  Network network{.operands = std::vector<Edges>(operands),
                  .varies = std::vector(operands, kByCall)};
  for (size_t i = 0; i < labels.size(); ++i) {
    if (i == 0 || holders[labels[i]] != holders[labels[i - 1]]) {
      const int edge = static_cast<int>(network.extents.size());
      network.extents.push_back(1);
      if (edge_labels != nullptr) edge_labels->emplace_back();
      for (const int holder : holders[labels[i]]) {
        (holder < operands ? network.operands[holder] : network.output).push_back(edge);
      }
    }
    const double extent = network.extents.back() * static_cast<double>(expr.extents[labels[i]]);
    network.extents.back() = extent < 1 ? kEmptyExtent : Saturate(extent);
    if (edge_labels != nullptr) edge_labels->back().push_back(labels[i]);
  }
  return network;
}

Network Subnetwork(const Network& whole, std::vector<Edges> inputs, Edges output, Edges& edges) {
  edges.clear();
  for (const Edges& input : inputs) edges.insert(edges.end(), input.begin(), input.end());
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  const auto renumber = [&](Edges& tensor) {
    for (int& edge : tensor)
      edge = static_cast<int>(std::ranges::lower_bound(edges, edge) - edges.begin());
  };
  Network part{std::move(inputs), std::move(output)};
  std::ranges::for_each(part.operands, renumber);
  renumber(part.output);
  for (const int edge : edges) part.extents.push_back(whole.extents[edge]);
  return part;
}

std::vector<std::vector<int>> HoldersOf(const Network& network) {
  std::vector<std::vector<int>> holders(network.extents.size());
  for (int operand = 0; operand < std::ssize(network.operands); ++operand) {
    for (const int edge : network.operands[operand]) holders[edge].push_back(operand);
  }
  return holders;
}

double SizeOf(const Network& network, const Edges& edges) {
  double size = 1;
  for (const int edge : edges) size *= network.extents[edge];
  return Saturate(size);
}

SearchTree MakeSearchTree(const Network& network, const Steps& steps) {
  SearchTree tree;
  tree.nodes.reserve(network.operands.size() + steps.size());
  std::vector<int> holders(network.extents.size());
  std::vector<int> seen_at(network.extents.size(), -1);
  for (const int edge : network.output) ++holders[edge];
  for (const Edges& edges : network.operands) {
    for (const int edge : edges) ++holders[edge];
    tree.nodes.push_back({.edges = edges,
                          .size = SizeOf(network, edges),
                          .varies = network.varies[tree.nodes.size()]});
  }
  Edges edges;
  size_t total_edges = 0;
  for (const auto [left, right] : steps) {
    const int index = static_cast<int>(tree.nodes.size());
    edges = tree.nodes[left].edges;
    for (const int edge : edges) seen_at[edge] = index;
    for (const int edge : tree.nodes[right].edges) {
      if (seen_at[edge] == index) {
        --holders[edge];
      } else {
        edges.push_back(edge);
      }
    }
    const double multiply_adds = SizeOf(network, edges);
    std::erase_if(edges, [&](int edge) { return holders[edge] == 1; });
    CheckTreeSize(total_edges += edges.size());
    const Varies varies = tree.nodes[left].varies | tree.nodes[right].varies;
    tree.nodes.push_back({left, right, edges, SizeOf(network, edges), multiply_adds, varies});
  }
  for (size_t i = 0; i < network.staged.size(); ++i) tree.nodes[i].is_staged = network.staged[i];
  tree.nodes.back().is_staged = network.stages_result;
  return tree;
}

Candidate Evaluate(const SearchTree& tree, const Scorer& scorer) {
  std::vector<PairStep> children(tree.nodes.size());
  std::vector<double> peaks(tree.nodes.size());
  Candidate candidate;
  std::vector<int> order = StepsFromRoot(
      tree, [&](int node) { return PairStep{tree.nodes[node].left, tree.nodes[node].right}; });
  // A subtree that no slice changes runs before the slices, and its result is kept for them all.
  std::vector<double> held(tree.nodes.size());
  std::vector<double> inputs(tree.nodes.size());  // What a step holds beside its result.
  double kept = 0;
  double peak_before = 0;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const SearchNode& step = tree.nodes[*node];
    const StepSizes sizes = tree.SizesOf(*node);
    candidate.score = Saturate(candidate.score + scorer.Score(sizes));
    candidate.seconds += scorer.Seconds(sizes);
    double copies = 0;
    for (const int child : {step.left, step.right}) {
      const bool is_kept = ((step.varies ^ tree.nodes[child].varies) & kBySlice) != 0;
      if (!tree.is_step(child)) (is_kept ? kept : copies) += tree.held(child);
      if (!tree.is_step(child) || !is_kept) continue;
      const auto [first, second] = children[child];
      kept += std::exchange(held[child], 0);
      peak_before = std::max(peak_before,
                             PeakInOrder(peaks[first], held[first], peaks[second], inputs[child]));
      peaks[child] = 0;
    }
    int first = step.left;
    int second = step.right;
    if (peaks[second] - held[second] > peaks[first] - held[first]) std::swap(first, second);
    children[*node] = {first, second};
    held[*node] = tree.held(*node);
    inputs[*node] = held[first] + held[second] + copies;
    peaks[*node] =
        PeakInOrder(peaks[first], held[first], peaks[second], inputs[*node] + held[*node]);
  }
  candidate.peak = kept + std::max(peak_before, peaks[tree.root()]);

  order = StepsFromRoot(tree, [&](int node) { return children[node]; });
  std::vector<int> numbers(tree.nodes.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    numbers[*node] = tree.operands() + static_cast<int>(candidate.steps.size());
    const auto [low, high] =
        std::minmax(numbers[children[*node].left], numbers[children[*node].right]);
    candidate.steps.push_back({low, high});
  }
  return candidate;
}

Candidate Assess(const Network& network, const Steps& steps, const Scorer& scorer, Effort& effort) {
  const SearchTree tree = MakeSearchTree(network, steps);
  for (const SearchNode& node : tree.nodes) effort.Spend(70 + (6 * std::ssize(node.edges)));
  return Evaluate(tree, scorer);
}

bool IsBetter(const Candidate& first, const Candidate& second, const Scorer& scorer) {
  const auto rank = [&](const Candidate& candidate) {
    if (scorer.objective == Objective::kSize) return std::pair(candidate.peak, candidate.seconds);
    return std::pair(std::max(candidate.peak, scorer.room), candidate.score);
  };
  return rank(first) < rank(second);
}

}  // namespace einloom
