#include "engine/model/non_finite.h"

#include <algorithm>
#include <limits>

namespace einloom::model {
namespace {

using ops::Term;
using value::Scalar;

// The worst that a tensor holds.
enum class Fault : uint8_t { kNone, kBelow, kAbove, kNan };

Fault FaultOf(const Term& term) {
  if (KindOf(term.dtype()) < DTypeKind::kFloat || term.IsSequence() || term.count() == 0)
    return Fault::kNone;
  const auto rank = [](const Scalar& x) -> Scalar {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const auto as = [](Fault fault) { return Scalar(static_cast<int64_t>(fault)); };
    return Select(
        Abs(x) < kInfinity, as(Fault::kNone),
        Select(x < 0, as(Fault::kBelow), Select(x > 0, as(Fault::kAbove), as(Fault::kNan))));
  };
  const Term ranks =
      IsComplex(term.dtype())
          ? ops::Map([=](const Scalar& z) { return Max(rank(Real(z)), rank(Imag(z))); }, term)
          : ops::Map(rank, term);
  return static_cast<Fault>(
      Reduce(ops::Reduction::kMax, Reshape(ranks, {term.count()}), {0}).Integers()[0]);
}

}  // namespace

NonFiniteFinder::NonFiniteFinder(const Body& body, const std::map<TensorId, Term>& inputs)
    : outputs_(body.outputs.begin(), body.outputs.end()) {
  for (const auto& [id, term] : inputs) {
    if (FaultOf(term) != Fault::kNone) spoilt_inputs_.insert(id);
  }
}

void NonFiniteFinder::Excuse(TensorId id, const NonFinite& origin) {
  origins_[id] = origin;
  if (outputs_.contains(id) && !first_) first_ = origin;
}

void NonFiniteFinder::Note(const Op& op, const ops::Terms& results,
                           const std::map<TensorId, Term>& values) {
  for (size_t i = 0; i < std::min(results.size(), op.outputs.size()) && !first_; ++i) {
    if (op.outputs[i] == kLeftOut) continue;
    origins_.erase(op.outputs[i]);  // From a loop's last turn.
    const Fault made = FaultOf(results[i]);
    if (made == Fault::kNone) continue;
    Fault given = Fault::kNone;
    const NonFinite own{op.site->name, op.site->op_type, op.node->outputs[i]};
    const NonFinite* origin = nullptr;
    bool from_input = false;
    for (const TensorId id : op.reads) {
      given = std::max(given, FaultOf(values.at(id)));
      from_input = from_input || spoilt_inputs_.contains(id);
      if (origin == nullptr && origins_.contains(id)) origin = &origins_.at(id);
    }
    if (!op.varies) {
      // One that the file holds has no node to blame, until a node computes with it.
      const bool makes_it = given == Fault::kNone && !op.reads.empty();
      if (origin != nullptr || makes_it) Excuse(op.outputs[i], origin != nullptr ? *origin : own);
    } else if (from_input || given == Fault::kNone || (made == Fault::kAbove && given < made)) {
      first_ = own;
    } else if (made == Fault::kBelow) {
      Excuse(op.outputs[i], origin != nullptr ? *origin : own);
    } else {
      first_ = origin != nullptr ? *origin : own;
    }
  }
}

void NonFiniteFinder::NoteBranch(const Op& op, const Body& branch) {
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    origins_.erase(op.outputs[i]);
    const auto origin = origins_.find(branch.outputs[i]);
    if (origin != origins_.end() && op.outputs[i] != kLeftOut)
      Excuse(op.outputs[i], origin->second);
  }
}

}  // namespace einloom::model
