#include "engine/ranges/terms/open_means.h"

#include <algorithm>
#include <cmath>

#include "engine/ranges/sizes/prefixes.h"

namespace einloom::ranges {
namespace {

using ops::Primitive;

// Of the count, of the quotient, and of the reciprocal that may stand for that.
constexpr double kFewRoundings = 4;

// The least that a mean of terms of at least `end` comes to. Rounding changes no sign.
double Lowered(double end, double error, DType dtype) {
  const double least = RoundDown(end - std::abs(end) * error - 2 * FormatOf(dtype).tiny, dtype);
  return end >= 0 ? std::max(least, 0.0) : least;
}

}  // namespace

std::optional<AbstractTensor> BoundOpenMean(Formula& f, Formula::Id id, const Premises& premises) {
  const DType dtype = f[id].dtype;
  if (!premises.sizes.HasSymbols() || !f[id].Is(Op::kDiv) || KindOf(dtype) != DTypeKind::kFloat)
    return std::nullopt;
  const Formula::Vertex& sum = f.Look(f[id].operands[0]);
  const Formula::Vertex* divisor = &f.Look(f[id].operands[1]);
  if (divisor->Is(Op::kCast) && divisor->dtype == dtype) divisor = &f.Look(divisor->operands[0]);
  if (!sum.IsLeafOf(Primitive::Kind::kReduce) || sum.dtype != dtype ||
      sum.sight.root->reduction != ops::Reduction::kSum ||
      !divisor->IsLeafOf(Primitive::Kind::kTable) || divisor->sight.root->elements.size() != 1)
    return std::nullopt;

  const Primitive& reduce = *sum.sight.root;
  const ops::Term& x = reduce.inputs[0];
  AbstractTensor means = BlocksOf(x, premises, premises.max_blocks);
  Size count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (Same(x.size(axis), reduce.shape[axis])) continue;
    count *= x.size(axis);
    means = MergeAxis(means, axis);
  }
  if (!Same(count, divisor->sight.root->elements[0])) return std::nullopt;
  means.shape = reduce.shape.Examples();
  const double error = RoundingError(static_cast<double>(count.example()) + kFewRoundings, dtype);
  for (Interval& block : means.blocks) {
    const Interval mean{Lowered(block.lo, error, dtype), 0 - Lowered(-block.hi, error, dtype)};
    const bool finite = block.IsFinite() && std::isfinite(mean.lo) && std::isfinite(mean.hi);
    block = finite && block.HasNumbers() ? mean : Anything(dtype);
  }
  return ViewOpen(means, {f.frame(), sum.sight.axes, sum.sight.origin}, premises.sizes,
                  premises.max_blocks);
}

}  // namespace einloom::ranges
