// An expression as the searches see it, and the tree that they work on. Labels that always occur
// together are one edge, labels of extent 1 are gone, and every size is a count of elements.
#ifndef ENGINE_EINSUM_NETWORK_H_
#define ENGINE_EINSUM_NETWORK_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "engine/einsum/cost.h"
#include "engine/einsum/effort.h"
#include "engine/einsum/expression.h"
#include "engine/einsum/path.h"

namespace einloom {

using Edges = std::vector<int>;  // Distinct, in no order.

// What a tensor changes with, and so how often it has to be computed. A step has the bits of both
// its children.
using Varies = uint8_t;
inline constexpr Varies kByCall = 1;
inline constexpr Varies kBySlice = 2;

struct Network {
  std::vector<Edges> operands;
  Edges output;
  std::vector<double> extents;  // By edge. All are above 0, so sizes can be divided.
  std::vector<Varies> varies;   // By operand.
  // Only the slicer counts these. By operand, or empty: whether its step makes a copy of it first.
  std::vector<bool> staged;
  bool stages_result = false;
};

// `sum_first` leaves out labels that one operand alone has, as summing them costs the same time
// on every path. `edge_labels` receives the labels of each edge.
Network MakeNetwork(const Expression& expr, bool sum_first,
                    std::vector<Labels>* edge_labels = nullptr);

// The network that takes `inputs` to `output`. `edges` receives, for each of its edges, which of
// `whole` it is. `varies` is left to the caller.
Network Subnetwork(const Network& whole, std::vector<Edges> inputs, Edges output, Edges& edges);

// By edge, the operands that have it.
std::vector<std::vector<int>> HoldersOf(const Network& network);

struct StepSizes {
  double multiply_adds = 0;
  double left = 0;
  double right = 0;
  double result = 0;
  double live = 0;  // Those of the three that are intermediates, together.
  Varies varies = kByCall;
};

// What a search minimises, as a sum over the steps.
struct Scorer {
  Objective objective;
  TimeModel time;
  // The most elements that intermediates may hold at once.
  double room = std::numeric_limits<double>::infinity();
  // By Varies, how many times a step counts.
  std::array<double, 4> repeats = {1e-3, 1, 1, 1};

  double Seconds(const StepSizes& step) const {
    return repeats[step.varies] *
           time.StepSeconds(step.multiply_adds, step.left, step.right, step.result);
  }

  double Score(const StepSizes& step) const {
    // Squaring lets the largest step rule the sum, as it does the peak.
    if (objective == Objective::kSize) return Saturate(1 + (step.live * step.live));
    const double score =
        objective == Objective::kTime ? Seconds(step) : repeats[step.varies] * step.multiply_adds;
    if (step.live <= room) return score;
    // Steep enough to outweigh any saving, with a slope that leads back to trees that fit.
    const double excess = step.live / std::max(room, 1.0);
    return Saturate(score * 1e6 * excess * excess);
  }
};

struct SearchNode {
  int left = -1;
  int right = -1;
  Edges edges;
  double size = 1;
  double multiply_adds = 0;
  Varies varies = kByCall;
  bool is_staged = false;
};

// The operands, then the steps in any order, but with the root last.
struct SearchTree {
  std::vector<SearchNode> nodes;

  int operands() const { return static_cast<int>(nodes.size() + 1) / 2; }
  int root() const { return static_cast<int>(nodes.size()) - 1; }
  bool is_step(int node) const { return node >= operands(); }
  // What the node adds to the peak. The operands and the result are there all along.
  double held(int node) const {
    return (is_step(node) && node != root()) || nodes[node].is_staged ? nodes[node].size : 0;
  }

  StepSizes SizesOf(int node) const {
    const SearchNode& step = nodes[node];
    return {step.multiply_adds,
            nodes[step.left].size,
            nodes[step.right].size,
            step.size,
            held(step.left) + held(step.right) + held(node),
            step.varies};
  }
};

double SizeOf(const Network& network, const Edges& edges);

SearchTree MakeSearchTree(const Network& network, const Steps& steps);

// The most elements held while two subtrees run, the first first, and are then multiplied.
constexpr double PeakInOrder(double first_peak, double first_held, double second_peak,
                             double live) {
  return std::max({first_peak, first_held + second_peak, live});
}

// A tree's steps, depth first in the order that keeps the peak lowest, and their totals.
struct Candidate {
  Steps steps;
  double score = 0;
  double seconds = 0;
  double peak = 0;  // Of the intermediates, with those that are kept for all slices.
};

Candidate Evaluate(const SearchTree& tree, const Scorer& scorer);

// The same, counted as work.
Candidate Assess(const Network& network, const Steps& steps, const Scorer& scorer, Effort& effort);

// Whether `first` serves the scorer better: fitting its room matters before anything else.
bool IsBetter(const Candidate& first, const Candidate& second, const Scorer& scorer);

}  // namespace einloom

#endif  // ENGINE_EINSUM_NETWORK_H_
