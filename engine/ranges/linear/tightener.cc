#include "engine/ranges/linear/tightener.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/call_scope.h"
#include "engine/ranges/linear/substitute.h"
#include "engine/ranges/tensor/grid.h"

namespace einloom::ranges::linear {
namespace {

using ops::Primitive;
using Kind = Primitive::Kind;

// As plan.h counts it, which makes 1e10 about a second of one core.
constexpr double kMostWork = 3e10;
// After so much on suspects that stayed, no more are tried.
constexpr double kMostWaste = 3e9;
// For a suspect that is unlikely to be cleared. It is all that a small model needs.
constexpr double kModestWork = 1e9;
// Bounds that have grown so far did it through many layers, and lines only slow that growth.
constexpr double kRunaway = 0x1p48;
// A revisit costs about this much even where there is nothing to substitute.
constexpr double kWorkOfRevisit = 100'000;

// Whether it is computed from its inputs, in one result, and had no open size when it was bounded.
bool IsComputed(const Primitive& primitive, const Premises& premises) {
  const Kind kind = primitive.kind;
  return (kind == Kind::kMap || kind == Kind::kReduce || kind == Kind::kReshape ||
          kind == Kind::kAssemble || kind == Kind::kGather || kind == Kind::kContract) &&
         HasFixedSizes(primitive) && premises.blocks_of(primitive).shape == Shape(primitive.shape);
}

// No block of it is wider than in `old`, so past the cap it keeps those splits.
AbstractTensor MeetOf(const AbstractTensor& old, const AbstractTensor& next, int64_t max_blocks) {
  Splits splits = old.splits;
  for (size_t axis = 0; axis < splits.size(); ++axis) {
    splits[axis].insert(splits[axis].end(), next.splits[axis].begin(), next.splits[axis].end());
    SortStarts(splits[axis]);
  }
  if (CountBlocks(splits) > static_cast<double>(max_blocks)) splits = old.splits;
  AbstractTensor both = SplitBy(next, splits);
  const std::vector<Interval> before = SplitBy(old, splits).blocks;
  for (size_t i = 0; i < before.size(); ++i) both.blocks[i] = Meet(before[i], both.blocks[i]);
  return Compact(std::move(both), max_blocks);
}

}  // namespace

Tightener::Tightener(Store store, MemoryBudget& budget)
    : store_(std::move(store)), budget_(budget), steps_(store_.premises.index) {}

void Tightener::Review(const Primitive& primitive) {
  steps_.Add(primitive);
  latest_ = std::max(latest_, primitive.serial);
  if (spent_ < kMostWork && wasted_ < kMostWaste && IsFirstSuspect(primitive)) Clear(primitive);
}

bool Tightener::IsClear(const Primitive& primitive) const {
  return primitive.kind == Kind::kConstant ||
         (store_.is_unspoilt(primitive) && store_.premises.hull_of(primitive).causes == 0);
}

bool Tightener::IsFirstSuspect(const Primitive& primitive) const {
  if (!IsComputed(primitive, store_.premises) || !steps_.Varies(primitive)) return false;
  const Causes causes = store_.premises.hull_of(primitive).causes;
  return causes != 0 && (causes & (kNothingKnown | kNanGiven)) == 0 &&
         std::ranges::all_of(primitive.inputs,
                             [&](const ops::Term& input) { return IsClear(SourceOf(input)); });
}

// Whether it combines several values. For any other, intervals lose nothing.
bool Tightener::Mixes(const Primitive& primitive) {
  const Step& step = steps_.Of(primitive);
  return step.kind == Step::Kind::kProduct || step.kind == Step::Kind::kSum ||
         (step.kind == Step::Kind::kMap && step.CountLive() > 1);
}

// In the order of running. Behind the nearest product, it ends at what is likely to forget how
// large its operands were, as a normalisation does.
std::vector<const Primitive*> Tightener::WayTo(const Primitive& suspect) {
  std::vector<const Primitive*> way;
  std::map<uint64_t, const Primitive*, std::greater<>> reached = {{suspect.serial, &suspect}};
  bool behind_product = false;
  for (const auto& [serial, primitive] : reached) {
    Poll();
    const Step::Kind kind = steps_.Of(*primitive).kind;
    const bool multiplies = primitive->kind == Kind::kMap || primitive->kind == Kind::kContract;
    if (behind_product && multiplies && kind == Step::Kind::kNone) continue;
    behind_product = behind_product || kind == Step::Kind::kProduct;
    if (primitive != &suspect) way.push_back(primitive);
    for (const ops::Term& input : primitive->inputs) {
      const Primitive& source = SourceOf(input);
      if (IsComputed(source, store_.premises) && steps_.Varies(source) &&
          !revisited_.contains(&source) && IsClear(source))
        reached.emplace(source.serial, &source);
    }
  }
  std::ranges::reverse(way);
  return way;
}

// Narrower bounds always do something against an overflow. But an operand that has come through a
// square or a Relu since the last product mostly does reach the edge of its domain.
bool Tightener::IsPromising(const Primitive& suspect, const std::vector<const Primitive*>& way) {
  const Premises& premises = store_.premises;
  bool must_be_affine = (premises.hull_of(suspect).causes & ~(kOverflow | kIndeterminate)) != 0;
  for (size_t i = way.size(); i-- > 0;) {
    const Step& step = steps_.Of(*way[i]);
    if (must_be_affine && (step.kind == Step::Kind::kNone || step.bends)) return false;
    if (step.kind == Step::Kind::kProduct) must_be_affine = false;
    if (Mixes(*way[i]) && premises.hull_of(*way[i]).Magnitude() > kRunaway) return false;
  }
  return true;
}

void Tightener::Narrow(const Primitive& primitive, const AbstractTensor& bounds) {
  const AbstractTensor& old = store_.premises.blocks_of(primitive);
  AbstractTensor both = MeetOf(old, bounds, store_.premises.max_blocks);
  if (both == old) return;
  store_.replace(primitive, std::move(both));
  tightened_at_[&primitive] = latest_;
}

// By intervals, if its inputs have been tightened since it was bounded.
void Tightener::CatchUp(const Primitive& primitive) {
  const auto is_newer = [&](const ops::Term& input) {
    const auto found = tightened_at_.find(&SourceOf(input));
    return found != tightened_at_.end() && found->second >= primitive.serial;
  };
  if (std::ranges::any_of(primitive.inputs, is_newer))
    Narrow(primitive, BoundPrimitive(primitive, store_.premises)[0]);
}

void Tightener::Clear(const Primitive& suspect) {
  const Premises& premises = store_.premises;
  const std::vector<const Primitive*> way = WayTo(suspect);
  const auto mixes = [&](const Primitive* primitive) { return Mixes(*primitive); };
  const double start = spent_;
  const double limit =
      IsPromising(suspect, way) ? kMostWork : std::min(kMostWork, start + kModestWork);
  auto waiting = static_cast<double>(std::ranges::count_if(way, mixes));
  for (const Primitive* primitive : way) {
    CurrentContext().ThrowIfStopped();
    revisited_.insert(primitive);
    spent_ += kWorkOfRevisit;
    CatchUp(*primitive);
    if (!mixes(primitive)) continue;
    // Each gets an even share, and one share is kept for the suspects to come.
    const double allowance = (limit - spent_) / (waiting-- + 1);
    if (const std::optional<Plan> plan = PlanFor(*primitive, steps_, premises, allowance, spent_))
      Narrow(*primitive, Substitute(*primitive, *plan, premises, budget_, limit, spent_));
  }
  CatchUp(suspect);
  if (!IsClear(suspect)) wasted_ += spent_ - start;
}

}  // namespace einloom::ranges::linear
