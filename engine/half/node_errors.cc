#include "engine/half/node_errors.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/half/difference.h"
#include "engine/half/gauge.h"

namespace einloom::half {
namespace {

// The results that one run returns, and of which there are two copies.
constexpr double kMostElements = 1 << 28;

struct Errors {
  double greatest = 0;
  double typical = 0;  // By the root of the mean square.
};

bool IsListed(const Outline& outline, const NodeInfo& node) {
  const auto is_wide = [&](int id) {
    return id != kNone && outline.values[id].IsWide() && !outline.values[id].literal;
  };
  return std::ranges::any_of(node.outputs, is_wide) ||
         (node.CanBeKept() && std::ranges::any_of(node.reads, is_wide));
}

// Sets the errors of these nodes' results.
void CompareResults(const Comparison& graphs, const ranges::Feed& feed, std::span<const int> nodes,
                    std::vector<Errors>& errors) {
  std::vector<int> values;
  std::vector<std::string> names;
  for (const int id : nodes) {
    for (const int output : graphs.outline.nodes[id].outputs) {
      if (output == kNone || !graphs.outline.values[output].dtype) continue;
      values.push_back(output);
      names.push_back(graphs.outline.values[output].name);
    }
  }
  if (values.empty()) return;
  const std::vector<NamedTensor> wanted = graphs.original.Run(feed, names);
  for (size_t i = 0; i < values.size(); ++i) names[i] = graphs.conversion.names[values[i]];
  const std::vector<NamedTensor> got = graphs.converted.Run(feed, names);
  // A mask is no error, and would hide that of the elements beside it.
  const double floor = -ranges::FormatOf(graphs.outline.narrow).most;
  for (size_t i = 0; i < values.size(); ++i) {
    const Difference difference = Compare(wanted[i].tensor, got[i].tensor, floor);
    errors[values[i]] = {Share(difference.absolute, difference.magnitude),
                         std::sqrt(Share(difference.squares, difference.magnitude_squares))};
  }
}

// For each value.
std::vector<Errors> MeasureValues(const Comparison& graphs, const ranges::Feed& feed,
                                  std::span<const int> nodes) {
  std::vector<Errors> errors(graphs.outline.values.size());
  for (double most = kMostElements; !nodes.empty();) {
    size_t count = 1;
    double elements = graphs.work[nodes[0]].written;
    for (; count < nodes.size() && elements + graphs.work[nodes[count]].written < most; ++count)
      elements += graphs.work[nodes[count]].written;
    if (TryToRun([&] { CompareResults(graphs, feed, nodes.first(count), errors); })) {
      nodes = nodes.subspan(count);
    } else if (count > 1) {
      most = elements / 2;
    } else {
      break;
    }
  }
  return errors;
}

}  // namespace

std::vector<NodeError> ListNodeErrors(const Comparison& graphs, const ranges::Feed* feed) {
  const Outline& outline = graphs.outline;
  std::vector<int> nodes = outline.top.nodes;
  std::erase_if(nodes, [&](int id) { return !IsListed(outline, outline.nodes[id]); });
  const std::vector<Errors> errors = feed != nullptr ? MeasureValues(graphs, *feed, nodes)
                                                     : std::vector<Errors>(outline.values.size());
  const auto worst = [&](const std::vector<int>& values) {
    Errors both;
    for (const int value : values) {
      if (value == kNone) continue;
      both = {std::max(both.greatest, errors[value].greatest),
              std::max(both.typical, errors[value].typical)};
    }
    return both;
  };
  std::vector<NodeError> list;
  for (const int id : nodes) {
    const NodeInfo& node = outline.nodes[id];
    const Errors own = worst(node.outputs);
    const double given = worst(node.reads).typical;
    const double added = own.typical > given ? own.greatest * (1 - given / own.typical) : 0;
    list.push_back({node.name(), node.node->op_type, !graphs.conversion.narrow[id],
                    graphs.work[id].multiply_adds, own.greatest, added});
  }
  return list;
}

}  // namespace einloom::half
