#include "engine/einsum/sliced_network.h"

#include <cmath>
#include <limits>
#include <utility>

namespace einloom {
namespace {

constexpr int64_t kMostDivisorsTried = 4096;

// The largest block up to `most` that divides `extent`, as far as a quick look finds.
int64_t EvenBlock(int64_t extent, int64_t most) {
  const int64_t fewest = BlockCount(extent, most);
  for (int64_t tried = 0; tried < std::min(most, kMostDivisorsTried); ++tried) {
    const bool by_count = fewest < most;
    const int64_t divisor = by_count ? fewest + tried : most - tried;
    if (extent % divisor == 0) return by_count ? extent / divisor : divisor;
  }
  return 1;
}

// For each edge, the shares of the score and of the squared sizes that are in steps which have it.
struct EdgeShares {
  std::vector<double> score;
  std::vector<double> size;
};

EdgeShares SharesOf(const SlicedNetwork::OneView& view, const SearchTree& tree) {
  const size_t edges = view.network.extents.size();
  double total_score = 0;
  for (int node = tree.operands(); node <= tree.root(); ++node)
    total_score += view.scorer.Score(tree.SizesOf(node));
  double largest = 1;
  for (int node = 0; node <= tree.root(); ++node) largest = std::max(largest, tree.held(node));
  const auto square = [&](int node) { return std::pow(tree.held(node) / largest, 2); };
  double total_square = std::numeric_limits<double>::min();
  for (int node = 0; node <= tree.root(); ++node) total_square += square(node);
  EdgeShares shares{std::vector<double>(edges), std::vector<double>(edges)};
  std::vector<int> seen_at(edges, -1);
  for (int node = tree.operands(); node <= tree.root(); ++node) {
    const double score = view.scorer.Score(tree.SizesOf(node)) / total_score;
    for (const int child : {tree.nodes[node].left, tree.nodes[node].right}) {
      for (const int edge : tree.nodes[child].edges) {
        if (std::exchange(seen_at[edge], node) != node) shares.score[edge] += score;
      }
    }
  }
  for (int node = 0; node <= tree.root(); ++node) {
    const double size = square(node) / total_square;
    for (const int edge : tree.nodes[node].edges) shares.size[edge] += size;
  }
  return shares;
}

}  // namespace

SlicedNetwork::SlicedNetwork(const Expression& expr, const Slicing& given,
                             const std::vector<Varies>& varies, const Staging& staging,
                             const Scorer& scorer)
    : extents_(expr.extents),
      given_(given),
      scorer_{scorer.objective, scorer.time},
      network_(MakeNetwork(
          OneSlice(expr, given),
          scorer.objective != Objective::kFlops && std::ranges::count(staging.copies, true) == 0,
          &labels_)),
      holders_(HoldersOf(network_)),
      edges_(extents_.size(), -1) {
  const std::vector<bool> sums = OperandsWithOwnLabels(expr);
  network_.staged = staging.copies;
  network_.staged.resize(varies.size());
  network_.stages_result = staging.result;
  for (size_t operand = 0; operand < varies.size() && staging.sums; ++operand)
    network_.staged[operand] = network_.staged[operand] || sums[operand];
  const std::vector<bool> is_sliced = SlicedOperands(expr, given);
  for (size_t operand = 0; operand < varies.size(); ++operand)
    network_.varies[operand] = varies[operand] | (is_sliced[operand] ? kBySlice : 0);
  for (int edge = 0; edge < std::ssize(labels_); ++edge) {
    for (const Label label : labels_[edge]) edges_[label] = edge;
  }
}

SlicedNetwork::OneView SlicedNetwork::Under(const Slicing& sliced) const {
  OneView view{network_, scorer_};
  double slices = 1;
  for (const Slicing* list : {&given_, &sliced}) {
    for (const auto [label, block] : *list)
      slices *= static_cast<double>(BlockCount(extents_[label], block));
  }
  view.scorer.repeats[kByCall | kBySlice] = slices;
  // Whether the product of some constants can be kept, unsliced, depends on the room that is left.
  view.scorer.repeats[kBySlice] = slices / 4;
  Network& network = view.network;
  for (const SlicedLabel& cut : sliced) {
    const int edge = edges_[cut.label];
    double extent = 1;
    for (const Label label : labels_[edge]) extent *= static_cast<double>(BlockOf(sliced, label));
    network.extents[edge] = Saturate(extent);
    if (extent == 1) std::erase(network.output, edge);
    for (const int operand : holders_[edge]) {
      network.varies[operand] |= kBySlice;
      if (extent == 1) std::erase(network.operands[operand], edge);
    }
  }
  return view;
}

std::vector<SlicedNetwork::Option> SlicedNetwork::Options(const Slicing& sliced,
                                                          const OneView& view,
                                                          const SearchTree& tree, size_t most,
                                                          Random* random) const {
  const EdgeShares shares = SharesOf(view, tree);
  const auto measure = [&](int edge, double factor) {
    return Option{
        .gain = -std::log1p(-std::min(shares.size[edge], 1.0) * (1 - (1 / (factor * factor)))),
        .overhead = std::log(factor - ((factor - 1) * std::min(shares.score[edge], 1.0)))};
  };
  std::vector<std::pair<double, int>> order;
  for (int edge = 0; edge < std::ssize(labels_); ++edge) {
    if (!(shares.size[edge] > 0)) continue;
    const Option option = measure(edge, 2);
    const double noise = random != nullptr ? LogUniform(*random, 1, 1.3) : 1;
    const double merit = Merit(option.gain, option.overhead) * noise;
    order.emplace_back(std::isfinite(merit) ? -merit : 0, edge);
  }
  std::ranges::sort(order);
  std::vector<Option> options;
  for (const auto& [negated_merit, edge] : order) {
    if (options.size() == most) break;
    for (const Label label : labels_[edge]) {
      Slicing halved = sliced;
      if (!Halve(halved, label)) continue;
      Option& option = options.emplace_back(
          measure(edge, std::min(static_cast<double>(BlockOf(sliced, label)) /
                                     static_cast<double>(BlockOf(halved, label)),
                                 1e6)));
      option.sliced = std::move(halved);
      break;
    }
  }
  return options;
}

bool SlicedNetwork::Allows(const Slicing& sliced) const {
  int64_t room = kMostSlices;
  int uneven = 0;
  for (const Slicing* list : {&given_, &sliced}) {
    for (const auto [label, block] : *list) {
      room /= BlockCount(extents_[label], block);
      uneven += extents_[label] % block != 0 ? 1 : 0;
    }
  }
  return room > 0 && uneven <= kMostUnevenLabels;
}

int64_t SlicedNetwork::BlockOf(const Slicing& sliced, Label label) const {
  for (const Slicing* list : {&given_, &sliced}) {
    const auto cut = std::ranges::find(*list, label, &SlicedLabel::label);
    if (cut != list->end()) return cut->block;
  }
  return extents_[label];
}

bool SlicedNetwork::Halve(Slicing& sliced, Label label) const {
  const int64_t block = BlockOf(sliced, label);
  if (block == 1 || std::ranges::count(given_, label, &SlicedLabel::label) > 0) return false;
  auto cut = std::ranges::find(sliced, label, &SlicedLabel::label);
  if (cut == sliced.end()) cut = sliced.insert(cut, {label});
  const int64_t even = EvenBlock(extents_[label], block / 2);
  if (even < BlockCount(block, 3)) {
    cut->block = BlockCount(block, 2);
    if (Allows(sliced)) return true;
  }
  cut->block = even;
  return Allows(sliced);
}

}  // namespace einloom
