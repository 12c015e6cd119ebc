// What the files of this folder share. Each has the rules for one family of operators.
#ifndef ENGINE_RANGES_PEER_RULES_H_
#define ENGINE_RANGES_PEER_RULES_H_

#include <functional>
#include <map>
#include <string_view>

#include "engine/ranges/peer/leeway.h"
#include "engine/ranges/peer/peer.h"

namespace einloom::ranges::peer {

// A built-in node on its way to Terms.
struct Call {
  const model::Op& op;
  const Surroundings& around;
  ops::TypedNode node;  // Its `results` are not set.
  ops::Terms results = {};
  std::string_view note = {};

  // Of a tensor that has been made, in the runs in which no node before it made NaN or Inf.
  Interval HullOf(TensorId id) const {
    if (id == model::kLeftOut) return Point(0);
    return around.maker.HullsOf(around.values.at(id))[kUnspoiltRuns];
  }
  // Empty if it is left out, or its shape is open.
  ops::Term TermOf(TensorId id) const {
    return id == model::kLeftOut ? ops::Term() : around.values.at(id).term;
  }
  Interval InputHull(size_t input) const {
    return node.Has(input) ? HullOf(op.inputs[input]) : Point(0);
  }
  double Magnitude(size_t input) const { return InputHull(input).Magnitude(); }
};

// It changes the results of a node that has been accepted and lowered, and whose first result has
// elements.
using Rule = void (*)(Call& call);
using Rules = std::multimap<std::string_view, Rule>;

void AddFunctions(Rules& rules);
void AddLayers(Rules& rules);
void AddNorms(Rules& rules);
void AddProducts(Rules& rules);

// These change the inputs of a node that hasn't been checked yet.
void LoosenProductOperands(Call& call);
void LoosenFunctionOperands(Call& call);
void LoosenLossOperands(Call& call);

// For a node whose inputs are all constants, and whose `results` are those of einloom. The peer
// folds it with its own kernels. `lower` gives the results of both for other inputs.
ops::Terms FoldForBoth(const Call& call, const std::function<ops::Terms(ops::Terms)>& lower,
                       MemoryBudget& budget);

}  // namespace einloom::ranges::peer

#endif  // ENGINE_RANGES_PEER_RULES_H_
