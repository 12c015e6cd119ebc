#include "engine/einsum/sweep_search.h"

#include <cmath>
#include <functional>
#include <queue>
#include <utility>

namespace einloom {
namespace {

class Sweep {
 public:
  explicit Sweep(const Network& network)
      : network_(network),
        operands_(static_cast<int>(network.operands.size())),
        holders_(HoldersOf(network)),
        in_output_(holders_.size()),
        taken_(operands_),
        keys_(operands_) {
    for (const int edge : network.output) in_output_[edge] = true;
    for (const std::vector<int>& holders : holders_) outside_.push_back(holders.size());
  }

  Steps Run(Random& random) {
    // The difference of the distances from two far points rises evenly from one side to the other.
    std::vector<int> distances(operands_);
    std::vector<int> from_goal(operands_);
    const int first = Farthest(static_cast<int>(random() % operands_), distances);
    const int goal = Farthest(static_cast<int>(random() % operands_), distances);
    Farthest(first, distances);
    if (goal != first) Farthest(goal, from_goal);
    // The next operand is the one that enlarges the front least. A pull towards the start keeps
    // the front straight.
    const double pull = LogUniform(random, 0.01, 2);
    const double noise = LogUniform(random, 0.001, 0.3);
    for (int operand = 0; operand < operands_; ++operand) {
      keys_[operand] =
          (pull * (distances[operand] - from_goal[operand])) + (noise * Uniform(random));
      for (const int edge : network_.operands[operand]) {
        if (holders_[edge].size() > 1 || in_output_[edge]) keys_[operand] += Bits(edge);
      }
    }
    Take(first);
    Steps steps;
    for (int front = first, unreached = 0; std::ssize(steps) + 1 < operands_;) {
      while (!neighbours_.empty() && taken_[neighbours_.top().second]) neighbours_.pop();
      while (taken_[unreached]) ++unreached;
      const int next = neighbours_.empty() ? unreached : neighbours_.top().second;
      Take(next);
      steps.push_back({front, next});
      front = operands_ + static_cast<int>(steps.size()) - 1;
    }
    return steps;
  }

 private:
  double Bits(int edge) const { return std::abs(std::log2(network_.extents[edge])); }

  int Farthest(int start, std::vector<int>& distances) const {
    std::ranges::fill(distances, -1);
    std::vector<bool> crossed(holders_.size());
    std::vector<int> reached = {start};
    distances[start] = 0;
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const int edge : network_.operands[reached[i]]) {
        if (crossed[edge]) continue;
        crossed[edge] = true;
        for (const int other : holders_[edge]) {
          if (distances[other] >= 0) continue;
          distances[other] = distances[reached[i]] + 1;
          reached.push_back(other);
        }
      }
    }
    return reached.back();
  }

  void Take(int operand) {
    taken_[operand] = true;
    for (const int edge : network_.operands[operand]) {
      const bool opens = outside_[edge] == holders_[edge].size();
      const bool can_close = --outside_[edge] == 1 && !in_output_[edge];
      if (!opens && !can_close) continue;
      for (const int other : holders_[edge]) {
        if (taken_[other]) continue;
        keys_[other] -= Bits(edge) * (opens && can_close ? 2 : 1);
        neighbours_.emplace(keys_[other], other);
      }
    }
  }

  using Keyed = std::pair<double, int>;

  const Network& network_;
  int operands_;
  std::vector<std::vector<int>> holders_;
  std::vector<size_t> outside_;  // By edge, its holders that the front has yet to take.
  std::vector<bool> in_output_;
  std::vector<bool> taken_;
  std::vector<double> keys_;  // They only fall, so an operand's newest entry comes out first.
  std::priority_queue<Keyed, std::vector<Keyed>, std::greater<>> neighbours_;
};

}  // namespace

Steps SweepSearch(const Network& network, Random& random, Effort& effort) {
  for (const Edges& edges : network.operands) effort.Spend(100 + (100 * std::ssize(edges)));
  return Sweep(network).Run(random);
}

}  // namespace einloom
