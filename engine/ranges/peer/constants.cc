// A node on constants is computed, and its result stays a constant if every runtime gets the same.
// Otherwise, as for a sum or an Exp, it is bounded like any other node.
#include <algorithm>
#include <cmath>

#include "engine/ranges/peer/rules.h"

namespace einloom::ranges::peer {
namespace {

using ops::Term;
using ops::Terms;

// So many elements are bounded one by one, which shows whether each has only one value. That keeps
// the logarithm of a mask of 512 by 512 a constant, and takes about a tenth of a second.
constexpr int64_t kMostSingleElements = int64_t{1} << 18;

bool IsHalf(const Term& x) { return x && x.dtype() == DType::kFloat16; }

bool HasSmallIntegers(const Term& x) {
  return x.count() <= kMostSingleElements && std::ranges::all_of(x.Reals(), [&](double number) {
           return number == std::floor(number) && std::abs(number) * FormatOf(x.dtype()).unit < 1;
         });
}

bool CastsAlike(const Call& call) {
  const Term& result = call.results[0];
  if (IsHalf(result) && !IsHalf(call.node[0]))
    return !call.around.neighbours.IsDefault(call.op.inputs[0]);
  if (!IsFloat(call.node[0]) || KindOf(result.dtype()) != DTypeKind::kInteger) return true;
  const Interval hull = call.InputHull(0);
  return Contains(AnyNumber(result.dtype()), hull) && hull.hi < FormatOf(result.dtype()).most;
}

bool FoldsAlike(const Call& call) {
  const model::Op* op = &call.op;
  const Term& result = call.results[0];
  if (!result || result.count() == 0) return std::ranges::none_of(call.results, IsFloat);
  if (Is(op, {"Cast", "CastLike"})) return CastsAlike(call);
  // IEEE 754 defines these, but the peer may leave a float16 unrounded.
  if (Is(op, {"Add", "Div", "Mul", "Reciprocal", "Sqrt", "Sub", "Sum"})) return !IsHalf(result);
  // Exporters work out sizes with these.
  if (Is(op, {"Pow", "Range", "ReduceProd"}))
    return !IsFloat(result) || (HasSmallIntegers(call.node[0]) && HasSmallIntegers(result));
  return op->what.definition->kind == ops::Kind::kView || op->what.definition->dynamic ||
         KindOf(result.dtype()) == DTypeKind::kBool ||
         Is(op, {"Abs",
                 "ArgMax",
                 "ArgMin",
                 "Ceil",
                 "Clip",
                 "Constant",
                 "ConstantOfShape",
                 "DequantizeLinear",
                 "EyeLike",
                 "Floor",
                 "Max",
                 "Min",
                 "Mod",
                 "Neg",
                 "OneHot",
                 "QuantizeLinear",
                 "ReduceMax",
                 "ReduceMin",
                 "Relu",
                 "Round",
                 "Shape",
                 "Sign",
                 "Size",
                 "TopK",
                 "Trilu",
                 "Where"});
}

bool HasOneValue(const Interval& x) {
  return x.IsPoint() || (!x.HasNumbers() && int{x.below} + int{x.above} + int{x.nan} == 1);
}

}  // namespace

Terms FoldForBoth(const Call& call, const std::function<Terms(Terms)>& lower,
                  MemoryBudget& budget) {
  if (FoldsAlike(call)) return call.results;
  const int64_t max_blocks = call.around.max_blocks;
  const int64_t fine_blocks = std::max(max_blocks, kMostSingleElements);
  TermBounds fine(fine_blocks, budget, call.around.maker.terms().sizes());
  // All the arithmetic that isn't exact has the first operand in it.
  Terms inputs = call.node.inputs;
  if (call.node.Has(0) && IsFloat(inputs[0]) &&
      std::ranges::count(call.op.what.definition->known, 0) == 0) {
    const AbstractTensor elements = Abstract(inputs[0].tensor(), fine_blocks);
    inputs[0] = fine.Given(elements, elements);
  }
  Terms results = lower(std::move(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i] || results[i].IsConstant()) continue;
    fine.Update(results[i]);
    AbstractTensor blocks = fine.Blocks(results[i], kAllRuns);
    results[i] = call.results[i];
    if (std::ranges::all_of(blocks.blocks, HasOneValue)) continue;
    // The walk takes a constant -Inf for a mask.
    const bool masks = Hull(Abstract(call.results[i].tensor(), 1)).below;
    for (Interval& block : blocks.blocks) {
      if (masks && !block.above && !block.nan) block.causes = 0;
    }
    blocks = Compact(std::move(blocks), max_blocks);
    results[i] = call.around.maker.terms().Given(blocks, blocks);
  }
  return results;
}

}  // namespace einloom::ranges::peer
