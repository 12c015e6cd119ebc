#include <algorithm>
#include <set>
#include <utility>

#include "base/call_scope.h"
#include "engine/contract/passes.h"

namespace einloom {
namespace {

// An intermediate, and the operations that read it.
struct Edge {
  size_t writer = 0;
  std::vector<size_t> readers;
  double cycles = 0;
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

bool IsResultOf(const View& view, size_t writer) {
  return view.IsIntermediate() && std::cmp_equal(view.place.index, writer);
}

std::set<Labels> Orders(const Operation& writer, const Operation& reader, size_t index) {
  const Labels now = writer.views[kSideC].Order();
  const View& partner = reader.views[IsResultOf(reader.views[kSideA], index) ? kSideB : kSideA];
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
  Operation& writer = operations[edge.writer];
  const int threads = estimator.target().threads;
  const auto cycles_with = [&](const Labels& order) {
    writer.views[kSideC].LayOut(order, extents);
    double cycles = estimator.Cycles(writer, extents, threads);
    for (const size_t index : edge.readers) {
      Operation& reader = operations[index];
      ForEachInput(reader, [&](View& view) {
        if (IsResultOf(view, edge.writer)) view.LayOut(order, extents);
      });
      if (reader.IsProduct()) cycles += estimator.Cycles(reader, extents, threads);
    }
    return cycles;
  };
  std::set<Labels> orders;
  for (const size_t reader : edge.readers) {
    if (operations[reader].IsProduct())
      orders.merge(Orders(writer, operations[reader], edge.writer));
  }
  const Labels before = writer.views[kSideC].Order();
  Labels best = before;
  double least = 0.99 * cycles_with(best);
  for (const Labels& order : orders) {
    const double cycles = cycles_with(order);
    if (cycles < least) best = order;
    least = std::min(least, cycles);
  }
  cycles_with(best);
  return best != before;
}

}  // namespace

void ChooseLayouts(Operations& operations, const Shape& extents, Estimator& estimator) {
  std::vector<Edge> all(operations.size());
  std::vector<size_t> met;
  for (size_t i = operations.size(); i-- > 0;) {
    ForEachInput(operations[i], [&](const View& view) {
      if (!view.IsIntermediate()) return;
      if (all[view.place.index].readers.empty()) met.push_back(view.place.index);
      all[view.place.index].readers.push_back(i);
    });
  }
  std::vector<Edge> edges;
  for (const size_t writer : met) {
    Poll();
    if (!operations[writer].IsProduct() || operations[writer].views[kSideC].entries.size() < 2)
      continue;
    Edge& edge = all[writer];
    edge.writer = writer;
    for (const size_t reader : edge.readers) {
      if (operations[reader].IsProduct())
        edge.cycles += LeastCycles(operations[reader], extents, estimator.target());
    }
    if (edge.cycles == 0) continue;
    edge.cycles += LeastCycles(operations[writer], extents, estimator.target());
    if (edge.cycles >= kLeastCyclesOfLayout) edges.push_back(std::move(edge));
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
