#include "engine/model/fusion.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "base/call_scope.h"

namespace einloom::model {
namespace {

using ops::AxisMap;
using ops::AxisStep;
using ops::Primitive;
using ops::Term;
using Kind = Primitive::Kind;
using MaybeMap = std::optional<AxisMap>;

const Sizes& DomainOf(const Primitive& primitive) {
  return primitive.kind == Kind::kReduce ? primitive.inputs[0].shape() : primitive.shape;
}

AxisMap WithoutUnitAxes(AxisMap map, const Sizes& shape) {
  for (AxisStep& to : map) {
    if (to.axis >= 0 && shape[to.axis] == 1) to = {};
  }
  return map;
}

// The elements that a map which never meets one twice reaches.
Size Reach(const AxisMap& map, const Sizes& extents) {
  Size count = 1;
  for (size_t axis = 0; axis < map.size(); ++axis) {
    if (map[axis].axis >= 0) count *= extents[axis];
  }
  return count;
}

// Whether it stays inside the shape, and meets no element twice along the axes that it follows.
bool IsTidy(const AxisMap& map, const Sizes& extents, const Sizes& shape) {
  std::vector<size_t> order;
  for (size_t axis = 0; axis < map.size(); ++axis) {
    if (map[axis].axis >= 0) order.push_back(axis);
  }
  std::ranges::sort(order, {}, [&](size_t axis) { return map[axis].step.Magnitude(); });
  Sizes covered(shape.size(), 1);
  for (const size_t axis : order) {
    if (map[axis].step < covered[map[axis].axis]) return false;
    covered[map[axis].axis] += map[axis].step * (extents[axis] - 1);
  }
  return std::ranges::equal(covered, shape, std::less_equal());
}

// The step along one of `axes` that moves as far as `wanted`.
std::optional<AxisStep> Express(const AxisStep& wanted, const AxisMap& axes, const Sizes& shape) {
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].axis != wanted.axis || axes[axis].step <= 0) continue;
    const std::optional<Size> steps = Exactly(wanted.step, axes[axis].step);
    // The first test spares a condition that unrelated sizes would meet only by chance.
    if (steps && steps->Magnitude() < shape[axis].Magnitude() && *steps < shape[axis])
      return AxisStep{static_cast<int>(axis), *steps};
  }
  return std::nullopt;
}

// From the axes of a shape to the one axis of its elements in row-major order.
AxisMap Flattening(const Sizes& shape) {
  AxisMap axes;
  for (const Size& stride : RowMajorStrides(shape)) axes.push_back({0, stride});
  return axes;
}

AxisMap Follow(AxisMap map, const AxisMap& axes) {
  for (AxisStep& to : map) {
    if (to.axis >= 0) to = {axes[to.axis].axis, axes[to.axis].step * to.step};
  }
  return map;
}

// The reverse of Follow.
MaybeMap Retrace(AxisMap map, const Sizes& extents, const AxisMap& axes, const Sizes& shape) {
  for (AxisStep& to : map) {
    if (to.axis < 0) continue;
    const std::optional<AxisStep> step = to.step > 0 ? Express(to, axes, shape) : std::nullopt;
    if (!step) return std::nullopt;
    to = *step;
  }
  return IsTidy(map, extents, shape) ? MaybeMap(std::move(map)) : std::nullopt;
}

// From a map into a term to the map into its root.
MaybeMap ToRoot(const Term& term, AxisMap map, const Sizes& extents) {
  const Primitive& view = term.primitive();
  if (!view.IsView()) return map;
  const Term& source = view.inputs[0];
  MaybeMap inner;
  if (view.kind == Kind::kReshape) {
    inner = Retrace(Follow(std::move(map), Flattening(view.shape)), extents,
                    Flattening(source.shape()), source.shape());
  } else if (Same(view.origins[0], Sizes(source.rank()))) {
    inner = Follow(std::move(map), view.axes);
  }
  return inner ? ToRoot(source, *std::move(inner), extents) : std::nullopt;
}

