#include "engine/einsum/elimination_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <queue>
#include <tuple>
#include <utility>

namespace einloom {
namespace {

// An edge of more operands is left out of the graph and summed last. It would be among the last
// anyway, and walking its neighbours again and again would take quadratic time.
constexpr int kMostHolders = 1000;
// Weights are integers, so that fills stay exact as they are updated, and ties stay ties.
constexpr double kWeightPerBit = 16;

template <typename T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

std::vector<int> CountHolders(const Network& network) {
  std::vector<int> holders(network.extents.size());
  for (const Edges& operand : network.operands) {
    for (const int edge : operand) ++holders[edge];
  }
  return holders;
}

// The graph has a vertex for each edge of the network, and joins those that some tensor has
// together. Each change to it updates the fills, since counting one afresh is cubic in the degree.
class MinFill {
 public:
  MinFill(const Network& network, const EliminationOptions& options, Random& random, Effort& effort)
      : network_(network),
        options_(options),
        effort_(effort),
        end_(effort.spent() + options.most_work),
        vertices_(network.extents.size()),
        marks_(network.extents.size(), -1) {
    for (size_t edge = 0; edge < vertices_.size(); ++edge) {
      Vertex& vertex = vertices_[edge];
      vertex.weight = std::max(std::lround(kWeightPerBit * std::log2(network.extents[edge])), 1L);
      if (options.noise == 0) continue;
      vertex.bias += options.noise * Uniform(random);
      vertex.tie = Uniform(random);
    }
    for (const int edge : network.output) vertices_[edge].is_waiting = false;
  }

  // The edges that are summed, in order.
  std::optional<Edges> Run() {
    const std::vector<int> holders = CountHolders(network_);
    const auto is_hub = [&](int edge) { return holders[edge] > kMostHolders; };
    Edges hubs;
    for (int edge = 0; edge < std::ssize(vertices_); ++edge) {
      if (!is_hub(edge)) {
        Touch(edge);
      } else if (std::exchange(vertices_[edge].is_waiting, false)) {
        hubs.push_back(edge);
      }
    }
    for (Edges operand : network_.operands) {
      std::erase_if(operand, is_hub);
      if (!JoinAll(operand)) return std::nullopt;
    }
    Edges order;
    for (QueueTouched(); !queue_.empty(); QueueTouched()) {
      const Rank rank = queue_.top();
      queue_.pop();
      const int edge = std::get<int>(rank);
      if (!vertices_[edge].is_waiting || rank != RankOf(edge)) continue;
      if (!JoinAll(vertices_[edge].neighbours)) return std::nullopt;
      Remove(edge);
      order.push_back(edge);
    }
    std::ranges::stable_sort(hubs, {}, [&](int edge) { return holders[edge]; });
    order.insert(order.end(), hubs.begin(), hubs.end());
    return order;
  }

 private:
  struct Vertex {
    Edges neighbours;
    int64_t weight = 0;
    int64_t around = 0;  // The weights of the neighbours.
    int64_t fill = 0;
    double bias = 1;
    double tie = 0;
    bool is_waiting = true;  // To be summed.
    bool is_touched = false;
  };

  using Rank = std::tuple<double, double, int>;

  Rank RankOf(int edge) const {
    const Vertex& vertex = vertices_[edge];
    const auto around = static_cast<double>(vertex.around);
    const double fill = static_cast<double>(vertex.fill) * vertex.bias;
    return {options_.per_neighbour ? fill / (1 + around) : fill,
            options_.noise == 0 ? around : vertex.tie, edge};
  }

  void Touch(int edge) {
    Vertex& vertex = vertices_[edge];
    if (vertex.is_waiting && !std::exchange(vertex.is_touched, true)) touched_.push_back(edge);
  }

  // Their earlier ranks stay in the queue, and are skipped when they come up.
  void QueueTouched() {
    for (const int edge : touched_) {
      vertices_[edge].is_touched = false;
      queue_.push(RankOf(edge));
    }
    effort_.Spend(150 * std::ssize(touched_));
    touched_.clear();
  }

  // False if the work has run out.
  bool JoinAll(const Edges& edges) {
    for (size_t i = 0; i + 1 < edges.size(); ++i) {
      const int first = edges[i];
      ++mark_;
      for (const int other : vertices_[first].neighbours) marks_[other] = mark_;
      effort_.Spend(20 + std::ssize(vertices_[first].neighbours) + std::ssize(edges));
      for (size_t j = i + 1; j < edges.size(); ++j) {
        if (marks_[edges[j]] != mark_) Join(first, edges[j]);
      }
      if (effort_.spent() > end_) return false;
    }
    return true;
  }

