#include <algorithm>
#include <set>
#include <utility>

#include "base/call_scope.h"
#include "engine/contract/passes.h"

namespace einloom {
namespace {

struct Edge {
  size_t reader;
  Side side;
  double cycles;
};

// `labels` by their rank, the lowest outermost, and within a rank as they lie in `model`.
template <typename Rank>
Labels Arranged(Labels labels, const View& model, const Rank& rank) {
  const auto place = [&](Label label) {
    return std::pair(rank(label), -std::abs(model.StrideOf(label)));
  };
  std::ranges::stable_sort(labels, {}, place);
  return labels;
}

std::set<Labels> Orders(const Operation& writer, const Operation& reader, Side side) {
  const Labels now = writer.views[kSideC].Order();
  const View& partner = reader.views[side == kSideA ? kSideB : kSideA];
  const View& result = reader.views[kSideC];
  std::set<Labels> orders;
  // For the reader: batch labels, and then either the summed ones or its own.
  for (const bool summed_last : {false, true}) {
    orders.insert(Arranged(now, result, [&](Label label) {
      return !result.Has(label) ? (summed_last ? 3 : 1) : partner.Has(label) ? 0 : 2;
    }));
  }
  // For the writer: batch labels, the rows, and the lanes, in their own order or the reader's.
  for (const Side lanes : {kSideA, kSideB}) {
    const auto rank = [&](Label label) {
      return !writer.views[lanes].Has(label)                              ? 1
             : writer.views[lanes == kSideA ? kSideB : kSideA].Has(label) ? 0
                                                                          : 2;
    };
    orders.insert(Arranged(now, writer.views[lanes], rank));
    orders.insert(Arranged(now, {}, rank));
    // Or the operand's whole order, if its batch labels are among the inner ones.
    orders.insert(Arranged(now, writer.views[lanes],
                           [&](Label label) { return writer.views[lanes].Has(label) ? 1 : 0; }));
  }
  orders.erase(now);
  return orders;
}

// Returns whether it changed the layout.
bool Improve(Operations& operations, const Edge& edge, const Shape& extents, Estimator& estimator) {
  Operation& reader = operations[edge.reader];
  Operation& writer = operations[reader.views[edge.side].place.index];
  const auto cycles_with = [&](const Labels& order) {
    writer.views[kSideC].LayOut(order, extents);
    reader.views[edge.side].LayOut(order, extents);
    const int threads = estimator.target().threads;
    return estimator.Cycles(writer, extents, threads) + estimator.Cycles(reader, extents, threads);
  };
  const Labels before = writer.views[kSideC].Order();
  Labels best = before;
  double least = 0.99 * cycles_with(best);
  for (const Labels& order : Orders(writer, reader, edge.side)) {
    const double cycles = cycles_with(order);
    if (cycles < least) best = order;
    least = std::min(least, cycles);
  }
  cycles_with(best);
  return best != before;
}

}  // namespace

void ChooseLayouts(Operations& operations, const Shape& extents, Estimator& estimator) {
  std::vector<Edge> edges;
  for (size_t i = operations.size(); i-- > 0;) {
    Poll();
    for (const Side side : {kSideA, kSideB}) {
      const View& view = operations[i].views[side];
      if (!view.IsIntermediate() || view.entries.size() < 2) continue;
      const Operation& writer = operations[view.place.index];
      if (!writer.IsProduct() || !operations[i].IsProduct()) continue;
      const double cycles = LeastCycles(writer, extents, estimator.target()) +
                            LeastCycles(operations[i], extents, estimator.target());
      if (cycles >= kLeastCyclesOfLayout) edges.push_back({i, side, cycles});
    }
  }
  std::ranges::stable_sort(edges, std::greater(), &Edge::cycles);
  // One layout bears on its neighbours', so they get further turns.
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Edge& edge : edges) {
      Poll();
      if (estimator.exhausted()) return;
      changed |= Improve(operations, edge, extents, estimator);
    }
  }
}

}  // namespace einloom
