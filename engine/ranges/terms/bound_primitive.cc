#include "engine/ranges/terms/bound_primitive.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/call_scope.h"
#include "engine/ranges/kernel_bounds.h"
#include "engine/ranges/moves.h"
#include "engine/ranges/products.h"
#include "engine/ranges/requests.h"
#include "engine/ranges/sizes/prefixes.h"
#include "engine/ranges/terms/follow_recipe.h"
#include "engine/ranges/terms/open_means.h"
#include "engine/ranges/terms/shifts.h"

namespace einloom::ranges {
namespace {

using ops::Primitive;
using ops::Term;
using Kind = Primitive::Kind;
using Tensors = std::vector<AbstractTensor>;

// A convolution's windows have blocks for each tap, which the product sums away.
constexpr int64_t kRoomForWindows = 4;

std::vector<const AbstractTensor*> Pointers(const Tensors& tensors) {
  std::vector<const AbstractTensor*> pointers;
  pointers.reserve(tensors.size());
  for (const AbstractTensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

Tensors BlocksOfAll(std::span<const Term> terms, const Premises& premises) {
  Tensors all;
  all.reserve(terms.size());
  for (const Term& term : terms) all.push_back(BlocksOf(term, premises, premises.max_blocks));
  return all;
}

// A view of a constant is made from its elements, which are finer than its blocks.
AbstractTensor BlocksAt(const Sight& sight, const Sizes& frame, const Premises& premises) {
  const Primitive& root = *sight.root;
  const Window window{frame, sight.axes, sight.origin};
  if (root.elements.size() == 1)
    return RepeatSize(root.elements[0], root.dtype, frame, premises.sizes, premises.max_blocks);
  if (root.kind == Kind::kConstant &&
      ElementCount(frame.Examples()) < ElementCount(root.tensor.shape)) {
    if (const std::optional<Tensor> view = ElementsAt(root.tensor, window))
      return Abstract(*view, premises.max_blocks);
  }
  return ViewOpen(premises.blocks_of(root), window, premises.sizes, premises.max_blocks);
}

// Aligns tensors of one shape, and calls `bound` with the Intervals of each block.
template <typename Bound>
AbstractTensor Combine(DType dtype, const Sizes& frame, Tensors operands, const Premises& premises,
                       const Bound& bound) {
  const Shape shape = frame.Examples();
  constexpr size_t kBlocksBetweenPolls = 1024;
  if (operands.empty()) operands.push_back(Uniform(dtype, shape, {}));
  AbstractTensor result{dtype, shape, CommonSplits(Pointers(operands), premises.max_blocks)};
  for (AbstractTensor& operand : operands) {
    if (operand.splits != result.splits) operand = SplitBy(operand, result.splits);
  }
  result.blocks.resize(operands[0].blocks.size());
  std::vector<Interval> givens(operands.size());
  for (size_t block = 0; block < result.blocks.size(); ++block) {
    if (block % kBlocksBetweenPolls == 0) CurrentContext().ThrowIfStopped();
    for (size_t i = 0; i < operands.size(); ++i) givens[i] = operands[i].blocks[block];
    result.blocks[block] = bound(givens, std::ssize(result.blocks));
  }
  return Compact(std::move(result), premises.max_blocks);
}

// `operands` has the blocks of the recipe's sights.
AbstractTensor Follow(const Recipe& recipe, DType dtype, const Sizes& shape, Tensors operands,
                      const Premises& premises) {
  std::optional<RecipeFollower> follower;
  return Combine(dtype, shape, std::move(operands), premises,
                 [&](std::span<const Interval> givens, int64_t blocks) {
                   if (!follower) follower.emplace(recipe, blocks);
                   return follower->Bound(givens);
                 });
}

AbstractTensor BoundMap(const Primitive& map, const Premises& premises) {
  Formula formula(premises.index, map.shape, premises.hull_of);
  const Formula::Id element = formula.Define(map);
  const Recipe recipe = RecipeFor(element, formula);
  Tensors operands;
  operands.reserve(recipe.sights.size());
  for (const Sight& sight : recipe.sights) operands.push_back(BlocksAt(sight, map.shape, premises));
  AbstractTensor result = Follow(recipe, map.dtype, map.shape, std::move(operands), premises);
  const std::optional<AbstractTensor> mean = BoundOpenMean(formula, element, premises);
  if (!mean) return result;
  return Combine(map.dtype, map.shape, {result, *mean}, premises,
                 [](std::span<const Interval> x, int64_t /*blocks*/) {
                   return x[0].IsFinite() ? Meet(x[0], x[1]) : x[0];
                 });
}

// The same elements in the part of an open join that has them in every run, if there is one.
Sight IntoPart(const Sight& sight, const Sizes& frame, const Premises& premises) {
  const Primitive& whole = *sight.root;
  if (whole.kind != Kind::kAssemble || whole.shape.IsFixed()) return sight;
  for (size_t part = 0; part < whole.inputs.size(); ++part) {
    Sizes origin = sight.origin;
    bool inside = true;
    for (int axis = 0; axis < std::ssize(origin) && inside; ++axis) {
      origin[axis] -= whole.origins[part][axis];
      const std::optional<Reach> reach = ReachOf({frame, sight.axes, origin}, axis);
      inside = reach && premises.sizes.Span(reach->first).lo >= 0 &&
               premises.sizes.Span(whole.inputs[part].size(axis) - reach->last).lo > 0;
    }
    if (inside) return Through(sight.axes, origin, premises.index.SightOf(whole.inputs[part]));
  }
  return sight;
}

// Bounds a map anew on a few of its elements, where its own blocks were merged. A mask is made by
// several maps, so `maps_left` earlier ones are treated likewise.
// NOLINTNEXTLINE(misc-no-recursion): that limits it.
AbstractTensor BoundClosely(const Sight& seen, const Sizes& frame, const Premises& premises,
                            int& maps_left) {
  const Sight sight = IntoPart(seen, frame, premises);
  Formula formula(premises.index, frame, premises.hull_of);
  const Recipe recipe = RecipeFor(formula.Open(formula.Of(sight)), formula);
  Tensors operands;
  operands.reserve(recipe.sights.size());
  for (const Sight& operand : recipe.sights) {
    const bool opens = operand.root->kind == Kind::kMap;
    operands.push_back(opens && maps_left-- > 0 ? BoundClosely(operand, frame, premises, maps_left)
                                                : BlocksAt(operand, frame, premises));
  }
  AbstractTensor result = Follow(recipe, sight.root->dtype, frame, std::move(operands), premises);
  // Its own blocks may know that a suspect stayed finite.
  return Combine(result.dtype, frame, {BlocksAt(sight, frame, premises), result}, premises,
                 [](std::span<const Interval> x, int64_t /*blocks*/) { return Meet(x[0], x[1]); });
}

// A causal mask has too many blocks to keep apart, which hides that each row has a finite score. So
// some single elements of each row are looked at: the first and the last. A pool's padding has no
// fixed place if the size is open, so there the middle of each window is looked at too.
void RaiseGreatest(const Primitive& reduce, int axis, const Premises& premises,
                   AbstractTensor& result) {
  constexpr int kMostMaps = 32;
  const Sizes& whole = reduce.inputs[0].shape();
  const Sight operand = premises.index.SightOf(reduce.inputs[0]);
  ops::AxisMap rows(whole.size());
  for (int own = 0; own < std::ssize(whole); ++own) {
    if (reduce.shape[own].example() > 1) rows[own] = {own, 1};
  }
  std::vector<Sizes> origins(2, Sizes(whole.size()));
  origins[1][axis] = whole[axis] - 1;
  if (operand.root->kind == Kind::kAssemble && !operand.root->shape.IsFixed()) {
    Sizes& middle = origins.emplace_back(whole.size());
    for (size_t own = 0; own < whole.size(); ++own) {
      if (rows[own].axis < 0) middle[own] = FloorDiv(whole[own] - 1, 2);
    }
  }
  for (const Sizes& origin : origins) {
    int maps_left = kMostMaps;
    const AbstractTensor probe =
        BoundClosely(Through(rows, origin, operand), reduce.shape, premises, maps_left);
    result = Combine(reduce.dtype, reduce.shape, {result, probe}, premises,
                     [](std::span<const Interval> x, int64_t /*blocks*/) {
                       Interval allowed = x[0];
                       if (!x[1].below) allowed = {x[1].lo, kInfinity, false, true, true};
                       return Meet(x[0], allowed);
                     });
  }
}

// An operand that changes nothing. The first element is never absent, so no result is infinite.
Interval NeutralOf(ops::Reduction reduction) {
  if (reduction == ops::Reduction::kMax) return Point(-kInfinity);
  if (reduction == ops::Reduction::kMin) return Point(kInfinity);
  return Point(reduction == ops::Reduction::kSum ? 0 : 1);
}

AbstractTensor BoundReduction(const Primitive& reduce, const Premises& premises) {
  const Term& x = reduce.inputs[0];
  AbstractTensor each = BlocksOf(x, premises, premises.max_blocks);
  ops::Axes axes;
  double count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (Same(x.size(axis), reduce.shape[axis])) continue;
    axes.push_back(axis);
    count *= static_cast<double>(each.shape[axis]);
    each = FillAbsent(std::move(each), axis, x.size(axis), NeutralOf(reduce.reduction),
                      premises.sizes);
  }
  AbstractTensor result = Reduce(reduce.reduction, each, reduce.shape.Examples());
  if (KindOf(x.dtype()) != DTypeKind::kFloat || axes.empty()) return result;
  if (reduce.reduction == ops::Reduction::kMax && Hull(result).below)
    RaiseGreatest(reduce, axes.back(), premises, result);
  if (reduce.reduction != ops::Reduction::kSum) return result;

  Formula formula(premises.index, x.shape(), premises.hull_of);
  const Formula::Id element = formula.Of(x);
  if (formula.Hull(element).Least() < 0) return result;
  Interval allowed{ReachedAlong(formula, element, axes).value_or(0), kInfinity, false, true, true};
  const double error = RoundingError(count + 1, x.dtype());
  if (const std::optional<Interval> total = TotalAlong(formula, element, axes)) {
    allowed.lo = std::max(allowed.lo, RoundDown(total->lo * (1 - error), x.dtype()));
    allowed.hi = RoundUp(total->hi * (1 + error), x.dtype());
    allowed.above = std::isinf(allowed.hi);
  }
  for (Interval& block : result.blocks) block = Meet(block, allowed);
  return result;
}

bool HasRepeats(const Labels& labels) {
  return std::set(labels.begin(), labels.end()).size() != labels.size();
}

// For each of `labels`, a step along the axis that has it among `own`.
ops::AxisMap AxesWith(const Labels& labels, const Labels& own) {
  ops::AxisMap axes(labels.size());
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    const auto found = std::ranges::find(own, labels[axis]);
    if (found != own.end()) axes[axis] = {static_cast<int>(found - own.begin()), 1};
  }
  return axes;
}

// Where one factor holds shares of a whole, as attention's weights do, the product is a weighted
// mean of the other's elements.
void BoundWeightedMean(const Primitive& product, size_t side, const Premises& premises,
                       AbstractTensor& result) {
  const Expression& expression = product.expression;
  const Term& shares = product.inputs[side];
  const Term& values = product.inputs[1 - side];
  const Labels& own = expression.inputs[side];
  const Labels& others = expression.inputs[1 - side];
  if (shares.IsConstant() || HasRepeats(own) || HasRepeats(others)) return;
  const auto is_summed = [&](Label label) {
    return expression.extents[label] > 1 && std::ranges::count(expression.output, label) == 0;
  };
  ops::Axes axes;
  double count = 1;
  for (int axis = 0; axis < shares.rank(); ++axis) {
    if (!is_summed(own[axis])) continue;
    axes.push_back(axis);
    count *= static_cast<double>(shares.size(axis).example());
  }
  if (axes.empty() || std::ranges::any_of(others, [&](Label label) {
        return is_summed(label) && std::ranges::count(own, label) == 0;
      }))
    return;
  Formula formula(premises.index, shares.shape(), premises.hull_of);
  const std::optional<Interval> total = TotalAlong(formula, formula.Of(shares), axes);
  if (!total) return;

  const AbstractTensor each = values.IsConstant() ? Abstract(values.tensor(), kMostBlocks)
                                                  : BlocksOf(values, premises, premises.max_blocks);
  Splits splits = each.splits;
  for (size_t axis = 0; axis < others.size(); ++axis) {
    if (is_summed(others[axis])) splits[axis] = {0};
  }
  const AbstractTensor spans =
      View(SplitBy(each, splits), product.shape.Examples(), AxesWith(expression.output, others),
           Shape(others.size()), premises.max_blocks);
  const DType dtype = product.dtype;
  const bool spoilt = formula.Hull(formula.Of(shares)).nan;
  const double relative = RoundingError(count + 4, dtype) * total->hi;
  const auto tighten = [&](std::span<const Interval> x, int64_t /*blocks*/) {
    const Interval& span = x[1];
    const double error = relative * span.Magnitude() + 2 * count * FormatOf(dtype).tiny;
    const double lo = RoundDown(span.lo * (span.lo < 0 ? total->hi : total->lo) - error, dtype);
    const double hi = RoundUp(span.hi * (span.hi > 0 ? total->hi : total->lo) + error, dtype);
    if (span.below || span.above || !span.HasNumbers() || !std::isfinite(lo) || !std::isfinite(hi))
      return x[0];
    return Meet(x[0], {.lo = lo, .hi = hi, .nan = span.nan || spoilt});
  };
  result = Combine(dtype, product.shape, {result, spans}, premises, tighten);
}

AbstractTensor BoundProduct(const Primitive& product, const Premises& premises) {
  Tensors blocks(product.inputs.size());
  std::vector<Factor> factors(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Term& input = product.inputs[i];
    if (input.IsConstant()) {
      factors[i].constant = &input.tensor();
      continue;
    }
    blocks[i] = BlocksOf(input, premises, kRoomForWindows * premises.max_blocks);
    factors[i].blocks = &blocks[i];
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (std::ranges::count(product.expression.output, product.expression.inputs[i][axis]) == 0)
        blocks[i] =
            FillAbsent(std::move(blocks[i]), axis, input.size(axis), Point(0), premises.sizes);
    }
  }
  AbstractTensor result = Contract(product.expression, factors, premises.max_blocks);
  if (factors.size() == 2 && KindOf(product.dtype) == DTypeKind::kFloat) {
    for (const size_t side : {0, 1}) BoundWeightedMean(product, side, premises, result);
  }
  return result;
}

AbstractTensor BoundGather(const Primitive& gather, const Premises& premises) {
  const Term& source = gather.inputs[0];
  const Tensors indices = BlocksOfAll(std::span(gather.inputs).subspan(1), premises);
  // A negative index counts from an end that may move.
  ops::Axes moving;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    if (!source.size(axis).IsFixed() && Hull(indices[axis]).lo < 0) moving.push_back(axis);
  }
  if (const std::optional<Tensor> table = moving.empty() ? ElementsOf(source) : std::nullopt)
    return Gather(*table, Pointers(indices), premises.max_blocks);
  AbstractTensor blocks = BlocksOf(source, premises, premises.max_blocks);
  for (const int axis : moving) blocks = MergeAxis(blocks, axis);
  return Gather(blocks, Pointers(indices), premises.max_blocks);
}

