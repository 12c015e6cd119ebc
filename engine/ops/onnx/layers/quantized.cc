// Conversions to and from quantised integers, and products of them.
#include <cstdint>

#include "engine/ops/onnx/layers/integer_products.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/onnx/tensor/narrowing.h"
#include "engine/ops/primitive.h"

namespace einloom::ops::layers {
namespace {

// A scale or a zero point, which is one number, a vector along `axis`, or already lined up.
Term LinedUp(const Term& parameter, int axis, int rank) {
  if (parameter.count() == 1) return Reshape(parameter, {});
  return parameter.rank() == 1 ? Along(parameter, AxisOf(axis, rank), rank) : parameter;
}

// The same for an input of QuantizeLinear or DequantizeLinear, which may also go by blocks.
Term ParameterOf(const TypedNode& node, size_t input) {
  if (!node.Has(input)) return Full(DType::kInt32, {}, 0);
  if (node[input].count() == 1) return Reshape(node[input], {});
  const int axis = AxisOf(node.Int("axis"), node[0].rank());
  const int64_t block = node.HasAttribute("block_size") ? node.Int("block_size") : 0;
  if (block == 0) return Along(node[input], axis, node[0].rank());
  return Take(node[input], axis,
              Positions(1, 0, node[0].size(axis)) / IntegerConstant({}, {block}));
}

// The cast saturates.
Term Quantize(const Term& scaled, const Term& zero_point, DType dtype) {
  const auto quantize = [dtype](const Scalar& x, const Scalar& zero) {
    const Scalar whole = Round(value::Cast<float>(x));
    return Cast(whole + value::Cast<float>(zero), dtype);
  };
  return Map(quantize, scaled, zero_point);
}

// The attribute `precision` has one of ONNX's numbers for types.
DType DivisionType(const TypedNode& node) {
  constexpr int64_t kFloat = 1;
  constexpr int64_t kHalf = 10;
  constexpr int64_t kDouble = 11;
  constexpr int64_t kBrain = 16;
  switch (node.HasAttribute("precision") ? node.Int("precision") : 0) {
    case kFloat:
      return DType::kFloat32;
    case kHalf:
      return DType::kFloat16;
    case kDouble:
      return DType::kFloat64;
    case kBrain:
      return DType::kBFloat16;
    default:
      return node[1].dtype() == DType::kInt32 ? DType::kFloat64 : node[1].dtype();
  }
}

Terms QuantizeLinear(const TypedNode& node) {
  const DType dtype = DivisionType(node);
  const Term scaled = Cast(node[0], dtype) / Cast(ParameterOf(node, 1), dtype);
  const graph::NarrowType* narrow = tensor::NarrowTypeIn(node, "output_dtype");
  if (narrow != nullptr && narrow->IsFloat()) {
    const Term wide = Cast(scaled, WorkingType(dtype));
    return {tensor::Narrowed(
        node, node.Has(2) ? wide + Cast(ParameterOf(node, 2), wide.dtype()) : wide, *narrow)};
  }
  const Term codes = Quantize(scaled, ParameterOf(node, 2), node.results[0].dtype);
  if (narrow == nullptr) return {codes};
  const auto saturate = [least = static_cast<int>(narrow->least),
                         most = static_cast<int>(narrow->most)](const Scalar& code) {
    return Min(Max(code, least), most);
  };
  return {Map(saturate, codes)};
}

Terms DequantizeLinear(const TypedNode& node) {
  const auto dequantize = [](const Scalar& x, const Scalar& scale, const Scalar& zero) {
    if (KindOf(x.Type()) == DTypeKind::kFloat) return (x - value::Cast<float>(zero)) * scale;
    return value::Cast<float>(value::Cast<int32_t>(x) - value::Cast<int32_t>(zero)) * scale;
  };
  const Term scale = ParameterOf(node, 1);
  const Term zero_point = ParameterOf(node, 2);
  Term y = Map(dequantize, node[0], scale, zero_point);
  if (!Evaluator::Current().compiles || ElementSize(node[0].dtype()) != 1 ||
      KindOf(node[0].dtype()) != DTypeKind::kInteger)
    return {y};
  Quantised parts{node[0], zero_point, scale};
  const int64_t block = node.HasAttribute("block_size") ? node.Int("block_size") : 0;
  if (block > 0 && node[0].rank() == 2 && AxisOf(node.Int("axis"), 2) == 0 &&
      node[0].IsConstant() && node[0].size(0) % block == 0) {
    if (scale.rank() > 0) parts.scale = node[1];
    if (zero_point.rank() > 0) parts.zero_point = node[2];
  }
  y.quantised = std::make_shared<Quantised>(std::move(parts));
  return {y};
}

Terms DynamicQuantizeLinear(const TypedNode& node) {
  const Term& x = node[0];
  // Row by row at first, which threads can share and which fuses with a normalisation.
  const auto extreme = [&](Reduction reduction) {
    const Term rows = Reduce(reduction, x, AxesBetween(std::max(x.rank() - 1, 0), x.rank()));
    return Reduce(reduction, rows, AxesBetween(0, x.rank()), /*keep_axes=*/false);
  };
  const Term least = Map([](const Scalar& v) { return Min(v, 0); }, extreme(Reduction::kMin));
  const auto step = [](const Scalar& low, const Scalar& high) {
    const Scalar range = Max(high, 0) - low;
    return Select(range == 0, 1, range / UINT8_MAX);
  };
  const Term scale = Map(step, least, extreme(Reduction::kMax));
  const Term zero = Full(x.dtype(), {}, 0);
  const Term zero_point = Quantize(zero - least / scale, zero, DType::kUint8);
  return {Quantize(x / scale, zero_point, DType::kUint8), scale, zero_point};
}

// Where a node has the operands of its product, and their zero points.
struct Operands {
  size_t left;
  size_t left_zero;
  size_t right;
  size_t right_zero;
};
constexpr Operands kInteger = {0, 2, 1, 3};
constexpr Operands kLinear = {0, 2, 3, 5};

Quantised OperandOf(const TypedNode& node, size_t input, size_t zero, int axis) {
  const Term& bytes = node[input];
  return {bytes,
          node.Has(zero) ? LinedUp(node[zero], axis, bytes.rank()) : Full(bytes.dtype(), {}, 0)};
}

Term IntegerMatMul(const TypedNode& node, const Operands& at) {
  return IntegerProduct(MatMulProduct(node[at.left], node[at.right]),
                        OperandOf(node, at.left, at.left_zero, -2),
                        OperandOf(node, at.right, at.right_zero, -1));
}

Term IntegerConv(const TypedNode& node, const Operands& at) {
  return IntegerProduct(ConvProduct(node, node[at.right]),
                        OperandOf(node, at.left, at.left_zero, 1),
                        OperandOf(node, at.right, at.right_zero, 0));
}

Terms Requantize(const TypedNode& node, const Term& sum, const Term& scale) {
  const Term scaled = Cast(sum, DType::kFloat32) * (scale / Reshape(node[6], {}));
  return {Reshape(Quantize(scaled, Reshape(node[7], {}), node.results[0].dtype), node.shape())};
}

Terms QLinearMatMul(const TypedNode& node) {
  Term sum = IntegerMatMul(node, kLinear);
  // A vector lost an axis, by which the other operand's scales are lined up.
  if (node[kLinear.right].rank() == 1) sum = InsertAxes(sum, sum.rank());
  if (node[kLinear.left].rank() == 1) sum = InsertAxes(sum, sum.rank() - 1);
  return Requantize(node, sum, LinedUp(node[1], 0, 2) * LinedUp(node[4], 1, 2));
}

Terms QLinearConv(const TypedNode& node) {
  Term sum = IntegerConv(node, kLinear);
  if (node.Has(8)) sum = sum + Along(node[8], 1, sum.rank());
  return Requantize(node, sum, Reshape(node[1], {}) * LinedUp(node[4], 1, sum.rank()));
}

}  // namespace

void AddQuantized(Definitions& all) {
  Add(all, "QuantizeLinear", Kind::kMap, QuantizeLinear).takes_halves = true;
  Add(all, "DequantizeLinear", Kind::kMap, DequantizeLinear);
  Add(all, "DynamicQuantizeLinear", Kind::kComposition, DynamicQuantizeLinear);
  Add(all, "MatMulInteger", Kind::kContraction,
      [](const TypedNode& node) { return Terms{IntegerMatMul(node, kInteger)}; });
  Add(all, "ConvInteger", Kind::kContraction,
      [](const TypedNode& node) { return Terms{IntegerConv(node, kInteger)}; });
  Add(all, "QLinearMatMul", Kind::kContraction, QLinearMatMul);
  Add(all, "QLinearConv", Kind::kContraction, QLinearConv);
}

}  // namespace einloom::ops::layers
