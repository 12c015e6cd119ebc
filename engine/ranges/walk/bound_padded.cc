#include "engine/ranges/walk/bound_padded.h"

#include <algorithm>

#include "engine/graph/visit.h"
#include "engine/ranges/sizes/prefixes.h"

namespace einloom::ranges {
namespace {

using ops::Term;
using ops::Terms;
using Lower = std::function<NodeBounds(const Terms&)>;

bool IsOpen(const Term& term) { return term && !term.shape().IsFixed(); }

bool HasFlag(const model::Op& op, const char* name) {
  const auto* flag = graph::FindAttribute<int64_t>(op.node->attributes, name);
  return flag != nullptr && *flag != 0;
}

// `change` is given the blocks of `term`, for each kind of runs.
template <typename Change>
Term Changed(const Term& term, const Sizes& shape, TermBounds& terms, const Change& change) {
  return terms.Given(change(terms.Blocks(term, kAllRuns), kAllRuns),
                     change(terms.Blocks(term, kUnspoiltRuns), kUnspoiltRuns), shape);
}

// At its greatest shape. With `zeros`, what a smaller run lacks may be 0.
Term Padded(const Term& term, bool zeros, TermBounds& terms) {
  if (!IsOpen(term)) return term;
  return Changed(term, Greatest(term.shape()), terms, [&](AbstractTensor x, Runs /*runs*/) {
    for (int axis = 0; zeros && axis < term.rank(); ++axis)
      x = FillAbsent(std::move(x), axis, term.size(axis), Point(0), terms.sizes());
    // No run has such an element, but the padding must have a value.
    std::ranges::replace(x.blocks, Interval(), Point(0));
    return x;
  });
}

void Reopen(Value& result, const Sizes& shape, const ValueMaker& maker) {
  if (!result.term) return;
  result = maker.Of(Changed(result.term, shape, maker.terms(),
                            [](AbstractTensor x, Runs /*runs*/) { return x; }));
}

// Forwards the padding comes too late to count, and backwards its zeros change no sum.
NodeBounds RunningSum(const model::Op& op, Terms inputs, const ValueMaker& maker,
                      const Lower& lower) {
  const Sizes shape = inputs[0].shape();
  inputs[0] = Padded(inputs[0], HasFlag(op, "reverse"), maker.terms());
  NodeBounds bounds = lower(inputs);
  Reopen(bounds.results[0], shape, maker);
  return bounds;
}

// The operator can be told the length of each sequence in a padded batch.
NodeBounds Recurrence(const model::Op& op, Terms inputs, const ValueMaker& maker,
                      const Lower& lower) {
  constexpr size_t kLengths = 4;
  TermBounds& terms = maker.terms();
  const bool batch_first = HasFlag(op, "layout");
  const Size steps = inputs[0].size(batch_first ? 1 : 0);
  const Size batch = inputs[0].size(batch_first ? 0 : 1);
  for (Term& input : inputs) input = Padded(input, false, terms);
  inputs.resize(std::max(inputs.size(), kLengths + 1));
  if (!inputs[kLengths] && !steps.IsFixed()) {
    const auto least = static_cast<double>(std::max<int64_t>(terms.sizes().Span(steps).lo, 1));
    const AbstractTensor lengths =
        Uniform(DType::kInt32, {batch.example()}, {least, static_cast<double>(steps.example())});
    inputs[kLengths] = terms.Given(lengths, lengths);
  }
  NodeBounds bounds = lower(inputs);
  for (size_t i = 0; i < bounds.results.size(); ++i) {
    if (!bounds.results[i].term) continue;
    Sizes shape = bounds.results[i].term.shape();
    shape[batch_first ? 0 : shape.size() - 2] = batch;
    if (i == 0) shape[batch_first ? 1 : 0] = steps;
    Reopen(bounds.results[i], shape, maker);
  }
  return bounds;
}

// Any element may be overwritten by any of the updates.
NodeBounds Overwriting(const Terms& inputs, const ValueMaker& maker) {
  TermBounds& terms = maker.terms();
  const auto overwrite = [&](AbstractTensor x, Runs runs) {
    const Interval updates = terms.Hull(inputs[2], runs);
    for (Interval& block : x.blocks) block = Join(block, updates);
    return x;
  };
  return {{maker.Of(Changed(inputs[0], inputs[0].shape(), terms, overwrite))}};
}

}  // namespace

std::optional<NodeBounds> BoundPadded(const model::Op& op, const Terms& inputs,
                                      const ValueMaker& maker, const Lower& lower) {
  if (std::ranges::none_of(inputs, IsOpen) || !inputs[0] || op.outputs.empty()) return std::nullopt;
  const bool scatters = peer::Is(&op, {"Scatter", "ScatterElements", "ScatterND"});
  const bool recurs = peer::Is(&op, {"GRU", "LSTM", "RNN"}) && inputs[0].rank() == 3;
  if ((!scatters && !recurs && !peer::Is(&op, {"CumSum"})) ||
      std::ranges::any_of(inputs, [](const Term& input) { return input && input.count() == 0; }))
    return std::nullopt;
  if (recurs) return Recurrence(op, inputs, maker, lower);
  if (!scatters) return RunningSum(op, inputs, maker, lower);
  const auto* reduction = graph::FindAttribute<std::string>(op.node->attributes, "reduction");
  if ((reduction != nullptr && *reduction != "none") || op.outputs.size() != 1 ||
      inputs.size() != 3 || !inputs[2] || inputs[2].dtype() != inputs[0].dtype())
    return std::nullopt;
  return Overwriting(inputs, maker);
}

}  // namespace einloom::ranges
