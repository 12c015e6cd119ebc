#include "engine/einsum/reconfigure.h"

#include <cmath>
#include <utility>

#include "engine/einsum/exact_search.h"

namespace einloom {
namespace {

constexpr int kPieceOperands = 8;

// Some connected steps of a tree, the top one first, and the nodes that they read.
struct Piece {
  std::vector<int> steps;
  std::vector<int> inputs;
};

Piece GrowPiece(const SearchTree& tree, int top, Random& random) {
  Piece piece{{top}, {tree.nodes[top].left, tree.nodes[top].right}};
  while (std::ssize(piece.inputs) < kPieceOperands) {
    // Costly steps are the likeliest to be taken in, but not so surely that every pass is alike.
    int* chosen = nullptr;
    double most = -1;
    for (int& input : piece.inputs) {
      const double weight = tree.nodes[input].multiply_adds * std::pow(Uniform(random), 4);
      if (!tree.is_step(input) || weight <= most) continue;
      most = weight;
      chosen = &input;
    }
    if (chosen == nullptr) break;
    const int step = std::exchange(*chosen, tree.nodes[*chosen].left);
    piece.steps.push_back(step);
    piece.inputs.push_back(tree.nodes[step].right);
  }
  return piece;
}

void OptimizePiece(const Network& network, const Scorer& scorer, const Piece& piece,
                   SearchTree& tree, Effort& effort) {
  std::vector<Edges> inputs;
  inputs.reserve(piece.inputs.size());
  for (const int input : piece.inputs) inputs.push_back(tree.nodes[input].edges);
  Edges edges;
  Network small =
      Subnetwork(network, std::move(inputs), tree.nodes[piece.steps.front()].edges, edges);
  for (const int input : piece.inputs) small.varies.push_back(tree.nodes[input].varies);
  effort.Spend(8000 + (200 * std::ssize(edges)));
  SearchTree best = MakeSearchTree(small, ExactSearch(small, scorer, effort));

  std::vector<int> places = piece.inputs;  // In `tree`, of each node of `best`.
  places.insert(places.end(), piece.steps.rbegin(), piece.steps.rend());
  for (int node = best.operands(); node <= best.root(); ++node) {
    SearchNode& step = best.nodes[node];
    step.left = places[step.left];
    step.right = places[step.right];
    for (int& edge : step.edges) edge = edges[edge];
  }
  const auto exchange_steps = [&] {
    for (int node = best.operands(); node <= best.root(); ++node) {
      std::swap(best.nodes[node], tree.nodes[places[node]]);
    }
  };
  const auto score = [&] {
    double sum = 0;
    for (const int step : piece.steps) sum += scorer.Score(tree.SizesOf(step));
    return sum;
  };
  // The exact search can't know which of its inputs are intermediates, so it may be wrong on
  // memory.
  const double before = score();
  exchange_steps();
  if (score() > before) exchange_steps();
}

}  // namespace

Steps Reconfigure(const Network& network, const Scorer& scorer, const Steps& start, int64_t work,
                  Random& random, Effort& effort) {
  SearchTree tree = MakeSearchTree(network, start);
  const int64_t end = effort.spent() + work;
  std::vector<std::pair<double, int>> steps;
  while (effort.spent() < end) {
    steps.clear();
    for (int step = tree.operands(); step <= tree.root(); ++step) {
      steps.emplace_back(-scorer.Score(tree.SizesOf(step)), step);
    }
    std::ranges::sort(steps);
    effort.Spend(100 * std::ssize(steps));
    for (const auto& [negated_score, step] : steps) {
      // Beside the costliest step, these have nothing to give.
      if (effort.spent() >= end || negated_score > steps.front().first * 1e-3) break;
      OptimizePiece(network, scorer, GrowPiece(tree, step, random), tree, effort);
    }
  }
  return Evaluate(tree, scorer).steps;
}

}  // namespace einloom
