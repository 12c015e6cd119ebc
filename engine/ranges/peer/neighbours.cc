#include "engine/ranges/peer/neighbours.h"

#include <algorithm>

namespace einloom::ranges::peer {
namespace {

bool IsCast(const model::Op& op) { return Is(&op, {"Cast", "CastLike"}); }

bool MayBeRemoved(const model::Op& op) {
  return !op.inputs.empty() && !op.outputs.empty() &&
         (IsCast(op) || Is(&op, {"Dropout", "Expand", "Flatten", "Identity", "Reshape", "Squeeze",
                                 "Transpose", "Unsqueeze"}));
}

}  // namespace

bool Is(const model::Op* op, std::initializer_list<std::string_view> op_types) {
  return op != nullptr && op->what.definition != nullptr && op->node->domain.empty() &&
         std::ranges::count(op_types, op->node->op_type) > 0;
}

Neighbours::Neighbours(const model::Body& body, const std::set<std::string>& weights) {
  for (const std::string& name : weights) fixed_.insert(body.names.at(name));
  std::unordered_set<TensorId> inputs;
  for (const graph::TensorInfo& input : body.graph->inputs)
    inputs.insert(body.names.at(input.name));
  for (const auto& [id, term] : body.constants) {
    if (inputs.contains(id)) defaults_.insert(id);
  }
  Add(body);
}

// NOLINTNEXTLINE(misc-no-recursion): graphs nest no deeper than graph::kMaxNesting.
void Neighbours::Add(const model::Body& body) {
  for (const auto& [id, term] : body.constants) fixed_.insert(id);
  for (const model::Op& op : body.ops) {
    for (const model::Body& inner : op.bodies) Add(inner);
    for (const TensorId id : op.inputs) readers_[id].push_back(&op);
    const bool fixed = Is(&op, {"Shape", "Size"}) ||
                       (Is(&op, {"CastLike"}) && !op.inputs.empty() && IsFixed(op.inputs[0])) ||
                       std::ranges::all_of(op.reads, [&](TensorId id) { return IsFixed(id); });
    for (const TensorId id : op.outputs) {
      if (id == model::kLeftOut) continue;
      if (fixed) fixed_.insert(id);
      Origin origin = MayBeRemoved(op) ? OriginOf(op.inputs[0]) : Origin{&op};
      origin.cast |= IsCast(op);
      origins_[id] = origin;
    }
  }
}

Neighbours::Origin Neighbours::OriginOf(TensorId id) const {
  const auto found = origins_.find(id);
  return found == origins_.end() ? Origin() : found->second;
}

const model::Op* Neighbours::MakerOf(TensorId id) const { return OriginOf(id).maker; }

bool Neighbours::IsStored(TensorId id) const {
  const Origin origin = OriginOf(id);
  return origin.maker == nullptr && !origin.cast;
}

std::vector<const model::Op*> Neighbours::ReadersOf(TensorId id) const {
  std::vector<const model::Op*> readers;
  for (std::vector<TensorId> pending = {id}; !pending.empty();) {
    const TensorId next = pending.back();
    pending.pop_back();
    const auto found = readers_.find(next);
    if (next == model::kLeftOut || found == readers_.end()) continue;
    for (const model::Op* reader : found->second) {
      if (!MayBeRemoved(*reader)) {
        readers.push_back(reader);
      } else if (reader->inputs[0] == next &&
                 std::ranges::count(pending, reader->outputs[0]) == 0) {
        pending.push_back(reader->outputs[0]);
      }
    }
  }
  return readers;
}

}  // namespace einloom::ranges::peer
