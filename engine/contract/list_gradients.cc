// The reverse pass. Each operation's result has one reader, so its gradient is made once, of the
// reader's. A gradient is a view that may lack the labels along which it is the same.
#include <algorithm>
#include <map>
#include <utility>

#include "base/call_scope.h"
#include "engine/contract/lister.h"

namespace einloom {
namespace {

void Conjugate(View& view) { view.conjugate = !view.conjugate && IsComplex(view.dtype); }

}  // namespace

void Lister::ListGradients(const CallLayout::Gradients& gradients) {
  std::map<int, View> outputs;  // By operand.
  for (const auto& [operand, dtype, shape] : gradients.wanted) {
    View output = Strided(expr_.inputs[operand], RowMajorStrides(shape), dtype);
    output.place = {Place::Kind::kResult};
    output.output = 1 + static_cast<int>(outputs.size());
    outputs[operand] = std::move(output);
  }
  const size_t forward = operations_.size();
  std::vector<bool> matters(forward);
  const auto is_wanted = [&](const View& view) -> bool {
    if (view.IsIntermediate()) return matters[view.place.index];
    return view.place.kind == Place::Kind::kOperand && outputs.contains(view.place.index);
  };
  for (size_t i = 0; i < forward; ++i)
    matters[i] = is_wanted(operations_[i].views[kSideA]) || is_wanted(operations_[i].views[kSideB]);

  semiring_ = Semiring::kPlusTimes;
  node_ = operations_.back().node;
  std::vector<View> of_results(forward);
  of_results.back() =
      Load(static_cast<int>(expr_.inputs.size()), expr_.output, gradients.cotangent);
  // An element of -Inf has no shares to give, even if no step sums anything.
  if (call_.semiring == Semiring::kLog) {
    const View root = operations_[forward - 1].views[kSideA];
    const Operation alone{.views = {root, OnesFor(root.dtype, Semiring::kLog), root},
                          .semiring = Semiring::kLog};
    of_results.back() = Shares(alone, kSideA, of_results.back());
  }
  for (size_t i = forward; i-- > 0;) {
    Poll();
    const Operation operation = operations_[i];
    node_ = operation.node;
    for (const Side side : {kSideA, kSideB}) {
      const View& input = operation.views[side];
      if (!is_wanted(input)) continue;
      View* output = input.IsIntermediate() ? nullptr : &outputs[input.place.index];
      View gradient = GradientOfFactor(operation, side, of_results[i], output);
      if (output == nullptr) {
        of_results[input.place.index] = std::move(gradient);
      } else if (gradient.place.kind != Place::Kind::kResult) {
        Convert(gradient, *output);
      }
    }
  }
  if (!gradients.needs_value)
    operations_[forward - 1].views[kSideC].place.kind = Place::Kind::kWorkspace;
  DropUnread();
}

View Lister::Shares(const Operation& product, Side side, const View& gradient) {
  const View& factor = product.views[side];
  View made = IntermediateLike(factor, factor.dtype);
  Append(Kind::kShare, factor, product.views[side == kSideA ? kSideB : kSideA], made);
  operations_.back().semiring = product.semiring;
  operations_.back().more = {gradient, product.views[kSideC]};
  return made;
}

// It is written straight into `output`, if that suits.
View Lister::GradientOfFactor(const Operation& product, Side side, View gradient,
                              const View* output) {
  const View& factor = product.views[side];
  View other = product.views[side == kSideA ? kSideB : kSideA];
  const bool is_ring = product.semiring == Semiring::kPlusTimes;
  if (!is_ring && product.Sums()) return Shares(product, side, gradient);
  if (factor.conjugate) {
    Conjugate(gradient);
  } else {
    Conjugate(other);
  }
  if (product.kind != Kind::kMultiply) return gradient;

  // The product of the other semirings is +.
  if (!is_ring) other = Ones();
  const auto varies = [&](const View::Entry& it) {
    return gradient.Has(it.label) || other.Has(it.label);
  };
  const DType dtype = TypeOfProduct(gradient, other);
  const bool is_direct =
      output != nullptr && output->dtype == dtype && std::ranges::all_of(output->entries, varies);
  View made = is_direct ? *output : IntermediateLike(factor, dtype, varies);
  if (!is_ring) {
    Reduce(gradient, made);
    return made;
  }
  other = SumOutOwnLabels(std::move(other), gradient, made);
  Multiply(gradient, other, made);
  return made;
}

void Lister::DropUnread() {
  std::vector<bool> is_read(operations_.size());
  for (size_t i = operations_.size(); i-- > 0;) {
    if (!operations_[i].views[kSideC].IsIntermediate()) is_read[i] = true;
    ForEachInput(operations_[i], [&](const View& view) {
      if (is_read[i] && view.IsIntermediate()) is_read[view.place.index] = true;
    });
  }
  Operations kept;
  std::vector<int> places(operations_.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (!is_read[i]) continue;
    places[i] = static_cast<int>(kept.size());
    Operation& operation = kept.emplace_back(std::move(operations_[i]));
    operation.views[kSideC].place.index = places[i];
    ForEachInput(operation, [&](View& view) {
      if (view.IsIntermediate()) view.place.index = places[view.place.index];
    });
  }
  operations_ = std::move(kept);
}

}  // namespace einloom
