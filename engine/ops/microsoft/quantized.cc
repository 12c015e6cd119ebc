// Layers whose weights, or inputs too, are quantised.
#include <climits>
#include <span>
#include <string>

#include "base/call_scope.h"
#include "engine/ops/microsoft/microsoft.h"
#include "engine/ops/onnx/layers/coded_products.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/primitive.h"

namespace einloom::ops::microsoft {
namespace {

using layers::InsertAxes;

Terms MatMulIntegerToFloat(const TypedNode& node) {
  const Term sums =
      IntegerProduct(node[0], InputOf(node, 4), node[1], InputOf(node, 5), node.shape());
  return {Plus(Cast(sums, node[2].dtype()) * (node[2] * node[3]), InputOf(node, 6))};
}

Terms DynamicQuantizeMatMul(const TypedNode& node) {
  const Terms a =
      ApplyOnnx("DynamicQuantizeLinear", {node[0]}, {},
                {{DType::kUint8, node[0].shape()}, {DType::kFloat32, {}}, {DType::kUint8, {}}});
  const Term sums = IntegerProduct(a[0], a[2], node[1], InputOf(node, 3), node.shape());
  return {Plus(Cast(sums, DType::kFloat32) * (a[1] * node[2]), InputOf(node, 4))};
}

// Each byte of a matrix's rows as its fields, from the low bits up. Each row keeps `count`.
Term Unpacked(const Term& bytes, int64_t bits, Size count) {
  const int64_t fields = CHAR_BIT / bits;
  const Sizes shape = {bytes.size(0), bytes.size(1) * fields};
  // Folding a map would take seconds for a model's weights.
  if (bytes.IsConstant() && Evaluator::Current().compiles) {
    const Tensor packed = Dense(bytes);
    const Tensor all = Evaluator::Current().Allocate(DType::kUint8, shape);
    auto* to = static_cast<uint8_t*>(all.data);
    Poll(ElementCount(all.shape));
    for (const uint8_t byte :
         std::span(static_cast<const uint8_t*>(packed.data), ElementCount(packed.shape))) {
      for (int64_t shift = 0; shift < CHAR_BIT; shift += bits)
        *to++ = (byte >> shift) & ((1 << bits) - 1);
    }
    return Slice(Constant(all), 1, 0, count);
  }
  const auto field = [bits](const Scalar& byte, const Scalar& index) {
    return value::Cast<uint8_t>((byte >> value::Cast<uint8_t>(index * bits)) & ((1 << bits) - 1));
  };
  const Term all = Map(field, InsertAxes(bytes, 2), Positions(3, 2, fields));
  return Slice(Reshape(all, shape), 1, 0, count);
}

Terms MatMulNBits(const TypedNode& node) {
  const DType dtype = node[0].dtype();
  const int64_t bits = node.Int("bits");
  const Size columns = node[1].size(0);
  const Size blocks = node[1].size(1);
  const Size padded = blocks * node.Int("block_size");
  const auto by_column = [&](const Term& x) { return Reshape(x, {columns, x.count() / columns}); };
  Term zeros = Full(dtype, {columns, blocks}, 1 << (bits - 1));
  if (node.Has(3)) {
    zeros = by_column(node[3]);
    if (zeros.dtype() == DType::kUint8) zeros = Unpacked(zeros, bits, blocks);
  }
  const auto dequantize = [dtype](const Scalar& code, const Scalar& zero, const Scalar& scale) {
    return (Cast(code, dtype) - Cast(zero, dtype)) * scale;
  };
  const Term codes = Reshape(Unpacked(by_column(node[1]), bits, padded),
                             {columns, blocks, node.Int("block_size")});
  const auto turned = [&](const Term& x) { return Permute(by_column(x), {1, 0}); };
  if (padded == node.Int("K")) {
    const Quantised coded{turned(codes), turned(zeros), turned(node[2])};
    if (const std::optional<Term> product = layers::CodedProduct(node[0], coded))
      return {Plus(*product, InputOf(node, 5))};
  }
  const Term weights =
      Map(dequantize, codes, InsertAxes(zeros, 2), InsertAxes(by_column(node[2]), 2));
  const Term matrix = Permute(Slice(by_column(weights), 1, 0, node.Int("K")), {1, 0});
  return {Plus(layers::MatMul(node[0], matrix), InputOf(node, 5))};
}

// ONNX Runtime also rounds the input and each state to bytes, over ranges that depend on how its
// threads share the batch. Here they keep all their bits.
Terms DynamicQuantizeLstm(const TypedNode& node) {
  constexpr size_t kFirstScale = 8;
  const auto lined_up = [&](size_t input) {
    return InsertAxes(node[input], 1, 3 - node[input].rank());
  };
  Terms inputs = node.inputs;
  inputs.resize(kFirstScale);
  for (const size_t side : {0, 1}) {
    const size_t scale = kFirstScale + 2 * side;
    inputs[1 + side] =
        Permute(Dequantized(node[1 + side], lined_up(scale), lined_up(scale + 1)), {0, 2, 1});
  }
  return ApplyOnnx("LSTM", inputs, node.attributes, node.results);
}

Term NumberAt(const TypedNode& node, size_t input) {
  return node.Has(input) ? Reshape(node[input], {}) : Term();
}

// An input whose scale and zero point follow it.
Term RealAt(const TypedNode& node, size_t input) {
  return Dequantized(node[input], NumberAt(node, input + 1), NumberAt(node, input + 2));
}

// The zero point follows the scale.
Terms Requantized(const TypedNode& node, const Term& y, size_t scale) {
  return ApplyOnnx("QuantizeLinear", {y, NumberAt(node, scale), NumberAt(node, scale + 1)}, {},
                   node.results);
}

Terms QGemm(const TypedNode& node) {
  constexpr size_t kResultScale = 7;
  const auto matrix = [&](size_t input, const char* transposes) {
    return node.Int(transposes) != 0 ? Permute(node[input], {1, 0}) : node[input];
  };
  const Term sums =
      Plus(IntegerProduct(matrix(0, "transA"), node[2], matrix(3, "transB"), node[5], node.shape()),
           InputOf(node, 6));
  const Term scale = Full(DType::kFloat32, {}, node.Float("alpha")) * NumberAt(node, 1) *
                     Reshape(node[4], {node[4].count()});
  const Term y = Cast(sums, DType::kFloat32) * scale;
  return node.Has(kResultScale) ? Requantized(node, y, kResultScale) : Terms{y};
}

Define QuantizedUnary(const std::string& name) {
  return [name](const TypedNode& node) {
    return Requantized(node, ApplyOnnx(name, RealAt(node, 0), node.attributes), 3);
  };
}

Terms QLinearAdd(const TypedNode& node) {
  return Requantized(node, RealAt(node, 0) + RealAt(node, 3), 6);
}

Terms QLinearMul(const TypedNode& node) {
  return Requantized(node, RealAt(node, 0) * RealAt(node, 3), 6);
}

Terms QLinearGlobalAveragePool(const TypedNode& node) {
  const int first = node.Int("channels_last") != 0 ? 1 : 2;
  const Axes axes = AxesBetween(first, first + node[0].rank() - 2);
  return Requantized(node, layers::Mean(RealAt(node, 0), axes), 3);
}

}  // namespace

void AddQuantized(Definitions& all) {
  layers::Add(all, "MatMulIntegerToFloat", Kind::kContraction, MatMulIntegerToFloat);
  layers::Add(all, "DynamicQuantizeMatMul", Kind::kComposition, DynamicQuantizeMatMul);
  layers::Add(all, "MatMulNBits", Kind::kContraction, MatMulNBits);
  layers::Add(all, "DynamicQuantizeLSTM", Kind::kComposition, DynamicQuantizeLstm);
  layers::Add(all, "QGemm", Kind::kContraction, QGemm);
  layers::Add(all, "QLinearAdd", Kind::kMap, QLinearAdd);
  layers::Add(all, "QLinearMul", Kind::kMap, QLinearMul);
  layers::Add(all, "QLinearSigmoid", Kind::kMap, QuantizedUnary("Sigmoid"));
  layers::Add(all, "QLinearLeakyRelu", Kind::kMap, QuantizedUnary("LeakyRelu"));
  layers::Add(all, "QLinearGlobalAveragePool", Kind::kComposition, QLinearGlobalAveragePool);
}

}  // namespace einloom::ops::microsoft
