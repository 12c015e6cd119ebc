#include "engine/ranges/terms/recipe.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/ranges/terms/shifts.h"

namespace einloom::ranges {
namespace {

using Id = Formula::Id;
using Ids = std::set<Id>;
using Vertex = Formula::Vertex;
using ops::Primitive;

// They keep the search for shared values short in a long chain of maps.
constexpr size_t kMostOpened = 24;
constexpr size_t kMostLeaves = 6;
constexpr size_t kMostOperations = 160;

// The operations under `id`, down to the leaves.
Ids Beneath(const Formula& f, Id id) {
  Ids found = {id};
  std::vector<Id> pending = {id};
  while (!pending.empty()) {
    const Vertex& vertex = f[pending.back()];
    pending.pop_back();
    for (int i = 0; i < vertex.arity; ++i) {
      if (found.insert(vertex.operands[i]).second) pending.push_back(vertex.operands[i]);
    }
  }
  return found;
}

Ids Variables(const Formula& f, Ids ids) {
  std::erase_if(
      ids, [&](Id id) { return !f[id].IsLeaf() || f[id].IsLeafOf(Primitive::Kind::kConstant); });
  return ids;
}

// Whether it lies in [0, 1], or as near to that as an approximate Sigmoid does.
bool IsShare(const Interval& z) {
  constexpr double kMostExcess = 0x1p-10;
  return z.Least() >= -kMostExcess && z.Greatest() <= 1 + kMostExcess;
}

// The a, b and z of (1 - z) * a + z * b.
std::optional<std::array<Id, 3>> AsBlend(Formula& f, const Vertex& sum) {
  for (int way = 0; way < 8 && sum.Is(Op::kAdd); ++way) {
    const Vertex& first = f.Look(sum.operands[way & 1]);
    const Vertex& second = f.Look(sum.operands[1 - (way & 1)]);
    if (!first.Is(Op::kMul) || !second.Is(Op::kMul)) return std::nullopt;
    // The room for rounding is that of the sum's type, and widening casts leave no trace.
    if (first.dtype != sum.dtype || second.dtype != sum.dtype) return std::nullopt;
    const int i = (way >> 1) & 1;
    const int k = way >> 2;
    const Vertex& rest = f.Look(first.operands[i]);
    const Id share = second.operands[k];
    if (rest.Is(Op::kSub) && rest.dtype == sum.dtype && f.Hull(rest.operands[0]) == Point(1) &&
        f.Same(rest.operands[1], share) && IsShare(f.Hull(share)))
      return std::array{first.operands[1 - i], second.operands[1 - k], share};
  }
  return std::nullopt;
}

class Writer {
 public:
  Writer(Id result, Formula& formula) : f_(formula), root_(result), own_(Beneath(f_, root_)) {}

  Recipe Write() && {
    const Ids variables = ChooseOpened();
    StepOf(root_);
    if (variables.size() == 1 && KindOf(f_[*variables.begin()].dtype) == DTypeKind::kFloat &&
        HasSharedValue())
      recipe_.variable = steps_.at(*variables.begin());
    return std::move(recipe_);
  }

 private:
  // Earlier maps are worth opening if all comes from one value, which can then be cut into pieces,
  // or if a choice may rest on a value that its branches use. Returns the variables that are left.
  Ids ChooseOpened() {
    const bool chooses = std::ranges::any_of(own_, [&](Id id) { return f_[id].Is(Op::kSelect); });
    Ids seen = Variables(f_, own_);
    Ids frontier = seen;
    Ids left = seen;
    Ids tried;
    size_t operations = own_.size();
    const auto lateness = [&](Id id) {
      return f_[id].IsLeafOf(Primitive::Kind::kMap) ? f_[id].sight.root->serial : 0;
    };
    while (frontier.size() > 1 && frontier.size() <= kMostLeaves && tried.size() < kMostOpened) {
      const Id latest = *std::ranges::max_element(frontier, {}, lateness);
      if (lateness(latest) == 0) break;
      const Ids beneath = Beneath(f_, f_.Open(latest));
      operations += beneath.size();
      if (operations > kMostOperations) break;
      frontier.erase(latest);
      tried.insert(latest);
      bool shares = false;
      for (const Id id : Variables(f_, beneath)) {
        shares = !seen.insert(id).second || shares;
        if (!tried.contains(id)) frontier.insert(id);
      }
      if (frontier.size() == 1 || (chooses && shares)) {
        opened_ = tried;
        left = frontier;
      }
    }
    return left;
  }

  bool HasSharedValue() const {
    std::vector<bool> used(recipe_.actions.size());
    for (const Recipe::Action& action : recipe_.actions) {
      for (const int operand :
           std::set(action.operands.begin(), action.operands.begin() + action.arity)) {
        if (used[operand] && recipe_.actions[operand].kind != Operation::Kind::kLiteral)
          return true;
        used[operand] = true;
      }
    }
    return false;
  }

  // NOLINTBEGIN(misc-no-recursion): no deeper than the operations are many.
  int StepOf(Id id) {
    if (const auto found = steps_.find(id); found != steps_.end()) return found->second;
    const Vertex& vertex = f_[id];
    Recipe::Action action{vertex};
    for (int i = 0; i < vertex.arity; ++i) action.operands[i] = StepOf(vertex.operands[i]);
    if (opened_.contains(id)) action.operands[action.arity++] = StepOf(f_.Open(id));
    if (vertex.IsLeaf()) {
      action.given = static_cast<int>(recipe_.sights.size());
      recipe_.sights.push_back(vertex.sight);
    } else if (own_.contains(id)) {
      Relate(id, action);
    }
    recipe_.actions.push_back(std::move(action));
    return steps_[id] = static_cast<int>(recipe_.actions.size()) - 1;
  }

  void Relate(Id id, Recipe::Action& action) {
    const Vertex& vertex = f_[id];
    const auto is_literal = [&](int i) {
      return f_[vertex.operands[i]].kind == Operation::Kind::kLiteral;
    };
    if (vertex.arity != 2 || KindOf(vertex.dtype) != DTypeKind::kFloat || is_literal(0) ||
        is_literal(1))
      return;
    action.bound = BoundDifference(f_, id);
    action.radius = BoundQuotient(f_, id);
    if (action.radius) {
      for (int& factor : action.radius->factors) factor = StepOf(factor);
      if (action.radius->centre >= 0) action.radius->centre = StepOf(action.radius->centre);
    }
    if (const auto parts = AsBlend(f_, vertex))
      action.blend = {StepOf((*parts)[0]), StepOf((*parts)[1]), StepOf((*parts)[2])};
  }
  // NOLINTEND(misc-no-recursion)

  Formula& f_;
  const Id root_;
  const Ids own_;
  Ids opened_;
  std::map<Id, int> steps_;
  Recipe recipe_;
};

}  // namespace

Recipe RecipeFor(Id result, Formula& formula) { return Writer(result, formula).Write(); }

}  // namespace einloom::ranges
