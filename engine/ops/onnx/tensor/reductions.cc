// Operators that combine the elements along axes.
#include <algorithm>

#include "engine/ops/onnx/tensor/functions.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

using X = const Scalar&;

// It keeps the axes, and may give another type than x has.
using Reducer = Term (*)(const Term& x, const Axes& axes);

Definition Reducing(Reducer reducer) {
  const auto define = [reducer](const TypedNode& node) {
    Axes axes = AxesOf(ListOf(node, "axes", 1), node[0].rank());
    if (axes.empty() && !Flag(node, "noop_with_empty_axes")) axes = AxesBetween(0, node[0].rank());
    std::ranges::sort(axes);
    axes.erase(std::ranges::unique(axes).begin(), axes.end());
    return Terms{Reshape(Cast(reducer(node[0], axes), node.results[0].dtype), node.shape())};
  };
  return {.kind = Kind::kReduction, .define = define, .known = {1}};
}

template <Reduction kReduction>
Term Plain(const Term& x, const Axes& axes) {
  return Reduce(kReduction, x, axes);
}

Term Sum(const Term& x, const Axes& axes) { return Reduce(Reduction::kSum, x, axes); }

Term AsFloat(const Term& x) {
  return KindOf(x.dtype()) == DTypeKind::kFloat ? x : Cast(x, DType::kFloat64);
}

Term Mean(const Term& x, const Axes& axes) {
  Size count = 1;
  for (const int axis : axes) count *= x.size(axis);
  // A narrow integer may hold neither the sum nor the count.
  const bool narrow = KindOf(x.dtype()) == DTypeKind::kInteger && ElementSize(x.dtype()) < 8;
  const Term sum = Sum(narrow ? Cast(x, DType::kInt64) : x, axes);
  return sum / Cast(SizeTerm(count), sum.dtype());
}

Term L1(const Term& x, const Axes& axes) {
  return Sum(Map([](X each) { return Abs(each); }, x), axes);
}

Term SumSquare(const Term& x, const Axes& axes) {
  return Sum(Map([](X each) { return each * each; }, x), axes);
}

Term L2(const Term& x, const Axes& axes) {
  return Map([](X sum) { return Sqrt(sum); }, SumSquare(AsFloat(x), axes));
}

Term LogSum(const Term& x, const Axes& axes) {
  return Map([](X sum) { return Log(sum); }, Sum(AsFloat(x), axes));
}

Term LogSumExp(const Term& input, const Axes& axes) {
  const Term x = AsFloat(input);
  // With the greatest taken off nothing overflows, but taking off an infinity would give NaN.
  const Term shift = Map([](X most) { return Select(Abs(most) < kInfinity, most, 0); },
                         Reduce(Reduction::kMax, x, axes));
  return LogSum(Map([](X each, X most) { return Exp(each - most); }, x, shift), axes) + shift;
}

// Two reductions: one finds the best value, and the other the first or last place that has it.
template <Reduction kBest>
Term PlaceOfBest(const TypedNode& node) {
  const Term& x = node[0];
  const int axis = AxisOf(node.Int("axis"), x.rank());
  const bool last = Flag(node, "select_last_index");
  const Term nowhere = SizeTerm(last ? Size(-1) : x.size(axis));
  const Term places = Map(
      [](X each, X best, X place, X none) {
        // NOLINTNEXTLINE(misc-redundant-expression): it finds NaN.
        return Select(each == best || each != each, place, none);
      },
      x, Reduce(kBest, x, {axis}), Positions(x.rank(), axis, x.size(axis)), nowhere);
  return Reduce(last ? Reduction::kMax : Reduction::kMin, places, {axis}, Flag(node, "keepdims"));
}

}  // namespace

void AddReductions(Definitions& all) {
  all["ReduceSum"] = Reducing(Sum);
  all["ReduceProd"] = Reducing(Plain<Reduction::kProduct>);
  all["ReduceMax"] = Reducing(Plain<Reduction::kMax>);
  all["ReduceMin"] = Reducing(Plain<Reduction::kMin>);
  all["ReduceMean"] = Reducing(Mean);
  all["ReduceL1"] = Reducing(L1);
  all["ReduceL2"] = Reducing(L2);
  all["ReduceSumSquare"] = Reducing(SumSquare);
  all["ReduceLogSum"] = Reducing(LogSum);
  all["ReduceLogSumExp"] = Reducing(LogSumExp);
  all["ArgMax"] = {Kind::kReduction, Single(PlaceOfBest<Reduction::kMax>)};
  all["ArgMin"] = {Kind::kReduction, Single(PlaceOfBest<Reduction::kMin>)};
}

}  // namespace einloom::ops::tensor
