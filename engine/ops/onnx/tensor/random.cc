// Operators that draw random numbers. Each is a hash of its position and of the node's draw, so any
// threads may make them in any order.
#include <numbers>

#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

using X = const Scalar&;

// The finaliser of SplitMix64.
Scalar Mixed(X seed) {
  const Scalar first = (seed ^ (seed >> 30)) * uint64_t{0xbf58476d1ce4e5b9};
  const Scalar second = (first ^ (first >> 27)) * uint64_t{0x94d049bb133111eb};
  return second ^ (second >> 31);
}

// Those that differ in `stream` are independent.
Term RandomBits(const TypedNode& node, const Sizes& shape, uint64_t stream = 0) {
  static constexpr uint64_t kGoldenStep = 0x9e3779b97f4a7c15;
  const auto hash = [stream](X draw, X place) {
    return Mixed(Mixed(draw) + (value::Cast<uint64_t>(place) * 2 + stream) * kGoldenStep);
  };
  return Map(hash, node.draw, Reshape(Positions(1, 0, ElementCount(shape)), shape));
}

// From 0 up to 1, which is left out.
Scalar Fraction(X bits, DType dtype) {
  if (dtype == DType::kFloat64)
    return value::Cast<double>(value::Cast<int64_t>(bits >> 11)) * 0x1p-53;
  return value::Cast<float>(value::Cast<int32_t>(bits >> 40)) * 0x1p-24;
}

Term Fractions(const TypedNode& node, const Sizes& shape, DType dtype) {
  return Map([dtype](X bits) { return Fraction(bits, dtype); }, RandomBits(node, shape));
}

Term Uniform(const TypedNode& node) {
  const auto spread = [low = node.Float("low"), high = node.Float("high")](X share) {
    return Min(Max(low * (1 - share) + high * share, std::min(low, high)), std::max(low, high));
  };
  return Map(spread, Fractions(node, node.shape(), node.results[0].dtype));
}

// By Box and Muller's method.
Term Normal(const TypedNode& node) {
  const auto bell = [dtype = node.results[0].dtype, mean = node.Float("mean"),
                     scale = node.Float("scale")](X first, X second) {
    const Scalar radius = Sqrt(-2 * Log(1 - Fraction(first, dtype)));
    return mean + scale * radius * Cos(2 * std::numbers::pi * Fraction(second, dtype));
  };
  return Map(bell, RandomBits(node, node.shape()), RandomBits(node, node.shape(), 1));
}

Term Bernoulli(const TypedNode& node) {
  return Map(
      [dtype = node.results[0].dtype](X share, X chance) { return Cast(share < chance, dtype); },
      Fractions(node, node.shape(), DType::kFloat64), node[0]);
}

// Each sample counts the classes whose running weight doesn't pass its share of the whole.
Term Multinomial(const TypedNode& node) {
  const Term logits = Cast(node[0], DType::kFloat64);
  const Size rows = logits.size(0);
  const Size classes = logits.size(1);
  const Term weights = Map([](X each, X most) { return Exp(each - most); }, logits,
                           Reduce(Reduction::kMax, logits, {1}));
  const Term running = Reshape(RunningSums(weights, 1), {rows, 1, classes});
  const Term shares =
      Reshape(Fractions(node, node.shape(), DType::kFloat64), {rows, node.shape()[1], 1});
  const Term passed =
      Map([dtype = node.results[0].dtype](X sum, X share,
                                          X whole) { return Cast(sum <= share * whole, dtype); },
          Slice(running, 2, 0, classes - 1), shares, Slice(running, 2, classes - 1, 1));
  return Reduce(Reduction::kSum, passed, {2}, /*keep_axes=*/false);
}

}  // namespace

void AddRandom(Definitions& all) {
  all["RandomUniform"] = all["RandomUniformLike"] = {Kind::kRandom, Single(Uniform)};
  all["RandomNormal"] = all["RandomNormalLike"] = {Kind::kRandom, Single(Normal)};
  all["Bernoulli"] = {Kind::kRandom, Single(Bernoulli)};
  all["Multinomial"] = {Kind::kRandom, Single(Multinomial)};
}

}  // namespace einloom::ops::tensor