// A guess at the reverse, which ToRoot has to confirm.
MaybeMap FromRoot(const Term& term, const AxisMap& map, const Sizes& extents) {
  const Primitive& view = term.primitive();
  if (!view.IsView()) return map;
  const MaybeMap inner = FromRoot(view.inputs[0], map, extents);
  if (!inner) return std::nullopt;
  if (view.kind == Kind::kView) return Retrace(*inner, extents, view.axes, view.shape);
  return Retrace(Follow(*inner, Flattening(view.inputs[0].shape())), extents,
                 Flattening(view.shape), view.shape);
}

// Gives the reduced axes of a group to the axes along which a row's value is broadcast.
AxisMap WithReducedAxes(AxisMap map, const Group& group, const Sizes& shape) {
  for (size_t axis = 0; axis < map.size(); ++axis) {
    for (int own = 0; own < std::ssize(shape) && group.reduced[axis] && map[axis].axis < 0; ++own) {
      if (Same(shape[own], group.extents[axis]) &&
          std::ranges::count(map, own, &AxisStep::axis) == 0)
        map[axis] = {own, 1};
    }
  }
  return map;
}

class Fuser {
 public:
  Fuser(const ops::Terms& outputs, size_t most_members) : most_members_(most_members) {
    std::unordered_set<const Primitive*> seen;
    const auto visit = [&](const Primitive& primitive) {
      Poll();
      if (seen.insert(&primitive).second) order_.push_back(&primitive);
    };
    for (const Term& output : outputs) {
      outputs_.insert(&RootOf(output));
      visit(RootOf(output));
    }
    for (size_t next = 0; next < order_.size(); ++next) {  // NOLINT(modernize-loop-convert)
      const Primitive* reader = order_[next];
      for (const Term& input : reader->inputs) {
        fusion_.readers[&RootOf(input)].push_back(reader);
        visit(RootOf(input));
      }
    }
    std::ranges::sort(order_, {}, &Primitive::serial);
  }

  Fusion Run() && {
    for (const Primitive* primitive : order_) {
      CurrentContext().ThrowIfStopped();
      Place(*primitive);
    }
    for (size_t index = 0; index < fusion_.groups.size(); ++index) {
      for (Member& member : fusion_.groups[index].members) {
        member.escapes =
            outputs_.contains(member.primitive) ||
            std::ranges::any_of(fusion_.readers[member.primitive], [&](const Primitive* reader) {
              return group_of_.at(reader) != index;
            });
      }
    }
    return std::move(fusion_);
  }

 private:
  // A primitive and the maps that wait for it, as they would be in some group.
  using Cone = std::vector<Member>;

  void Place(const Primitive& primitive) {
    if (primitive.kind == Kind::kInput || primitive.kind == Kind::kConstant) return;
    Group own = GroupOf(primitive);
    if (primitive.kind == Kind::kMap || primitive.kind == Kind::kReduce) {
      Cone cone;
      Gather(primitive, own.members[0].domain, own.extents, cone);
      own.members = std::move(cone);
      if (Join(own.members)) return;
      if (own.members.size() < most_members_ / 4 && MayWait(primitive)) {
        waiting_.insert(&primitive);
        return;
      }
    }
    fusion_.groups.push_back(std::move(own));
    Settle(fusion_.groups.size() - 1);
  }

  void Settle(size_t group) {
    for (const Member& member : fusion_.groups[group].members) {
      group_of_[member.primitive] = group;
      waiting_.erase(member.primitive);
    }
  }

  // Whether a map can go wherever its only reader goes.
  bool MayWait(const Primitive& primitive) {
    const std::vector<const Primitive*>& readers = fusion_.readers[&primitive];
    if (primitive.kind != Kind::kMap || outputs_.contains(&primitive)) return false;
    const Primitive& reader = *readers[0];
    if ((reader.kind != Kind::kMap && reader.kind != Kind::kReduce) ||
        reader.inputs.size() > most_members_ / 4 ||
        std::ranges::count(readers, &reader) != std::ssize(readers) ||
        !Same(ElementCount(DomainOf(reader)), ElementCount(primitive.shape)))
      return false;
    const Group group = GroupOf(reader);
    MaybeMap first;
    return std::ranges::all_of(reader.inputs, [&](const Term& input) {
      if (&RootOf(input) != &primitive) return true;
      const MaybeMap map = ToRoot(input, group.members[0].domain, group.extents);
      if (!first) first = map;
      return map && map == first && IsTidy(*map, group.extents, primitive.shape) &&
             Same(Reach(*map, group.extents), ElementCount(primitive.shape));
    });
  }

