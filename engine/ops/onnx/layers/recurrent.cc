// RNN, GRU and LSTM. One product takes in the inputs of all steps, and a recurrence follows.
// Directions whose activations agree go through them together, as a batch axis.
#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/onnx/layers/activation.h"
#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::layers {
namespace {

// The node's inputs.
constexpr size_t kInputWeights = 1;
constexpr size_t kStateWeights = 2;
constexpr size_t kBiases = 3;
constexpr size_t kLengths = 4;
constexpr size_t kFirstState = 5;
constexpr size_t kPeepholes = 7;

// Some of a node's directions. A state is [direction, batch, hidden], and the inputs of its gates
// are [direction, batch, gate, hidden].
struct Pass {
  int64_t first = 0;
  std::vector<bool> backwards;  // By direction.
  std::vector<Activation> activations;
  bool variant = false;  // GRU's linear_before_reset, or LSTM's input_forget.
  Term weights = {};     // Of the state: [direction, gate, hidden, hidden].
  Term bias = {};        // Of the state, if it can't be added to that of the inputs.
  Term peepholes = {};

  int64_t Directions() const { return std::ssize(backwards); }
  Term Own(const Term& x) const { return Slice(x, 0, first, Directions()); }
};

// From one step's share of the inputs and the states before it, to the states after it.
using Transition = Terms (*)(const Pass& pass, const Term& input, const Terms& states);

struct Cell {
  Transition step = nullptr;
  int64_t gates = 1;
  size_t states = 1;
  std::vector<std::string> activations;
  std::string variant;  // The attribute that chooses one.
  bool variant_splits_bias = false;
};

Term Recall(const Term& state, const Term& weights) {
  return Contract({state, weights}, {{0, 1, 4}, {0, 2, 3, 4}}, {0, 1, 2, 3});
}

Term Gate(const Term& gates, int64_t index) { return Pick(gates, 2, index); }

Terms RnnStep(const Pass& pass, const Term& input, const Terms& states) {
  return {Gate(Map(pass.activations[0], Recall(states[0], pass.weights) + input), 0)};
}

// The gates are update, reset and candidate.
Terms GruStep(const Pass& pass, const Term& input, const Terms& states) {
  const Activation f = pass.activations[0];
  const Activation g = pass.activations[1];
  const Term& hidden = states[0];
  Term recurred = Recall(hidden, pass.variant ? pass.weights : Slice(pass.weights, 1, 0, 2));
  if (pass.bias) recurred = recurred + pass.bias;
  const auto reset = [&](const Term& x) {
    return Map([f](const Scalar& a, const Scalar& b, const Scalar& v) { return f(a + b) * v; },
               Gate(input, 1), Gate(recurred, 1), x);
  };
  const Term recalled = pass.variant ? reset(Gate(recurred, 2))
                                     : Gate(Recall(reset(hidden), Slice(pass.weights, 1, 2, 1)), 0);
  const auto blend = [f, g](std::span<const Scalar> x) {
    const Scalar keep = f(x[0] + x[1]);
    return (1 - keep) * g(x[2] + x[3]) + keep * x[4];
  };
  return {MapAll(blend, {Gate(input, 0), Gate(recurred, 0), Gate(input, 2), recalled, hidden})};
}

// The gates are input, output, forget and candidate.
Terms LstmStep(const Pass& pass, const Term& input, const Terms& states) {
  const Activation f = pass.activations[0];
  const Activation g = pass.activations[1];
  Activation h = pass.activations[2];
  h.clip = 0;  // As in ONNX Runtime, only the gates are clipped.
  const Term gates = Recall(states[0], pass.weights) + input;
  const auto seeing = [&](int64_t gate, const Term& cell) {
    if (!pass.peepholes) return Gate(gates, gate);
    return Gate(gates, gate) + Gate(pass.peepholes, gate) * cell;
  };
  const auto remember = [f, g, coupled = pass.variant](std::span<const Scalar> x) {
    const Scalar admit = f(x[0]);
    return (coupled ? 1 - admit : f(x[1])) * x[3] + admit * g(x[2]);
  };
  const Term cell =
      MapAll(remember, {seeing(0, states[1]), seeing(2, states[1]), Gate(gates, 3), states[1]});
  return {Map([f, h](const Scalar& gate, const Scalar& c) { return f(gate) * h(c); },
              seeing(1, cell), cell),
          cell};
}

bool BatchFirst(const TypedNode& node) {
  return node.HasAttribute("layout") && node.Int("layout") != 0;
}

// Between [batch, other, ...] and [other, batch, ...], if the node has the former.
Term SwapBatch(const TypedNode& node, const Term& x) {
  return BatchFirst(node) ? Permute(x, {1, 0, 2}) : x;
}

// Turns [time, direction, ...] from the order of time to that of the steps, or back. One direction
// stands for all.
Term Reorder(const Pass& pass, const Term& x) {
  Terms parts;
  for (int64_t i = 0; i < pass.Directions(); ++i) {
    const Term part = x.size(1) == 1 ? x : Slice(x, 1, i, 1);
    parts.push_back(pass.backwards[i] ? Reverse(part, 0) : part);
  }
  return parts.size() == 1 ? parts[0] : Concat(parts, 1);
}

// [batch, 1], or nothing if all sequences are known to be whole.
Term LengthsOf(const TypedNode& node, Size steps) {
  if (!node.Has(kLengths)) return {};
  const Term given = Cast(node[kLengths], DType::kInt64);
  if (given.IsKnown() && Same(given.Elements(), Sizes(given.count(), steps))) return {};
  // The look-up refuses a length that is out of range.
  const Term index = Map([](const Scalar& n) { return Select(n < 0, INT64_MAX, n); }, given);
  return InsertAxes(Take(Positions(1, 0, steps + 1), 0, index), 1);
}

// Fills in the pass's weights, and returns [step, direction, batch, gate, hidden].
Term TakeInputs(const TypedNode& node, const Cell& cell, const Term& x, Pass& pass) {
  const int64_t directions = pass.Directions();
  const int64_t hidden = node[kStateWeights].size(2);
  pass.weights = Reshape(pass.Own(node[kStateWeights]), {directions, cell.gates, hidden, hidden});
  if (node.Has(kPeepholes)) {
    pass.peepholes = Reshape(pass.Own(node[kPeepholes]), {directions, 1, 3, hidden});
  }
  const Term weights =
      Reshape(pass.Own(node[kInputWeights]), {directions, cell.gates, hidden, x.size(2)});
  Term inputs = Contract({Reorder(pass, InsertAxes(x, 1)), weights}, {{0, 1, 2, 5}, {1, 3, 4, 5}},
                         {0, 1, 2, 3, 4});
  if (!node.Has(kBiases)) return inputs;
  const Term biases = Reshape(pass.Own(node[kBiases]), {directions, 2, 1, cell.gates, hidden});
  if (!pass.variant || !cell.variant_splits_bias) {
    return inputs + (Pick(biases, 1, 0) + Pick(biases, 1, 1));
  }
  pass.bias = Pick(biases, 1, 1);
  return inputs + Pick(biases, 1, 0);
}

// Returns [time, direction, batch, hidden], and then each last state.
Terms RunPass(const TypedNode& node, const Cell& cell, Pass pass) {
  const Term x = SwapBatch(node, node[0]);
  const Size steps = x.size(0);
  const Sizes shape = {pass.Directions(), x.size(1), node[kStateWeights].size(2)};
  const Term zero = Full(x.dtype(), {}, 0);
  Terms states;
  for (size_t input = kFirstState; input < kFirstState + cell.states; ++input) {
    states.push_back(node.Has(input) ? pass.Own(SwapBatch(node, node[input]))
                                     : Broadcast(zero, shape));
  }
  if (steps == 0) {
    states.insert(states.begin(), Broadcast(zero, {0, shape[0], shape[1], shape[2]}));
    return states;
  }

  // Past its length a sequence keeps its states, so backwards it starts from the first ones.
  const Term lengths = LengthsOf(node, steps);
  const auto less = [](const Scalar& a, const Scalar& b) { return a < b; };
  const Term active = lengths ? Map(less, Reorder(pass, Positions(4, 0, steps)), lengths) : Term();
  Terms sliced = {TakeInputs(node, cell, x, pass)};
  if (active) sliced.push_back(active);
  const auto round = [&](const Terms& before, const Terms& slices, const Terms& shared) {
    Pass own = pass;
    own.weights = shared[0];
    own.bias = shared[1];
    own.peepholes = shared[2];
    Terms after = cell.step(own, slices[0], before);
    for (size_t i = 0; i < after.size() && active; ++i)
      after[i] = Where(slices[1], after[i], before[i]);
    return after;
  };
  states = Recur(round, states, sliced, {pass.weights, pass.bias, pass.peepholes});
  Term y = states[0];
  states.erase(states.begin());
  if (active) {
    y = Where(active, y, zero);
    for (Term& state : states) state = Where(Cast(lengths, DType::kBool), state, zero);
  }
  states.insert(states.begin(), Reorder(pass, y));
  return states;
}

Terms Recurrent(const Cell& cell, const TypedNode& node) {
  const std::string& direction = node.String("direction");
  const bool both = direction == "bidirectional";
  const auto activations = ActivationsOf(node, both ? 2 : 1, cell.activations);
  const bool variant = !cell.variant.empty() && node.Int(cell.variant) != 0;
  Terms results;
  if (!both) {
    results = RunPass(node, cell, {0, {direction == "reverse"}, activations[0], variant});
  } else if (activations[0] == activations[1]) {
    results = RunPass(node, cell, {0, {false, true}, activations[0], variant});
  } else {
    results = RunPass(node, cell, {0, {false}, activations[0], variant});
    const Terms back = RunPass(node, cell, {1, {true}, activations[1], variant});
    for (size_t i = 0; i < back.size(); ++i) {
      results[i] = Concat({results[i], back[i]}, back[i].rank() - 3);
    }
  }
  if (BatchFirst(node)) results[0] = Permute(results[0], {2, 0, 1, 3});
  for (size_t i = 1; i < results.size(); ++i) results[i] = SwapBatch(node, results[i]);
  return results;
}

}  // namespace

void AddRecurrent(Definitions& all) {
  const auto add = [&](const std::string& name, const Cell& cell) {
    Add(all, name, Kind::kComposition,
        [cell](const TypedNode& node) { return Recurrent(cell, node); });
  };
  add("RNN", {RnnStep, 1, 1, {"Tanh"}, ""});
  add("GRU", {GruStep, 3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset", true});
  add("LSTM", {LstmStep, 4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget"});
}

}  // namespace einloom::ops::layers
