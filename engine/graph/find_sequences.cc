#include "engine/graph/find_sequences.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/graph/visit.h"

namespace einloom::graph {
namespace {

// From a name to those that its value is handed to unchanged.
using Copies = std::unordered_multimap<std::string_view, std::string_view>;

const std::string& NameOf(const std::string& name) { return name; }
const std::string& NameOf(const TensorInfo& info) { return info.name; }

template <typename From, typename To>
void Link(const From& from, size_t first, const To& to, size_t first_copy, Copies& copies) {
  for (size_t i = 0; first + i < from.size() && first_copy + i < to.size(); ++i)
    copies.emplace(NameOf(from[first + i]), NameOf(to[first_copy + i]));
}

void NoteCopies(const Node& node, Copies& copies) {
  if (Is(node, "Identity")) Link(node.inputs, 0, node.outputs, 0, copies);
  for (const Graph* body : SubgraphsOf(node)) {
    if (Is(node, "If")) Link(body->outputs, 0, node.outputs, 0, copies);
    if (!Is(node, "Loop")) continue;
    Link(node.inputs, 2, body->inputs, 2, copies);
    Link(node.inputs, 2, node.outputs, 0, copies);
  }
}

bool MakesSequences(const Node& node) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"SequenceConstruct", "SequenceEmpty", "SequenceErase",
                                              "SequenceInsert", "SequenceMap", "SplitToSequence"},
      [&](std::string_view op_type) { return Is(node, op_type); });
}

}  // namespace

std::unordered_set<std::string> FindSequences(const Graph& graph) {
  std::vector<std::string_view> pending;
  for (const TensorInfo& input : graph.inputs) {
    if (input.unsupported == "sequence") pending.emplace_back(input.name);
  }
  Copies copies;
  VisitNodes(graph, [&](const Node& node) {
    if (MakesSequences(node))
      pending.insert(pending.end(), node.outputs.begin(), node.outputs.end());
    NoteCopies(node, copies);
  });
  std::unordered_set<std::string> sequences;
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (name.empty() || !sequences.emplace(name).second) continue;
    for (auto [copy, end] = copies.equal_range(name); copy != end; ++copy)
      pending.push_back(copy->second);
  }
  return sequences;
}

}  // namespace einloom::graph