  bool Gather(const Primitive& primitive, const AxisMap& domain, const Sizes& extents, Cone& cone) {
    for (const Term& input : primitive.inputs) {
      const Primitive& root = RootOf(input);
      if (!waiting_.contains(&root) || std::ranges::count(cone, &root, &Member::primitive) > 0)
        continue;
      const MaybeMap map = ToRoot(input, domain, extents);
      if (!map || !Gather(root, *map, extents, cone)) return false;
    }
    cone.push_back({&primitive, domain, WithoutUnitAxes(domain, primitive.shape)});
    return true;
  }

  // The member of this group that a term shows, or null.
  const Member* Find(size_t group, const Term& term) const {
    const std::vector<Member>& members = fusion_.groups[group].members;
    const auto found = std::ranges::find(members, &RootOf(term), &Member::primitive);
    return found == members.end() ? nullptr : &*found;
  }

  // Only the last group that a cone reads has all its inputs in time.
  bool Join(const Cone& cone) {
    std::optional<size_t> last;
    for (const Member& member : cone) {
      for (const Term& input : member.primitive->inputs) {
        const auto found = group_of_.find(&RootOf(input));
        if (found != group_of_.end()) last = std::max(last.value_or(0), found->second);
      }
    }
    if (!last) return false;
    const Group& group = fusion_.groups[*last];
    const Primitive& primitive = *cone.back().primitive;
    const Kind kind = group.members[0].primitive->kind;
    if ((kind != Kind::kMap && kind != Kind::kReduce &&
         (kind != Kind::kContract || primitive.kind != Kind::kMap)) ||
        group.members.size() + cone.size() > most_members_)
      return false;
    return std::ranges::any_of(primitive.inputs, [&](const Term& input) {
      const Member* member = Find(*last, input);
      const MaybeMap map = member ? FromRoot(input, member->result, group.extents) : std::nullopt;
      return map && JoinAs(primitive, WithReducedAxes(*map, group, DomainOf(primitive)), *last);
    });
  }

  bool JoinAs(const Primitive& primitive, const AxisMap& domain, size_t index) {
    Group& group = fusion_.groups[index];
    Cone cone;
    if (!Same(Reach(domain, group.extents), ElementCount(DomainOf(primitive))) ||
        !Gather(primitive, domain, group.extents, cone))
      return false;
    // It has a value either for each element, or for each row.
    std::vector<bool> missing;
    for (const AxisStep& to : cone.back().result) missing.push_back(to.axis < 0);
    const auto none = [](const std::vector<bool>& axes) {
      return std::ranges::count(axes, true) == 0;
    };
    if (primitive.kind == Kind::kReduce) {
      if (!Same(Reach(domain, group.extents), ElementCount(group.extents))) return false;
      if (!none(group.reduced) && missing != group.reduced) return false;
    } else if (!none(missing) && missing != group.reduced) {
      return false;
    }
    for (const Member& member : cone) {
      for (const Term& input : member.primitive->inputs) {
        const Member* source = Find(index, input);
        if (source && ToRoot(input, member.domain, group.extents) != source->result) return false;
      }
    }
    if (primitive.kind == Kind::kReduce) group.reduced = missing;
    group.members.insert(group.members.end(), cone.begin(), cone.end());
    Settle(index);
    return true;
  }

  const size_t most_members_;
  std::vector<const Primitive*> order_;
  std::unordered_set<const Primitive*> outputs_;
  std::unordered_set<const Primitive*> waiting_;
  std::unordered_map<const Primitive*, size_t> group_of_;
  Fusion fusion_;
};

}  // namespace

Group GroupOf(const Primitive& primitive) {
  const Sizes& shape = DomainOf(primitive);
  Group group;
  AxisMap domain;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    group.extents.push_back(shape[axis]);
    group.reduced.push_back(primitive.shape[axis] == 1);
    domain.push_back({axis, 1});
  }
  group.members = {{&primitive, domain, WithoutUnitAxes(domain, primitive.shape), true}};
  return group;
}

Fusion Fuse(const ops::Terms& outputs, size_t most_members) {
  return Fuser(outputs, most_members).Run();
}

}  // namespace einloom::model
