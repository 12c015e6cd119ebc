#include "engine/einsum/anneal.h"

#include <bit>
#include <cmath>

#include "engine/einsum/edge_sets.h"

namespace einloom {
namespace {

constexpr int64_t kMostWords = 80;  // Past this, lists are quicker than bits.

// About u^-temperature, for u uniform in (0, 1]. A float's bits are nearly its logarithm.
float Tolerance(uint64_t random_bits, float temperature) {
  constexpr auto kOne = std::bit_cast<int32_t>(1.0F);
  const float uniform = static_cast<float>(static_cast<int32_t>(random_bits >> 40) + 1) * 0x1p-24F;
  const auto logarithm = static_cast<float>(kOne - std::bit_cast<int32_t>(uniform));
  return std::bit_cast<float>(kOne +
                              static_cast<int32_t>(std::min(logarithm * temperature, 0x1p29F)));
}

template <typename Sets>
class Annealer {
 public:
  Annealer(const Network& network, const Scorer& scorer, const SearchTree& tree)
      : scorer_(scorer), sets_(network, tree), operands_(tree.operands()) {
    for (int index = 0; index <= tree.root(); ++index) {
      const SearchNode& node = tree.nodes[index];
      subtrees_.push_back({{node.left, node.right},
                           node.size,
                           tree.held(index),
                           tree.is_step(index) ? scorer.Score(tree.SizesOf(index)) : 0,
                           node.varies});
    }
  }

  Steps Run(const AnnealOptions& options, Random& shared_random, Effort& effort) {
    Random random(shared_random());
    const double cooling = options.last_temperature / options.first_temperature;
    for (int64_t spent = 0; spent < options.work;) {
      const double done = static_cast<double>(spent) / static_cast<double>(options.work);
      const auto temperature =
          static_cast<float>(options.first_temperature * std::pow(cooling, done));
      for (int top = static_cast<int>(subtrees_.size()) - 1; top >= operands_; --top) {
        const uint64_t bits = random();
        const int64_t work = Try(top, bits, Tolerance(bits, temperature));
        spent += work;
        effort.Spend(work);
      }
    }
    return Finish();
  }

 private:
  struct Subtree {
    std::array<int, 2> children;
    double size;
    double held;
    double score;
    Varies varies;
  };

  // Turns top = (a b) c into (a c) b, unless that multiplies the two steps' score by more than
  // `tolerance`. Two bits of `choice` pick the children. Returns the work spent.
  int64_t Try(int top, uint64_t choice, double tolerance) {
    Subtree& upper = subtrees_[top];
    const uint64_t side =
        (choice & 1) ^ static_cast<uint64_t>(upper.children[choice & 1] < operands_);
    const int middle = upper.children[side];
    if (middle < operands_) return 8;
    Subtree& lower = subtrees_[middle];
    const uint64_t stays = (choice >> 1) & 1;
    const Rotation move{lower.children[stays], lower.children[stays ^ 1], upper.children[side ^ 1],
                        top};
    const Subtree& a = subtrees_[move.a];
    const Subtree& b = subtrees_[move.b];
    const Subtree& c = subtrees_[move.c];

    const RotatedSizes sizes = sets_.Measure(move);
    const double size = Saturate(sizes.size);
    const Varies varies = a.varies | c.varies;
    const double lower_score = scorer_.Score(
        {Saturate(sizes.lower_work), a.size, c.size, size, a.held + c.held + size, varies});
    const double upper_score = scorer_.Score({Saturate(sizes.upper_work), size, b.size, upper.size,
                                              size + b.held + upper.held, upper.varies});
    if (lower_score + upper_score <= (lower.score + upper.score) * tolerance) {
      sets_.Commit(middle);
      lower = {{move.a, move.c}, size, size, lower_score, varies};
      upper.children = {middle, move.b};
      upper.score = upper_score;
    }
    return sets_.work();
  }

  Steps Finish() const {
    std::vector<int> order = {static_cast<int>(subtrees_.size()) - 1};
    for (size_t i = 0; i < order.size(); ++i) {
      for (const int child : subtrees_[order[i]].children) {
        if (child >= operands_) order.push_back(child);
      }
    }
    std::vector<int> numbers(subtrees_.size());
    const auto number = [&](int node) { return node < operands_ ? node : numbers[node]; };
    Steps steps;
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      numbers[*node] = operands_ + static_cast<int>(steps.size());
      steps.push_back({number(subtrees_[*node].children[0]), number(subtrees_[*node].children[1])});
    }
    return steps;
  }

  const Scorer scorer_;
  Sets sets_;
  std::vector<Subtree> subtrees_;
  int operands_;
};

}  // namespace

Steps Anneal(const Network& network, const Scorer& scorer, const Steps& start,
             const AnnealOptions& options, Random& random, Effort& effort) {
  if (start.size() < 2) return start;
  const SearchTree tree = MakeSearchTree(network, start);
  for (const SearchNode& node : tree.nodes) effort.Spend(100 + (10 * std::ssize(node.edges)));
  if (EdgeBits::WordsFor(network) <= kMostWords)
    return Annealer<EdgeBits>(network, scorer, tree).Run(options, random, effort);
  return Annealer<EdgeLists>(network, scorer, tree).Run(options, random, effort);
}

}  // namespace einloom
