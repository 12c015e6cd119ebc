#include "engine/ops/microsoft/microsoft.h"

#include <utility>

namespace einloom::ops::microsoft {
namespace {

// The opset whose attributes the callers of ApplyOnnx give.
constexpr int64_t kOpset = 23;

}  // namespace

const Definitions& AllDefinitions() {
  static const Definitions kDefinitions = [] {
    Definitions all;
    for (const auto add : {AddAttention, AddFused, AddNormalizations, AddQuantized}) add(all);
    return all;
  }();
  return kDefinitions;
}

Terms ApplyOnnx(const std::string& name, Terms inputs, graph::Attributes attributes,
                std::vector<TermType> results) {
  return OnnxDefinitions().at(name).define(
      {kOpset, std::move(inputs), std::move(attributes), std::move(results)});
}

Term ApplyOnnx(const std::string& name, const Term& x, graph::Attributes attributes) {
  return ApplyOnnx(name, {x}, std::move(attributes), {{x.dtype(), x.shape()}})[0];
}

Term InputOf(const TypedNode& node, size_t input) { return node.Has(input) ? node[input] : Term(); }

Term Plus(const Term& x, const Term& addend) { return addend ? x + addend : x; }

Term Dequantized(const Term& x, const Term& scale, const Term& zero) {
  const auto dequantize = [](const Scalar& code, const Scalar& step, const Scalar& origin) {
    return (value::Cast<float>(code) - value::Cast<float>(origin)) * step;
  };
  return Map(dequantize, x, scale, zero ? zero : Full(x.dtype(), {}, 0));
}

Term IntegerProduct(const Term& a, const Term& a_zero, const Term& b, const Term& b_zero,
                    const Sizes& shape) {
  return ApplyOnnx("MatMulInteger", {a, b, a_zero, b_zero}, {}, {{DType::kInt32, shape}})[0];
}

}  // namespace einloom::ops::microsoft