// The blocks of each have its examples as their shape, which therefore have to be the greatest
// sizes. Only a part of a join may shrink as the sizes grow, as padding to a fixed length does.
void RequireGreatest(const Primitive& primitive) {
  Greatest(primitive.shape);
  if (primitive.kind == Kind::kAssemble) return;
  for (const Term& input : primitive.inputs) Greatest(input.shape());
}

// A kernel's IR is made for one shape.
void FixShapes(const Primitive& kernel) {
  for (const Term& input : kernel.inputs) static_cast<void>(Shape(input.shape()));
  for (const ops::TermType& result : kernel.results) static_cast<void>(Shape(result.shape));
}

}  // namespace

AbstractTensor BlocksOf(const Term& term, const Premises& premises, int64_t max_blocks) {
  const Primitive& primitive = term.primitive();
  if (primitive.kind != Kind::kView) return premises.blocks_of(primitive);
  if (const std::optional<Tensor> elements = ElementsOf(term))
    return Abstract(*elements, max_blocks);
  return ViewOpen(premises.blocks_of(primitive.inputs[0].primitive()),
                  {primitive.shape, primitive.axes, primitive.origins[0]}, premises.sizes,
                  max_blocks);
}

Tensors BoundPrimitive(const Primitive& primitive, const Premises& premises) {
  const int64_t cap = premises.max_blocks;
  RequireGreatest(primitive);
  if (primitive.kind == Kind::kOpaque) FixShapes(primitive);
  Tensors results(1);
  if (primitive.kind == Kind::kMap) {
    results[0] = BoundMap(primitive, premises);
  } else if (IsComplex(primitive.dtype)) {
    results[0] = Uniform(primitive.dtype, primitive.shape.Examples(), Anything(primitive.dtype));
  } else if (primitive.kind == Kind::kReduce) {
    results[0] = Compact(BoundReduction(primitive, premises), cap);
  } else if (primitive.kind == Kind::kContract) {
    results[0] = BoundProduct(primitive, premises);
  } else if (primitive.kind == Kind::kGather) {
    results[0] = BoundGather(primitive, premises);
  } else if (primitive.kind == Kind::kTable) {
    results[0] = BoundTable(primitive, premises.sizes, cap);
  } else {
    Tensors inputs = BlocksOfAll(primitive.inputs, premises);
    if (primitive.kind == Kind::kOpaque) return BoundKernel(primitive, Pointers(inputs), cap);
    results[0] = primitive.kind == Kind::kReshape
                     ? ReshapeOpen(primitive, std::move(inputs[0]), cap)
                     : AssembleOpen(primitive, std::move(inputs), premises.sizes, cap);
  }
  return results;
}

