// Makes bounds hold in the peer too, which is ONNX Runtime on an x86-64 CPU, with its optimiser on
// or off. Where it has another formula for a node, or fuses the node with its neighbours, the
// node's Terms get room for that. tests/integration/ranges/test_onnx_runtime.py shows each case.
#ifndef ENGINE_RANGES_PEER_PEER_H_
#define ENGINE_RANGES_PEER_PEER_H_

#include <string_view>
#include <unordered_map>

#include "engine/ranges/peer/neighbours.h"
#include "engine/ranges/walk/values.h"

namespace einloom::ranges::peer {

// What the walk knows as it comes to a node.
struct Surroundings {
  const Neighbours& neighbours;
  const std::unordered_map<model::TensorId, Value>& values;
  const ValueMaker& maker;
  int64_t max_blocks = 0;
};

struct Lowered {
  ops::Terms results;  // They can be bounded, but not run.
  // Ends the sentence "ONNX Runtime ...", if that has a way of its own to fail at this node.
  std::string_view note = {};
};

// As model::LowerNode.
Lowered LowerForBoth(const model::Op& op, ops::Terms inputs, const Surroundings& around,
                     const model::Services& services);

}  // namespace einloom::ranges::peer

#endif  // ENGINE_RANGES_PEER_PEER_H_
