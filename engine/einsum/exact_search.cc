#include "engine/einsum/exact_search.h"

#include <bit>
#include <cmath>
#include <limits>

namespace einloom {
namespace {

using Set = uint32_t;  // Of operands.

constexpr int64_t kWorkPerSplit = 8;

struct Subset {
  double size = 1;
  double held = 0;
  double touched = 1;   // The product of the edges that any member has.
  double unsummed = 1;  // 1 over the product of the edges that are summed within the subset.
  double cost = 0;
  Set part = 0;  // One side of the best split.
  Varies varies = 0;
};

// Replaces each value by the product of those of all its subsets.
void MultiplyOverSubsets(std::vector<double>& values) {
  for (Set bit = 1; bit < values.size(); bit *= 2) {
    for (Set set = bit; set < values.size(); set = (set + 1) | bit)
      values[set] *= values[set ^ bit];
  }
}

// With these, a step's multiply-adds take two multiplications, however many edges there are.
std::vector<Subset> MeasureSubsets(const Network& network) {
  const Set all = (Set{1} << network.operands.size()) - 1;
  std::vector<Set> holders(network.extents.size());
  for (size_t operand = 0; operand < network.operands.size(); ++operand) {
    for (const int edge : network.operands[operand]) holders[edge] |= Set{1} << operand;
  }
  std::vector<bool> in_output(holders.size());
  for (const int edge : network.output) in_output[edge] = true;
  std::vector<double> within(all + 1, 1);
  std::vector<double> summed(all + 1, 1);
  for (size_t edge = 0; edge < holders.size(); ++edge) {
    within[holders[edge]] *= network.extents[edge];
    if (!in_output[edge]) summed[holders[edge]] *= network.extents[edge];
  }
  MultiplyOverSubsets(within);
  MultiplyOverSubsets(summed);
  std::vector<Subset> subsets(all + 1);
  for (Set set = 1; set <= all; ++set) {
    Subset& subset = subsets[set];
    const bool is_operand = std::has_single_bit(set);
    subset.touched = within[all] / within[all ^ set];
    subset.unsummed = is_operand ? 1 : 1 / summed[set];
    subset.size = Saturate(subset.touched * subset.unsummed);
    subset.varies = subsets[set & (set - 1)].varies | network.varies[std::countr_zero(set)];
    subset.held = is_operand || set == all ? 0 : subset.size;
  }
  return subsets;
}

void ChooseSplit(std::vector<Subset>& subsets, Set set, const Scorer& scorer) {
  Subset& whole = subsets[set];
  // The lowest member stays out of `part`, so that each split is met once.
  const Set rest = set & (set - 1);
  double best = std::numeric_limits<double>::infinity();
  for (Set part = rest; part != 0; part = (part - 1) & rest) {
    const Subset& a = subsets[part];
    const Subset& b = subsets[set ^ part];
    const double live = a.held + b.held + whole.held;
    double cost = a.cost + b.cost;
    if (scorer.objective == Objective::kSize) {
      cost = std::min(PeakInOrder(a.cost, a.held, b.cost, live),
                      PeakInOrder(b.cost, b.held, a.cost, live));
    } else if (cost < best) {
      cost += scorer.Score({Saturate(whole.touched * a.unsummed * b.unsummed), a.size, b.size,
                            whole.size, live, whole.varies});
    }
    if (cost < best) {
      best = cost;
      whole.part = part;
    }
  }
  whole.cost = best;
}

// Recurses no deeper than kMostExactOperands.
int AppendSplits(const std::vector<Subset>& subsets, Set set, int operands, Steps& steps) {
  if (std::has_single_bit(set)) return std::countr_zero(set);
  const int left = AppendSplits(subsets, set ^ subsets[set].part, operands, steps);
  const int right = AppendSplits(subsets, subsets[set].part, operands, steps);
  steps.push_back({left, right});
  return operands + static_cast<int>(steps.size()) - 1;
}

}  // namespace

int64_t ExactSearchWork(int operands) {
  return static_cast<int64_t>(std::pow(3, operands)) * kWorkPerSplit / 2;
}

Steps ExactSearch(const Network& network, const Scorer& scorer, Effort& effort) {
  std::vector<Subset> subsets = MeasureSubsets(network);
  const auto all = static_cast<Set>(subsets.size() - 1);
  for (Set set = 1; set <= all; ++set) {
    if (std::has_single_bit(set)) continue;
    ChooseSplit(subsets, set, scorer);
    effort.Spend(kWorkPerSplit << (std::popcount(set) - 1));
  }
  Steps steps;
  AppendSplits(subsets, all, static_cast<int>(network.operands.size()), steps);
  return steps;
}

}  // namespace einloom
