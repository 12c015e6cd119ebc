// The losses of a classifier.
#include <string>
#include <utility>

#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::layers {
namespace {

// `scores` are logarithms of probabilities: [batch, class, ...].
Term NegativeLogLikelihood(const TypedNode& node, const Term& scores) {
  const Term zero = Full(scores.dtype(), {}, 0);
  Term targets = Cast(node[1], DType::kInt64);
  Term counted = Full(DType::kBool, targets.shape(), 1);
  if (node.HasAttribute("ignore_index")) {
    counted = Map([ignored = node.Int("ignore_index")](const Scalar& t) { return t != ignored; },
                  targets);
    targets = Where(counted, targets, Full(DType::kInt64, {}, 0));
  }
  Axes order = AxesBetween(0, scores.rank());
  std::swap(order[0], order[1]);
  const Term weights = node.Has(2) ? Take(node[2], 0, targets) : Full(scores.dtype(), {}, 1);
  Term losses = Where(counted, zero - Gather(Permute(scores, order), {targets}) * weights, zero);

  const std::string& reduction = node.String("reduction");
  if (reduction == "none") return losses;
  const auto total = [](const Term& x) {
    return Reduce(Reduction::kSum, x, AxesBetween(0, x.rank()), /*keep_axes=*/false);
  };
  return reduction == "sum" ? total(losses) : total(losses) / total(Where(counted, weights, zero));
}

}  // namespace

void AddLosses(Definitions& all) {
  Add(all, "NegativeLogLikelihoodLoss", Kind::kComposition,
      [](const TypedNode& node) { return Terms{NegativeLogLikelihood(node, node[0])}; });
  Add(all, "SoftmaxCrossEntropyLoss", Kind::kComposition, [](const TypedNode& node) {
    const Term scores = LogSoftmax(node[0], {1});
    return Terms{NegativeLogLikelihood(node, scores), scores};
  });
}

}  // namespace einloom::ops::layers
