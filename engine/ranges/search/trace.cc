#include "engine/ranges/search/trace.h"

#include <algorithm>

#include "engine/model/walk.h"
#include "engine/ranges/search/tape.h"

namespace einloom::ranges {
namespace {

using model::TensorId;
using ops::Term;

// Drops the nodes that none of `names` depends on. The others are in the order of running.
void Prune(graph::Graph& graph, const std::set<std::string>& names) {
  const Dataflow flow(graph);
  std::set<std::string_view> needed(names.begin(), names.end());
  std::vector<graph::Node> kept;
  for (size_t node = graph.nodes.size(); node-- > 0;) {
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::ranges::none_of(graph.nodes[node].outputs, is_needed)) continue;
    needed.insert(flow.Reads(node).begin(), flow.Reads(node).end());
    kept.push_back(graph.nodes[node]);
  }
  graph.nodes.assign(kept.rbegin(), kept.rend());
  graph.outputs.clear();
}

}  // namespace

Trace TraceModel(const Subject& subject, const std::set<std::string>& names, const Trial& trial,
                 const value::RunOptions& limits) {
  const model::Services& services = subject.services;
  graph::Graph graph =
      Instrument(subject.problem.graph, subject.flow, {}, services.find_domain, {}).graph;
  Prune(graph, names);
  const model::Body body = model::Wire(graph, services.find_domain);

  Trace trace;
  std::map<TensorId, Term> values;
  for (const Assumption& input : subject.problem.inputs) {
    trace.inputs.push_back(ops::Input(input.dtype, input.shape));
    if (const auto id = body.names.find(input.range.name); id != body.names.end())
      values[id->second] = trace.inputs.back();
  }
  std::set<TensorId> kept;
  for (const auto& [name, id] : body.names) {
    if (names.contains(name)) kept.insert(id);
  }

  model::SharedConstants constants(false);
  const model::Session session{services, limits, constants};
  model::Walk walk(body, std::move(values), kept);
  const auto fixed = [&](const Term& term) {
    return Tape(trace.inputs, term, services.budget).Evaluate(trial);
  };
  while (const std::optional<model::Walk::Stop> stop = walk.Advance(session)) {
    for (const TensorId id : stop->needed.empty() ? stop->op->reads : stop->needed) {
      Term& term = walk.values.at(id);
      ops::Terms items = term.IsSequence() ? term.primitive().inputs : ops::Terms{term};
      std::ranges::transform(items, items.begin(), fixed);
      term = term.IsSequence() ? Sequence(term.dtype(), std::move(items)) : items[0];
    }
  }
  for (const auto& [name, id] : body.names) {
    if (kept.contains(id) && !walk.values.at(id).IsSequence())
      trace.tensors[name] = walk.values.at(id);
  }
  return trace;
}

}  // namespace einloom::ranges