Term AsSumOfSquares(const Primitive& primitive, TermIndex& index) {
  if (primitive.kind != Kind::kContract || primitive.inputs.size() != 2) return {};
  const Expression& expression = primitive.expression;
  const Labels& own = expression.inputs[0];
  Labels all(expression.extents.size());
  std::iota(all.begin(), all.end(), 0);
  const auto sight = [&](size_t i) {
    const Labels& labels = expression.inputs[i];
    return Through(AxesWith(all, labels), Shape(labels.size()), index.SightOf(primitive.inputs[i]));
  };
  const auto is_missing = [&](Label label) {
    return expression.extents[label] > 1 && std::ranges::count(own, label) == 0;
  };
  if (HasRepeats(own) || HasRepeats(expression.inputs[1]) || std::ranges::any_of(all, is_missing) ||
      sight(0) != sight(1))
    return {};
  ops::Axes order;
  for (const ops::AxisStep& kept : AxesWith(expression.output, own)) {
    if (kept.axis >= 0) order.push_back(kept.axis);
  }
  ops::Axes summed;
  for (int axis = 0; axis < std::ssize(own); ++axis) {
    if (std::ranges::count(order, axis) == 0) summed.push_back(axis);
  }
  order.insert(order.end(), summed.begin(), summed.end());
  const Term& x = primitive.inputs[0];
  return Reshape(Permute(Reduce(ops::Reduction::kSum, x * x, summed), order), primitive.shape);
}

}  // namespace einloom::ranges
