// Operators that walk along an axis, and carry something from each element to the next.
#include "engine/ops/onnx/tensor/functions.h"
#include "engine/ops/onnx/tensor/running_sums.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::tensor {
namespace {

using value::Value;

// Finds the positions of the best elements of a row, in O(n log k). Until they are sorted, they
// form a heap with the worst at its root.
class Ranking {
 public:
  Ranking(const Value& row, const Value& best, bool largest)
      : row_(row), heap_(best), largest_(largest) {}

  void Run() const {
    const Scalar k = heap_.Extent(0);
    value::For(value::Range(k - 1, -1, -1), [&](const Scalar& i) { Sink(i, i, k); });
    value::For(k, row_.Extent(0),
               [&](const Scalar& i) { value::If(Beats(i, heap_(0)), [&] { Sink(i, 0, k); }); });
    value::For(value::Range(k - 1, 0, -1), [&](const Scalar& end) {
      const Scalar displaced = heap_(end);
      heap_(end) = heap_(0);
      Sink(displaced, 0, end);
    });
  }

 private:
  // NaN is above every number, and of equals the earlier wins.
  Scalar Beats(const Scalar& i, const Scalar& j) const {
    const auto above = [](const Scalar& a, const Scalar& b) {
      return a > b || (a != a && b == b);  // NOLINT(misc-redundant-expression)
    };
    const Scalar high = row_(largest_ ? i : j);
    const Scalar low = row_(largest_ ? j : i);
    return above(high, low) || (!above(low, high) && i < j);
  }

  // Puts `item` in the hole at `start`, or as far below it as it belongs among the first `size`.
  void Sink(const Scalar& item, const Scalar& start, const Scalar& size) const {
    Scalar hole = value::Cast<int64_t>(start);
    Scalar sinking = true;
    value::While([&] { return sinking && 2 * hole + 1 < size; },
                 [&] {
                   const Scalar left = 2 * hole + 1;
                   const Scalar right = Min(left + 1, size - 1);
                   const Scalar worse = Select(Beats(heap_(left), heap_(right)), right, left);
                   sinking = Beats(item, heap_(worse));
                   value::If(sinking, [&] {
                     heap_(hole) = heap_(worse);
                     hole = worse;
                   });
                 });
    heap_(hole) = item;
  }

  Value row_;
  Value heap_;
  bool largest_;
};

Terms TopK(const TypedNode& node) {
  const Term& x = node[0];
  if (ElementCount(node.shape()) == 0) {
    return {Full(x.dtype(), node.shape(), 0), Full(DType::kInt64, node.shape(), 0)};
  }
  const int axis = AxisOf(node.Int("axis"), x.rank());
  const Term rows = Around(x, axis);
  const bool largest = Flag(node, "largest", true);
  const auto kernel = [largest](const std::vector<Value>& inputs,
                                const std::vector<Value>& results) {
    const Value& best = results[0];
    value::ParallelFor(best.Extent(0) * best.Extent(2), [&](const Scalar& row) {
      const Scalar i = row / best.Extent(2);
      const Scalar k = row % best.Extent(2);
      Ranking(inputs[0].Slice(i, value::slice, k), best.Slice(i, value::slice, k), largest).Run();
    });
  };
  const Sizes shape = {rows.size(0), node.shape()[axis], rows.size(2)};
  const Term places =
      Reshape(OpaqueInto(kernel, {rows}, {{DType::kInt64, shape}})[0], node.shape());
  return {TakeAlong(x, axis, places), places};
}

using Combine = Scalar (*)(const Scalar&, const Scalar&);

Scalar Plus(const Scalar& a, const Scalar& b) { return a + b; }
Scalar Times(const Scalar& a, const Scalar& b) { return a * b; }

// Of equal infinities the difference would be NaN.
Scalar LogAddExp(const Scalar& a, const Scalar& b) {
  return Max(a, b) + Log1P(Exp(Select(a == b, 0, -Abs(a - b))));
}

struct Accumulation {
  Combine combine = nullptr;
  std::optional<double> start;  // If present, each result leaves its own element out.
  bool reverse = false;
  Running running = Running::kWide;
};

Term Accumulate(const Term& x, int axis, const Accumulation& how) {
  if (x.count() == 0) return x;
  const Term terms = Around(x, axis);
  const Term wide = Cast(terms, RunningType(terms.dtype(), terms.size(1), how.running));
  const auto kernel = [how](const std::vector<Value>& inputs, const std::vector<Value>& results) {
    const Value& in = inputs[0];
    const Value& sums = results[0];
    const Scalar length = in.Extent(1);
    const Scalar first = how.reverse ? length - 1 : Scalar(int64_t{0});
    const int64_t step = how.reverse ? -1 : 1;
    value::For(in.Extent(0), [&](const Scalar& i) {
      value::For(in.Extent(2), [&](const Scalar& k) {
        sums(i, first, k) =
            how.start ? value::Cast(*how.start, in.Type()) : Scalar(in(i, first, k));
      });
      value::For(value::Range(first + step, first + step * length, step), [&](const Scalar& j) {
        value::For(in.Extent(2), [&](const Scalar& k) {
          sums(i, j, k) = how.combine(sums(i, j - step, k), in(i, how.start ? j - step : j, k));
        });
      });
    });
  };
  const Term sums = OpaqueInto(kernel, {wide}, {{wide.dtype(), wide.shape()}})[0];
  return Reshape(Cast(sums, terms.dtype()), x.shape());
}

Term AlongGivenAxis(const TypedNode& node, Combine combine, double identity, Running running) {
  return Accumulate(node[0], AxisOf(node[1].Integers()[0], node[0].rank()),
                    {combine, Flag(node, "exclusive") ? std::optional(identity) : std::nullopt,
                     Flag(node, "reverse"), running});
}

Term CumProd(const TypedNode& node) { return AlongGivenAxis(node, Times, 1, Running::kPlain); }

Term LogCumSumExp(const TypedNode& node) {
  return Accumulate(node[0], AxisOf(node.Int("axis"), node[0].rank()), {LogAddExp});
}

}  // namespace

Term CumSum(const TypedNode& node, Running running) {
  return AlongGivenAxis(node, Plus, 0, running);
}

Term RunningSums(const Term& x, int axis) { return Accumulate(x, axis, {Plus}); }

void AddScans(Definitions& all) {
  const auto sums = [](const TypedNode& node) { return Terms{CumSum(node, Running::kWide)}; };
  all["CumSum"] = {.kind = Kind::kOpaque, .define = sums, .known = {1}};
  all["CumProd"] = {.kind = Kind::kOpaque, .define = Single(CumProd), .known = {1}};
  all["LogCumSumExp"] = {Kind::kOpaque, Single(LogCumSumExp)};
  all["TopK"] = {.kind = Kind::kOpaque, .define = TopK, .known = {1}};
}

}  // namespace einloom::ops::tensor
