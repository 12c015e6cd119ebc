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
#include "engine/ranges/terms/follow_recipe.h"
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
AbstractTensor BlocksAt(const Sight& sight, const Shape& frame, const Premises& premises) {
  if (sight.root->kind != Kind::kConstant || ElementCount(frame) >= ElementCount(sight.root->shape))
    return View(premises.blocks_of(*sight.root), frame, sight.axes, sight.origin,
                premises.max_blocks);
  Tensor view = sight.root->tensor;
  view.data = static_cast<std::byte*>(view.data) +
              ops::OffsetOf(sight.origin, view.strides) * ElementSize(view.dtype);
  view.strides = ops::StridesAlong(sight.axes, view.strides);
  view.shape = frame;
  return Abstract(view, premises.max_blocks);
}

// Aligns tensors of one shape, and calls `bound` with the Intervals of each block.
template <typename Bound>
AbstractTensor Combine(DType dtype, const Shape& shape, Tensors operands, const Premises& premises,
                       const Bound& bound) {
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

AbstractTensor Follow(const Recipe& recipe, DType dtype, const Shape& shape,
                      const Premises& premises) {
  Tensors operands;
  operands.reserve(recipe.sights.size());
  for (const Sight& sight : recipe.sights) operands.push_back(BlocksAt(sight, shape, premises));
  std::optional<RecipeFollower> follower;
  return Combine(dtype, shape, std::move(operands), premises,
                 [&](std::span<const Interval> givens, int64_t blocks) {
                   if (!follower) follower.emplace(recipe, blocks);
                   return follower->Bound(givens);
                 });
}

AbstractTensor BoundMap(const Primitive& map, const Premises& premises) {
  Formula formula(premises.index, map.shape, premises.hull_of);
  return Follow(RecipeFor(formula.Define(map), formula), map.dtype, map.shape, premises);
}

// A causal mask has too many blocks to keep apart, which hides that each row has a finite score. So
// some single elements of each row are looked at: the first and the last.
void RaiseGreatest(const Primitive& reduce, int axis, const Premises& premises,
                   AbstractTensor& result) {
  const Shape& whole = reduce.inputs[0].shape();
  const Sight operand = premises.index.SightOf(reduce.inputs[0]);
  ops::AxisMap rows(whole.size());
  for (int own = 0; own < std::ssize(whole); ++own) {
    if (reduce.shape[own] > 1) rows[own] = {own, 1};
  }
  Shape last(whole.size());
  last[axis] = whole[axis] - 1;
  for (const Shape& origin : {Shape(whole.size()), last}) {
    Formula formula(premises.index, reduce.shape, premises.hull_of);
    const Formula::Id element = formula.Open(formula.Of(Through(rows, origin, operand)));
    const AbstractTensor probe =
        Follow(RecipeFor(element, formula), reduce.dtype, reduce.shape, premises);
    result = Combine(reduce.dtype, reduce.shape, {result, probe}, premises,
                     [](std::span<const Interval> x, int64_t /*blocks*/) {
                       Interval allowed = x[0];
                       if (!x[1].below) allowed = {x[1].lo, kInfinity, false, true, true};
                       return Meet(x[0], allowed);
                     });
  }
}

AbstractTensor BoundReduction(const Primitive& reduce, const Premises& premises) {
  const Term& x = reduce.inputs[0];
  AbstractTensor result =
      Reduce(reduce.reduction, BlocksOf(x, premises, premises.max_blocks), reduce.shape);
  if (KindOf(x.dtype()) != DTypeKind::kFloat) return result;
  ops::Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) != reduce.shape[axis]) axes.push_back(axis);
  }
  if (reduce.reduction == ops::Reduction::kMax && Hull(result).below)
    RaiseGreatest(reduce, axes.back(), premises, result);
  if (reduce.reduction != ops::Reduction::kSum) return result;

  Formula formula(premises.index, x.shape(), premises.hull_of);
  const Formula::Id element = formula.Of(x);
  if (formula.Hull(element).Least() < 0) return result;
  Interval allowed{ReachedAlong(formula, element, axes).value_or(0), kInfinity, false, true, true};
  const double error = RoundingError(
      static_cast<double>(x.count()) / static_cast<double>(ElementCount(reduce.shape)) + 1,
      x.dtype());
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
    count *= static_cast<double>(shares.size(axis));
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
      View(SplitBy(each, splits), product.shape, AxesWith(expression.output, others),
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
    } else {
      blocks[i] = BlocksOf(input, premises, kRoomForWindows * premises.max_blocks);
      factors[i].blocks = &blocks[i];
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
  if (source.IsConstant()) return Gather(source.tensor(), Pointers(indices), premises.max_blocks);
  return Gather(BlocksOf(source, premises, premises.max_blocks), Pointers(indices),
                premises.max_blocks);
}

}  // namespace

AbstractTensor BlocksOf(const Term& term, const Premises& premises, int64_t max_blocks) {
  const Primitive& primitive = term.primitive();
  if (primitive.kind != Kind::kView) return premises.blocks_of(primitive);
  return View(premises.blocks_of(primitive.inputs[0].primitive()), primitive.shape, primitive.axes,
              primitive.origins[0], max_blocks);
}

Tensors BoundPrimitive(const Primitive& primitive, const Premises& premises) {
  const int64_t cap = premises.max_blocks;
  Tensors results(1);
  if (primitive.kind == Kind::kMap) {
    results[0] = BoundMap(primitive, premises);
  } else if (IsComplex(primitive.dtype)) {
    results[0] = Uniform(primitive.dtype, primitive.shape, Anything(primitive.dtype));
  } else if (primitive.kind == Kind::kReduce) {
    results[0] = Compact(BoundReduction(primitive, premises), cap);
  } else if (primitive.kind == Kind::kContract) {
    results[0] = BoundProduct(primitive, premises);
  } else if (primitive.kind == Kind::kGather) {
    results[0] = BoundGather(primitive, premises);
  } else {
    const Tensors inputs = BlocksOfAll(primitive.inputs, premises);
    if (primitive.kind == Kind::kOpaque) return BoundKernel(primitive, Pointers(inputs), cap);
    results[0] = primitive.kind == Kind::kReshape
                     ? Reshape(inputs[0], primitive.shape, cap)
                     : Assemble(primitive.shape, Pointers(inputs),
                                {primitive.origins.begin(), primitive.origins.end()}, cap);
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
