#include "engine/ranges/terms/formula.h"

#include <algorithm>

namespace einloom::ranges {

using Id = Formula::Id;
using Kind = Operation::Kind;
using ops::Primitive;

namespace {

// Formula::Same hides the function for sizes.
template <typename T>
bool IsSame(const T& a, const T& b) {
  return Same(a, b);
}

}  // namespace

Id Formula::Add(const Operation& operation) {
  // A literal that isn't exact may stand for several values.
  const bool exact = operation.literal.lo >= operation.literal.hi;
  const auto found = std::ranges::find_if(
      vertices_, [&](const Operation& vertex) { return exact && vertex == operation; });
  if (found != vertices_.end()) return static_cast<Id>(found - vertices_.begin());
  vertices_.push_back({operation});
  return size() - 1;
}

Id Formula::Of(Sight sight) {
  const DType dtype = sight.root->dtype;
  if (IsLiteral(*sight.root)) return Add({.dtype = dtype, .literal = hull_of_(*sight.root)});
  const auto found = std::ranges::find(vertices_, sight, &Vertex::sight);
  if (found != vertices_.end()) return static_cast<Id>(found - vertices_.begin());
  vertices_.push_back({{.kind = Kind::kInput, .dtype = dtype}, std::move(sight)});
  return size() - 1;
}

Id Formula::Instantiate(const Primitive& map, const Sight* sight) {
  const MapCode& code = index_.CodeOf(map);
  std::vector<Id> ids;
  ids.reserve(code.operations.size());
  for (Operation operation : code.operations) {
    if (operation.kind == Kind::kInput) {
      const Sight input = index_.SightOf(map.inputs[operation.operands[0]]);
      ids.push_back(Of(sight != nullptr ? Through(sight->axes, sight->origin, input) : input));
      continue;
    }
    for (int i = 0; i < operation.arity; ++i) operation.operands[i] = ids[operation.operands[i]];
    ids.push_back(Add(operation));
  }
  return ids[code.result];
}

Id Formula::Define(const Primitive& map) { return Instantiate(map, nullptr); }

Id Formula::Open(Id id) {
  Vertex& vertex = vertices_[id];
  if (!vertex.IsLeafOf(Primitive::Kind::kMap)) return id;
  if (vertex.definition < 0) vertex.definition = Instantiate(*vertex.sight.root, &vertex.sight);
  return vertex.definition;
}

Id Formula::Resolve(Id id) {
  constexpr int kMostSteps = 8;
  for (int step = 0; step < kMostSteps; ++step) {
    id = Open(id);
    const Vertex& vertex = vertices_[id];
    const auto [a, b, c] = vertex.operands;
    const auto never_wins = [&](Id loser, Id other) {
      const Interval x = Hull(loser);
      const Interval y = Hull(other);
      return !x.nan &&
             (vertex.op == Op::kMax ? x.Greatest() <= y.Least() : x.Least() >= y.Greatest());
    };
    const bool chooses = vertex.Is(Op::kMax) || vertex.Is(Op::kMin);
    if (vertex.Is(Op::kSelect) && Hull(a).IsPoint()) {
      id = Hull(a).lo != 0 ? b : c;
    } else if (chooses && never_wins(a, b)) {
      id = b;
    } else if (chooses && never_wins(b, a)) {
      id = a;
    } else {
      break;
    }
  }
  return id;
}

std::vector<Formula::Member> Formula::MembersOf(Id id) {
  constexpr size_t kMostMembers = 6;
  const Vertex& vertex = vertices_[id];
  if (!vertex.IsLeafOf(Primitive::Kind::kReduce)) return {};
  const Primitive& reduce = *vertex.sight.root;
  const Sizes& whole = reduce.inputs[0].shape();
  // Each reduced axis goes with an axis of the frame along which the reduction repeats itself.
  std::vector<std::pair<ops::AxisMap, ops::Axes>> ways = {{vertex.sight.axes, {}}};
  for (int axis = 0; axis < std::ssize(whole); ++axis) {
    if (IsSame(whole[axis], reduce.shape[axis])) continue;
    decltype(ways) longer;
    for (const auto& way : ways) {
      for (int own = 0; own < std::ssize(frame_) && longer.size() < kMostMembers; ++own) {
        if (way.first[own].axis >= 0 || !IsSame(frame_[own], whole[axis])) continue;
        auto& [steps, axes] = longer.emplace_back(way);
        steps[own] = {axis, 1};
        axes.push_back(own);
      }
    }
    ways = std::move(longer);
  }
  std::vector<Member> members;
  const Sight operand = index_.SightOf(reduce.inputs[0]);
  for (auto& [steps, axes] : ways) {
    std::ranges::sort(axes);
    members.push_back({Of(Through(steps, vertex.sight.origin, operand)), std::move(axes)});
  }
  return members;
}

bool Formula::ReduceTheSame(Id a, Id b) {
  const Vertex& first = Look(a);
  const Vertex& second = Look(b);
  if (!first.IsLeafOf(Primitive::Kind::kReduce) || !second.IsLeafOf(Primitive::Kind::kReduce))
    return false;
  const ops::Term& x = first.sight.root->inputs[0];
  const ops::Term& y = second.sight.root->inputs[0];
  return first.sight.axes == second.sight.axes && IsSame(first.sight.origin, second.sight.origin) &&
         IsSame(first.sight.root->shape, second.sight.root->shape) &&
         IsSame(x.shape(), y.shape()) && index_.SightOf(x) == index_.SightOf(y);
}

// NOLINTNEXTLINE(misc-no-recursion): it stays within one map's operations.
Interval Formula::Hull(Id id) {
  Vertex& vertex = vertices_[id];
  if (vertex.kind == Kind::kLiteral) return vertex.literal;
  if (vertex.hull) return *vertex.hull;
  if (vertex.IsLeaf()) return vertex.hull.emplace(hull_of_(*vertex.sight.root));
  std::array<Interval, 3> operands;
  for (int i = 0; i < vertex.arity; ++i) operands[i] = Hull(vertex.operands[i]);
  return vertex.hull.emplace(
      Perform(vertex, operands, vertex.arity == 2 && vertex.operands[0] == vertex.operands[1]));
}

}  // namespace einloom::ranges
