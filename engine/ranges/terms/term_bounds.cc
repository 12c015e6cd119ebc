#include "engine/ranges/terms/term_bounds.h"

#include <algorithm>
#include <map>

#include "base/call_scope.h"
#include "engine/ranges/requests.h"

namespace einloom::ranges {

using ops::Primitive;
using ops::Term;
using Kind = Primitive::Kind;

namespace {

const Term& Unviewed(const Term& term) {
  return term.primitive().kind == Kind::kView ? term.primitive().inputs[0] : term;
}

// These cost as much as so many blocks.
constexpr double kWorkOfPrimitive = 100;
constexpr double kWorkOfKernel = 10'000;
constexpr double kWorkOfWeight = 1.0 / 16;

double WorkBeyondBlocks(const Primitive& primitive) {
  double work = primitive.kind == Kind::kOpaque ? kWorkOfKernel : 0;
  for (const Term& input : primitive.inputs) {
    if (primitive.kind == Kind::kContract && input.IsConstant())
      work += kWorkOfWeight * static_cast<double>(input.count());
  }
  return work;
}

}  // namespace

Interval Contained(const Interval& interval, DType dtype, Masks masks) {
  if (interval.IsFinite()) return interval;
  Interval result = Meet(interval, AnyNumber(dtype));
  result.below = interval.below &&
                 (masks == Masks::kKeep || (masks == Masks::kKeepIfGiven && interval.causes == 0));
  return result;
}

TermBounds::Pointer TermBounds::Keep(AbstractTensor blocks) {
  constexpr int64_t kEntryBytes = 1024;
  const Interval hull = ranges::Hull(blocks);
  work_ += kWorkOfPrimitive + static_cast<double>(blocks.blocks.size());
  Reservation reservation =
      budget_.Reserve(kEntryBytes + static_cast<int64_t>(blocks.blocks.size() * sizeof(Interval)),
                      "the model's bounds");
  return std::make_shared<const Known>(Known{std::move(blocks), hull, std::move(reservation)});
}

Term TermBounds::Given(AbstractTensor all, AbstractTensor unspoilt) {
  const Sizes shape = all.shape;
  return Given(std::move(all), std::move(unspoilt), shape);
}

Term TermBounds::Given(AbstractTensor all, AbstractTensor unspoilt, const Sizes& shape) {
  Term term = ops::Input(all.dtype, shape);
  if (term.count() == 0) return term;
  Greatest(shape);
  const bool same = all == unspoilt;
  const Pointer first = Keep(std::move(all));
  known_[&term.primitive()] = {{first, same ? first : Keep(std::move(unspoilt))}};
  index_.Add(term);
  return term;
}

const TermBounds::Pointer& TermBounds::Find(const Primitive& primitive, Runs runs) {
  // Constants wait until they are asked for, since products and gathers read their elements.
  if (primitive.kind == Kind::kConstant && !known_.contains(&primitive)) {
    const Pointer kept = Keep(Abstract(primitive.tensor, max_blocks_));
    known_[&primitive] = {{kept, kept}};
  }
  return known_.at(&primitive)[0][runs];
}

Premises TermBounds::PremisesOf(Runs runs) {
  return {index_,
          [this, runs](const Primitive& primitive) -> const AbstractTensor& {
            return Find(primitive, runs)->blocks;
          },
          [this, runs](const Primitive& primitive) { return Find(primitive, runs)->hull; },
          max_blocks_, sizes_};
}

linear::Store TermBounds::AsStore() {
  return {PremisesOf(kAllRuns),
          [this](const Primitive& it) { return Find(it, kAllRuns) == Find(it, kUnspoiltRuns); },
          [this](const Primitive& it, AbstractTensor blocks) {
            known_.at(&it)[0].fill(Keep(std::move(blocks)));
          }};
}

bool TermBounds::IsTightened(const Term& term) const {
  return tightener_.HasTightened(Unviewed(term).primitive());
}

// NOLINTBEGIN(misc-no-recursion): a sum of squares has no product in it.
std::vector<const Primitive*> TermBounds::Update(const Term& term) {
  std::map<uint64_t, Term> unknown;
  std::vector<Term> pending = {term};
  while (!pending.empty()) {
    const Term next = Unviewed(pending.back());
    pending.pop_back();
    const Primitive& primitive = next.primitive();
    if (next.IsConstant() || known_.contains(&primitive) ||
        !unknown.emplace(primitive.serial, next).second)
      continue;
    pending.insert(pending.end(), primitive.inputs.begin(), primitive.inputs.end());
  }
  std::vector<const Primitive*> added;
  for (const auto& [serial, next] : unknown) Bound(next, added);
  return added;
}

void TermBounds::Bound(const Term& term, std::vector<const Primitive*>& added) {
  CurrentContext().ThrowIfStopped();
  const Primitive& primitive = term.primitive();
  index_.Add(term);
  work_ += WorkBeyondBlocks(primitive);
  if (primitive.kind != Kind::kOpaque) added.push_back(&primitive);
  if (primitive.kind == Kind::kResult) {
    known_[&primitive] = {known_.at(&primitive.inputs[0].primitive())[primitive.result]};
    return;
  }
  const Term squares = AsSumOfSquares(primitive, index_);
  if (squares) {
    std::ranges::copy(Update(squares), std::back_inserter(added));
    index_.Identify(term, squares);
  }
  const bool spoilt = std::ranges::any_of(primitive.inputs, [&](const Term& input) {
    const Primitive& root = Unviewed(input).primitive();
    return root.kind != Kind::kConstant && Find(root, kAllRuns) != Find(root, kUnspoiltRuns);
  });
  std::vector<Both> results;
  for (const Runs runs : kBothRuns) {
    if (runs == kUnspoiltRuns && !spoilt) break;
    std::vector<AbstractTensor> blocks =
        squares ? std::vector{Blocks(squares, runs)} : BoundPrimitive(primitive, PremisesOf(runs));
    results.resize(blocks.size());
    for (size_t i = 0; i < blocks.size(); ++i) {
      Both& both = results[i];
      if (runs == kAllRuns || blocks[i] != both[kAllRuns]->blocks)
        both[runs] = Keep(std::move(blocks[i]));
      both[kUnspoiltRuns] = both[runs];
    }
  }
  known_[&primitive] = std::move(results);
  tightener_.Review(primitive);
}
// NOLINTEND(misc-no-recursion)

AbstractTensor TermBounds::Blocks(const Term& term, Runs runs) {
  if (term.IsConstant()) return Abstract(term.tensor(), max_blocks_);
  return BlocksOf(term, PremisesOf(runs), max_blocks_);
}

Interval TermBounds::Hull(const Term& term, Runs runs) {
  if (term.IsConstant()) return ranges::Hull(Abstract(term.tensor(), 1));
  if (term.primitive().kind == Kind::kView) return ranges::Hull(Blocks(term, runs));
  return Find(term.primitive(), runs)->hull;
}

Term TermBounds::AsConstant(const Term& term) {
  if (term.IsConstant()) return term;
  const AbstractTensor blocks = Blocks(term, kAllRuns);
  if (!std::ranges::all_of(blocks.blocks, &Interval::IsPoint)) return {};
  const Shape shape = term.shape();  // Fixes it.
  if (blocks.blocks.size() == 1) return ops::Full(term.dtype(), shape, blocks.blocks[0].lo);
  if (term.count() > kMostBlocks) return {};
  Splits each(term.rank());
  for (int axis = 0; axis < term.rank(); ++axis) {
    for (int64_t start = 0; start < term.size(axis); ++start) each[axis].push_back(start);
  }
  std::vector<double> numbers;
  for (const Interval& point : SplitBy(blocks, each).blocks) numbers.push_back(point.lo);
  return ops::Constant(term.dtype(), shape, numbers);
}

void TermBounds::Excuse(const Primitive& primitive) {
  Both& both = known_.at(&primitive)[0];
  if (both[kAllRuns] != both[kUnspoiltRuns] || !both[kAllRuns]->hull.below) return;
  AbstractTensor blocks = both[kAllRuns]->blocks;
  for (Interval& block : blocks.blocks) {
    if (!block.above && !block.nan) block.causes = 0;
  }
  both.fill(Keep(std::move(blocks)));
}

void TermBounds::Contain(const Primitive& primitive, Masks masks) {
  if (primitive.kind == Kind::kConstant) return;
  Pointer& unspoilt = known_.at(&primitive)[0][kUnspoiltRuns];
  if (unspoilt->hull.IsFinite()) return;
  AbstractTensor blocks = unspoilt->blocks;
  for (Interval& block : blocks.blocks) block = Contained(block, blocks.dtype, masks);
  if (blocks != unspoilt->blocks) unspoilt = Keep(std::move(blocks));
}

}  // namespace einloom::ranges
