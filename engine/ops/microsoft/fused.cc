// Activations, and products with the nodes around them.
#include <string>
#include <utility>
#include <vector>

#include "engine/ops/microsoft/microsoft.h"
#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::microsoft {
namespace {

Define Gelu(const std::string& approximate) {
  return [approximate](const TypedNode& node) {
    return Terms{
        ApplyOnnx("Gelu", Plus(node[0], InputOf(node, 1)), {{"approximate", approximate}})};
  };
}

Terms QuickGelu(const TypedNode& node) {
  const Term& x = node[0];
  return {x * ApplyOnnx("Sigmoid", x * Full(x.dtype(), {}, node.Float("alpha")))};
}

// `side` is "A" or "B".
Term AsMultiplied(const TypedNode& node, const Term& x, const std::string& side) {
  Axes order = AxesBetween(0, x.rank());
  if (node.Int("transBatch" + side) != 0) {
    order.erase(order.begin());
    order.insert(order.end() - 1, 0);
  }
  if (node.Int("trans" + side) != 0 && x.rank() > 1) std::swap(order.back(), order[x.rank() - 2]);
  return order == AxesBetween(0, x.rank()) ? x : Permute(x, order);
}

Terms FusedMatMul(const TypedNode& node) {
  const Terms operands = {AsMultiplied(node, node[0], "A"), AsMultiplied(node, node[1], "B")};
  const Term product = ApplyOnnx("MatMul", operands, {}, node.results)[0];
  const double alpha = node.Float("alpha");
  return {alpha == 1 ? product : product * Full(product.dtype(), {}, alpha)};
}

Term Activated(const TypedNode& node, const Term& x, graph::Attributes parameters) {
  const std::string& name = node.String("activation");
  return name.empty() ? x : ApplyOnnx(name, x, std::move(parameters));
}

Terms FusedGemm(const TypedNode& node) {
  graph::Attributes parameters;
  for (const char* name : {"alpha", "beta", "gamma"}) {
    const std::string own = std::string("activation_") + name;
    if (node.HasAttribute(own)) parameters[name] = node.Float(own);
  }
  const Term product = ApplyOnnx("Gemm", node.inputs, node.attributes, node.results)[0];
  return {Activated(node, product, std::move(parameters))};
}

Terms FusedConv(const TypedNode& node) {
  const Terms operands = {node[0], node[1], InputOf(node, 2)};
  const Term sum =
      Plus(ApplyOnnx("Conv", operands, node.attributes, node.results)[0], InputOf(node, 3));
  std::vector<double> given = node.Floats("activation_params");
  given.resize(2);
  if (node.String("activation") != "Clip")
    return {Activated(node, sum, {{"alpha", given[0]}, {"beta", given[1]}})};
  return ApplyOnnx("Clip", {sum, Full(sum.dtype(), {}, given[0]), Full(sum.dtype(), {}, given[1])},
                   {}, node.results);
}

}  // namespace

void AddFused(Definitions& all) {
  layers::Add(all, "Gelu", Kind::kMap, Gelu("none"));
  layers::Add(all, "BiasGelu", Kind::kMap, Gelu("none"));
  layers::Add(all, "FastGelu", Kind::kMap, Gelu("tanh"));
  layers::Add(all, "QuickGelu", Kind::kMap, QuickGelu);
  layers::Add(all, "FusedMatMul", Kind::kContraction, FusedMatMul);
  layers::Add(all, "FusedGemm", Kind::kContraction, FusedGemm);
  layers::Add(all, "FusedConv", Kind::kContraction, FusedConv);
}

}  // namespace einloom::ops::microsoft
