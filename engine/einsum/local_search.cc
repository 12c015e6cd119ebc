#include "engine/einsum/local_search.h"

#include <array>
#include <cmath>
#include <utility>

#include "engine/einsum/exact_search.h"

namespace einloom {
namespace {

// Tuned on the `network` benchmarks.
constexpr double kFinalTemperature = 0.01;
constexpr int kPieceOperands = 8;

class Rotator {
 public:
  Rotator(const Network& network, const Scorer& scorer, SearchTree& tree)
      : network_(network),
        scorer_(scorer),
        tree_(tree),
        marks_(network.extents.size()),
        kept_(network.extents.size() + 1) {}

  // Turns top = (a b) c into (a c) b, unless that multiplies the two steps' score by more than
  // `tolerance`. Two bits of `choice` pick the children. Returns the work spent.
  int64_t Try(int top, uint64_t choice, double tolerance) {
    std::vector<SearchNode>& nodes = tree_.nodes;
    int middle = nodes[top].left;
    int c = nodes[top].right;
    if (!tree_.is_step(middle) || ((choice & 1) != 0 && tree_.is_step(c))) std::swap(middle, c);
    if (!tree_.is_step(middle)) return 20;
    int a = nodes[middle].left;
    int b = nodes[middle].right;
    if ((choice & 2) != 0) std::swap(a, b);

    const Trial trial = Measure(nodes[a], nodes[b], nodes[c], nodes[top]);
    const double before = scorer_.Score(tree_.SizesOf(middle)) + scorer_.Score(tree_.SizesOf(top));
    const double after =
        scorer_.Score({trial.lower_work, nodes[a].size, nodes[c].size, trial.size,
                       tree_.held(a) + tree_.held(c) + trial.size}) +
        scorer_.Score({trial.upper_work, trial.size, nodes[b].size, nodes[top].size,
                       trial.size + tree_.held(b) + tree_.held(top)});
    if (after <= before * tolerance) {
      SearchNode& lower = nodes[middle];
      lower.left = a;
      lower.right = c;
      lower.edges.assign(kept_.begin(), kept_.begin() + trial.edges);
      lower.size = trial.size;
      lower.multiply_adds = trial.lower_work;
      nodes[top].left = middle;
      nodes[top].right = b;
      nodes[top].multiply_adds = trial.upper_work;
    }
    return 100 + (5 * (std::ssize(nodes[top].edges) + trial.edges));
  }

 private:
  struct Trial {
    int64_t edges = 0;  // How many of `kept_` are the edges of (a c).
    double size = 1;
    double lower_work = 1;
    double upper_work = 1;
  };

  // The time of the last visit to an edge in each role, so that nothing needs clearing.
  struct Marks {
    uint64_t in_top = 0;
    uint64_t in_b = 0;
    uint64_t in_a = 0;
  };

  Trial Measure(const SearchNode& a, const SearchNode& b, const SearchNode& c,
                const SearchNode& top) {
    const uint64_t now = ++clock_;
    for (const int edge : top.edges) marks_[edge].in_top = now;
    for (const int edge : b.edges) marks_[edge].in_b = now;
    Trial trial{.upper_work = b.size};
    // Indexing instead of branching: these tests are as good as random.
    const auto visit = [&](int edge) {
      Marks& marks = marks_[edge];
      const auto is_new = static_cast<int>(std::exchange(marks.in_a, now) != now);
      const auto in_b = static_cast<int>(marks.in_b == now);
      const int keep = is_new & (in_b | static_cast<int>(marks.in_top == now));
      const std::array<double, 2> factors = {1, network_.extents[edge]};
      kept_[trial.edges] = edge;
      trial.edges += keep;
      trial.size *= factors[keep];
      trial.lower_work *= factors[is_new];
      trial.upper_work *= factors[keep & ~in_b];
    };
    for (const int edge : a.edges) visit(edge);
    for (const int edge : c.edges) visit(edge);
    return {trial.edges, Saturate(trial.size), Saturate(trial.lower_work),
            Saturate(trial.upper_work)};
  }

  const Network& network_;
  const Scorer& scorer_;
  SearchTree& tree_;
  std::vector<Marks> marks_;
  Edges kept_;
  uint64_t clock_ = 0;
};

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
  Edges edges;  // Of the network, by their number in the piece.
  for (const int input : piece.inputs) {
    edges.insert(edges.end(), tree.nodes[input].edges.begin(), tree.nodes[input].edges.end());
  }
  effort.Spend(8000 + (100 * std::ssize(edges)));
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  const auto renumbered = [&](int node) {
    Edges local = tree.nodes[node].edges;
    for (int& edge : local)
      edge = static_cast<int>(std::ranges::lower_bound(edges, edge) - edges.begin());
    return local;
  };
  Network small{.output = renumbered(piece.steps.front())};
  for (const int input : piece.inputs) small.operands.push_back(renumbered(input));
  for (const int edge : edges) small.extents.push_back(network.extents[edge]);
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

void Anneal(const Network& network, const Scorer& scorer, const AnnealOptions& options,
            SearchTree& tree, Random& random, Effort& effort) {
  Rotator rotator(network, scorer, tree);
  const int64_t start = effort.spent();
  while (effort.spent() - start < options.work) {
    const double done =
        static_cast<double>(effort.spent() - start) / static_cast<double>(options.work);
    const auto temperature = static_cast<float>(
        options.temperature * std::pow(kFinalTemperature / options.temperature, done));
    for (int top = tree.root(); tree.is_step(top); --top) {
      const uint64_t bits = random();
      const float uniform = static_cast<float>((bits >> 40) + 1) * 0x1p-24F;
      effort.Spend(rotator.Try(top, bits, std::pow(uniform, -temperature)));
    }
  }
}

void Reconfigure(const Network& network, const Scorer& scorer, int64_t work, SearchTree& tree,
                 Random& random, Effort& effort) {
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
}

}  // namespace einloom
