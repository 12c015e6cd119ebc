// Sorts primitives into groups, each of which becomes one kernel: maps, the reductions beside them
// that are all over the same axes, or a contraction and the maps that follow it. Members may see
// each other through views that only reorder, split or join axes. No element is computed twice.
#ifndef ENGINE_MODEL_FUSION_H_
#define ENGINE_MODEL_FUSION_H_

#include <string>
#include <unordered_map>
#include <vector>

#include "base/cancellation.h"
#include "engine/exec/profile.h"
#include "engine/ops/primitive.h"

namespace einloom::model {

struct Member {
  const ops::Primitive* primitive = nullptr;
  ops::AxisMap domain;   // From the group's axes to those of its inputs.
  ops::AxisMap result;   // To its own.
  bool escapes = false;  // Something outside the group reads it.
};

struct Group {
  Sizes extents;  // None is 1.
  std::vector<bool> reduced;
  std::vector<Member> members;  // Each after those that it reads. Any other kind is alone.
};

struct Fusion {
  std::vector<Group> groups;  // In an order in which they can run.
  // For each primitive but a view, those that read it or a view of it, once for each time.
  std::unordered_map<const ops::Primitive*, std::vector<const ops::Primitive*>> readers;
};

// Covers all that the outputs depend on.
Fusion Fuse(const ops::Terms& outputs, size_t most_members);

// A group of one.
Group GroupOf(const ops::Primitive& primitive);

// The primitives or their groups as text for people, and nothing for the later stages.
std::string DumpTerms(const ops::Terms& inputs, const ops::Terms& outputs, const Fusion& fusion,
                      DumpStage stage);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_FUSION_H_