  // The neighbours of `first` must be marked, and stay so.
  void Join(int first, int second) {
    Vertex& a = vertices_[first];
    Vertex& b = vertices_[second];
    int64_t common = 0;
    for (const int other : b.neighbours) {
      if (marks_[other] != mark_) continue;
      common += vertices_[other].weight;
      vertices_[other].fill -= a.weight * b.weight;
      Touch(other);
    }
    effort_.Spend(80 + (3 * std::ssize(b.neighbours)));
    a.fill += b.weight * (a.around - common);
    b.fill += a.weight * (b.around - common);
    a.around += b.weight;
    b.around += a.weight;
    a.neighbours.push_back(second);
    b.neighbours.push_back(first);
    marks_[second] = mark_;
    Touch(first);
    Touch(second);
  }

  // Its neighbours must all be joined to each other.
  void Remove(int edge) {
    Vertex& gone = vertices_[edge];
    gone.is_waiting = false;
    for (const int other : std::exchange(gone.neighbours, {})) {
      Vertex& vertex = vertices_[other];
      vertex.around -= gone.weight;
      vertex.fill -= gone.weight * (vertex.around - (gone.around - vertex.weight));
      effort_.Spend(20 + std::ssize(vertex.neighbours));
      std::erase(vertex.neighbours, edge);
      Touch(other);
    }
  }

  const Network& network_;
  EliminationOptions options_;
  Effort& effort_;
  int64_t end_;
  std::vector<Vertex> vertices_;
  std::vector<int64_t> marks_;
  int64_t mark_ = 0;
  Edges touched_;
  MinHeap<Rank> queue_;
};

// A tensor waits in the bucket of the first of its edges in the order, or in a last one if it has
// none. In each bucket the two smallest are multiplied until one is left, which moves on.
class Buckets {
 public:
  Buckets(const Network& network, const Edges& order, Effort& effort)
      : network_(network),
        effort_(effort),
        holders_(CountHolders(network)),
        places_(network.extents.size(), order.size()),
        marks_(network.extents.size(), -1),
        buckets_(order.size() + 1) {
    for (const int edge : network.output) ++holders_[edge];
    for (size_t place = 0; place < order.size(); ++place) places_[order[place]] = place;
  }

  Steps Run() {
    for (const Edges& operand : network_.operands) Place(Add(operand));
    for (auto& bucket : buckets_) {
      while (bucket.size() > 1) {
        const int smallest = bucket.top().second;
        bucket.pop();
        const int product = Contract(smallest, bucket.top().second);
        bucket.pop();
        Place(product);
      }
    }
    return std::move(steps_);
  }

 private:
  int Add(Edges edges) {
    std::erase_if(edges, [&](int edge) { return holders_[edge] == 1; });
    effort_.Spend(150 + (10 * std::ssize(edges)));
    tensors_.push_back(std::move(edges));
    return static_cast<int>(tensors_.size()) - 1;
  }

  void Place(int tensor) {
    size_t place = buckets_.size() - 1;
    for (const int edge : tensors_[tensor]) place = std::min(place, places_[edge]);
    buckets_[place].emplace(SizeOf(network_, tensors_[tensor]), tensor);
  }

  int Contract(int a, int b) {
    Edges edges = std::move(tensors_[a]);
    for (const int edge : edges) marks_[edge] = a;
    for (const int edge : std::exchange(tensors_[b], {})) {
      if (marks_[edge] == a) {
        --holders_[edge];
      } else {
        edges.push_back(edge);
      }
    }
    CheckTreeSize(total_edges_ += edges.size());
    steps_.push_back({a, b});
    return Add(std::move(edges));
  }

  const Network& network_;
  Effort& effort_;
  std::vector<int> holders_;  // By edge, its live tensors and the output.
  std::vector<size_t> places_;
  std::vector<int> marks_;
  std::vector<MinHeap<std::pair<double, int>>> buckets_;
  std::vector<Edges> tensors_;
  Steps steps_;
  size_t total_edges_ = 0;
};

}  // namespace

bool HasSharedEdges(const Network& network) {
  std::vector<int> holders = CountHolders(network);
  for (const int edge : network.output) holders[edge] = 0;
  return std::ranges::any_of(holders, [](int count) { return count > 2; });
}

Steps EliminationSearch(const Network& network, const EliminationOptions& options, Random& random,
                        Effort& effort) {
  const std::optional<Edges> order = MinFill(network, options, random, effort).Run();
  return order ? Buckets(network, *order, effort).Run() : Steps();
}

}  // namespace einloom
