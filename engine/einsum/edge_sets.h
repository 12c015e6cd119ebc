// Two ways to hold the edges of a tree's nodes while it is annealed. Measure sizes the steps of
// top = (a c) b, and Commit gives a node the edges of that (a c).
#ifndef ENGINE_EINSUM_EDGE_SETS_H_
#define ENGINE_EINSUM_EDGE_SETS_H_

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "engine/einsum/network.h"

namespace einloom {

struct Rotation {
  int a, b, c, top;
};

struct RotatedSizes {
  double size = 1;        // Of (a c).
  double lower_work = 1;  // Its multiply-adds.
  double upper_work = 1;
};

// A bit for each edge. Edges of one extent have words of their own, so a size is found by counting
// bits and looking up a power.
class EdgeBits {
 public:
  static int64_t WordsFor(const Network& network) {
    int64_t words = 0;
    for (const auto& [extent, edges] : ByExtent(network)) words += (std::ssize(edges) + 63) / 64;
    return words;
  }

  EdgeBits(const Network& network, const SearchTree& tree) {
    std::vector<size_t> places(network.extents.size());
    for (const auto& [extent, edges] : ByExtent(network)) {
      Group& group = groups_.emplace_back(Group{.powers = {1}});
      for (size_t i = 0; i < edges.size(); ++i) {
        places[edges[i]] = (64 * words_) + i;
        group.powers.push_back(Saturate(group.powers.back() * extent));
      }
      group.end = words_ += (edges.size() + 63) / 64;
    }
    bits_.resize(words_ * tree.nodes.size());
    kept_.resize(words_);
    for (size_t node = 0; node < tree.nodes.size(); ++node) {
      for (const int edge : tree.nodes[node].edges)
        bits_[(node * words_) + (places[edge] / 64)] |= uint64_t{1} << (places[edge] % 64);
    }
  }

  RotatedSizes Measure(const Rotation& move) {
    const uint64_t* a = Row(move.a);
    const uint64_t* b = Row(move.b);
    const uint64_t* c = Row(move.c);
    const uint64_t* top = Row(move.top);
    uint64_t* kept = kept_.data();
    RotatedSizes sizes;
    size_t word = 0;
    for (const Group& group : groups_) {
      int in_lower = 0;
      int in_result = 0;
      int in_upper = 0;
      for (const size_t end = group.end; word < end; ++word) {
        const uint64_t both = a[word] | c[word];
        const uint64_t result = both & (b[word] | top[word]);
        in_lower += std::popcount(both);
        in_result += std::popcount(result);
        in_upper += std::popcount(result | b[word]);
        kept[word] = result;
      }
      sizes.size *= group.powers[in_result];
      sizes.lower_work *= group.powers[in_lower];
      sizes.upper_work *= group.powers[in_upper];
    }
    return sizes;
  }

  void Commit(int node) { std::ranges::copy(kept_, Row(node)); }

  int64_t work() const { return 30 + static_cast<int64_t>((3 * words_ / 2) + groups_.size()); }

 private:
  struct Group {
    size_t end = 0;  // Of its words.
    std::vector<double> powers;
  };

  static std::map<double, Edges> ByExtent(const Network& network) {
    std::map<double, Edges> groups;
    for (int edge = 0; edge < std::ssize(network.extents); ++edge)
      groups[network.extents[edge]].push_back(edge);
    return groups;
  }

  uint64_t* Row(int node) { return bits_.data() + (node * words_); }

  std::vector<Group> groups_;
  size_t words_ = 0;
  std::vector<uint64_t> bits_;
  std::vector<uint64_t> kept_;
};

// A list for each node, for networks whose edges would take many words.
class EdgeLists {
 public:
  EdgeLists(const Network& network, const SearchTree& tree)
      : extents_(network.extents), marks_(extents_.size()), kept_(extents_.size() + 1) {
    for (const SearchNode& node : tree.nodes) edges_.push_back(node.edges);
  }

  RotatedSizes Measure(const Rotation& move) {
    const uint64_t now = ++clock_;
    RotatedSizes sizes;
    for (const int edge : edges_[move.top]) marks_[edge].in_top = now;
    for (const int edge : edges_[move.b]) {
      marks_[edge].in_b = now;
      sizes.upper_work *= extents_[edge];
    }
    int64_t count = 0;
    // Indexing instead of branching: these tests are as good as random.
    const auto visit = [&](int edge) {
      Marks& marks = marks_[edge];
      const auto is_new = static_cast<int>(std::exchange(marks.in_a, now) != now);
      const auto in_b = static_cast<int>(marks.in_b == now);
      const int keep = is_new & (in_b | static_cast<int>(marks.in_top == now));
      const std::array<double, 2> factors = {1, extents_[edge]};
      kept_[count] = edge;
      count += keep;
      sizes.size *= factors[keep];
      sizes.lower_work *= factors[is_new];
      sizes.upper_work *= factors[keep & ~in_b];
    };
    for (const int edge : edges_[move.a]) visit(edge);
    for (const int edge : edges_[move.c]) visit(edge);
    count_ = count;
    work_ = 90 + (4 * (std::ssize(edges_[move.top]) + std::ssize(edges_[move.b]) + count));
    return sizes;
  }

  void Commit(int node) { edges_[node].assign(kept_.begin(), kept_.begin() + count_); }

  // Of the last move.
  int64_t work() const { return work_; }

 private:
  // The time of the last visit to an edge in each role, so that nothing needs clearing.
  struct Marks {
    uint64_t in_top = 0;
    uint64_t in_b = 0;
    uint64_t in_a = 0;
  };

  const std::vector<double>& extents_;
  std::vector<Edges> edges_;
  std::vector<Marks> marks_;
  Edges kept_;
  int64_t count_ = 0;
  int64_t work_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace einloom

#endif  // ENGINE_EINSUM_EDGE_SETS_H_
