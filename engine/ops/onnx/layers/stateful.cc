// Layers that hand a state of fixed size from one part of a sequence to the next.
#include <cmath>

#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/onnx/tensor/functions.h"

namespace einloom::ops::layers {
namespace {

Terms CausalConvWithState(const TypedNode& node) {
  const Term& x = node[0];
  const Size length = x.size(2);
  const Sizes& state = node.results[1].shape;
  const Term past = node.Has(3) ? node[3] : Full(x.dtype(), state, 0);
  if (x.count() == 0) return {x, past};
  const Term all = Concat({past, x}, 2);
  const int64_t dilation = node.HasAttribute("dilation") ? node.Int("dilation") : 1;
  Term y = Contract({Windows(all, 2, length, 1, node[1].size(2), dilation), Pick(node[1], 1, 0)},
                    {{0, 1, 2, 3}, {1, 3}}, {0, 1, 2});
  if (node.Has(2)) y = y + Along(node[2], 1, 3);
  if (node.String("activation") != "none")
    y = Map([](const Scalar& v) { return tensor::Swish(v, 1); }, y);
  return {y, Slice(all, 2, length, state[2])};
}

// In linear attention every tensor broadcasts to [batch, head of the keys, head among those that
// share it, element of a key, element of a value]. The inputs have the position before those.

Term ByPosition(const Term& x, Size heads, Size sharing, Size rows, Size columns) {
  return Permute(Reshape(x, {x.size(0), x.size(1), heads, sharing, rows, columns}),
                 {1, 0, 2, 3, 4, 5});
}

Term Recall(const Term& state, const Term& key) {
  return Reduce(Reduction::kSum, state * key, {state.rank() - 2});
}

enum Slot : uint8_t { kQuery, kKey, kValue, kDecay };  // Beta is last. It and decay are optional.

Term Updated(Term state, const Terms& step, bool decays, bool corrects) {
  if (decays) state = state * Map([](const Scalar& v) { return Exp(v); }, step[kDecay]);
  const Term& value = step[kValue];
  return state +
         step[kKey] * (corrects ? step.back() * (value - Recall(state, step[kKey])) : value);
}

Terms LinearAttention(const TypedNode& node) {
  const DType dtype = node[0].dtype();
  const auto& [state_type, state_shape] = node.results[1];
  const Term past = node.Has(3) ? node[3] : Full(dtype, state_shape, 0);
  if (node[0].count() == 0) {
    Sizes none = state_shape;
    none.insert(none.begin() + 1, node[0].size(1));
    return {Full(dtype, node.shape(), 0), past, Full(state_type, none, 0)};
  }
  const int64_t heads = node.Int("kv_num_heads");
  const Size sharing = state_shape[1] / heads;
  const Size rows = state_shape[2];
  const Size columns = state_shape[3];
  const bool decays = node.Has(4);
  const bool corrects = node.Has(5);
  Terms steps = {ByPosition(node[0], heads, node.Int("q_num_heads") / heads, rows, 1),
                 ByPosition(node[1], heads, 1, rows, 1),
                 ByPosition(node[2], heads, sharing, 1, columns)};
  if (decays)
    steps.push_back(ByPosition(node[4], heads, sharing, node[4].size(2) / state_shape[1], 1));
  if (corrects) {
    steps.push_back(node[5].size(2) == 1 ? ByPosition(node[5], 1, 1, 1, 1)
                                         : ByPosition(node[5], heads, sharing, 1, 1));
  }

  // Only the first state of a recurrence is stacked: the sums if they are asked for, and otherwise
  // just the answers to the queries, which are much smaller.
  const bool stacks_sums = node.results.size() > 2;
  Terms states = {Reshape(Cast(past, dtype), {state_shape[0], heads, sharing, rows, columns})};
  if (!stacks_sums) {
    const Size answering = node.shape()[2] / (heads * columns);
    states.insert(states.begin(), Full(dtype, {state_shape[0], heads, answering, 1, columns}, 0));
  }
  const auto round = [=](const Terms& before, const Terms& step, const Terms& /*shared*/) {
    const Term sum = Updated(before.back(), step, decays, corrects);
    return stacks_sums ? Terms{sum} : Terms{Recall(sum, step[kQuery]), sum};
  };
  const Terms ends = Recur(round, states, steps, {});

  const auto as_result = [&](const Term& stack, size_t result) {
    const TermType& type = node.results[result];
    return Reshape(Cast(Permute(stack, {1, 0, 2, 3, 4, 5}), type.dtype), type.shape);
  };
  const double scale =
      node.Float("scale") != 0 ? node.Float("scale") : 1 / std::sqrt(static_cast<double>(rows));
  const Term answers = stacks_sums ? Recall(ends[0], steps[kQuery]) : ends[0];
  return {as_result(answers * Full(dtype, {}, scale), 0),
          Reshape(Cast(ends.back(), state_type), state_shape),
          stacks_sums ? as_result(ends[0], 2) : Term()};
}

}  // namespace

void AddStateful(Definitions& all) {
  Add(all, "CausalConvWithState", Kind::kComposition, CausalConvWithState);
  Add(all, "LinearAttention", Kind::kComposition, LinearAttention);
}

}  // namespace einloom::ops::layers
