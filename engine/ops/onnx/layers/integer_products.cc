#include "engine/ops/onnx/layers/integer_products.h"

#include <algorithm>
#include <cstdint>

#include "base/call_scope.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/primitive.h"

namespace einloom::ops::layers {
namespace {

constexpr int64_t kLargestTerm = int64_t{UINT8_MAX} * UINT8_MAX;

Term Centred(const Quantised& x, DType dtype) {
  return Cast(x.bytes, dtype) - Cast(x.zero_point, dtype);
}

// Whether it has one number, or one for each index of the axis.
bool GoesBy(const Term& parameter, int axis) {
  return parameter.rank() == 0 ||
         (axis < parameter.rank() && Same(parameter.count(), parameter.size(axis)));
}

struct SignedWeights {
  Term bytes;  // Less their zero points.
  Term sums;   // Along the kept axis.
};

// Nothing if one of them wouldn't suit the kernels.
std::optional<SignedWeights> AsSigned(const Quantised& weights, int kept) {
  Axes order = AxesBetween(0, weights.bytes.rank());
  std::swap(order[0], order[kept]);
  const Tensor rows = Dense(Permute(weights.bytes, order));
  const std::vector<int64_t> zero_points = weights.zero_point.Integers();
  Evaluator& evaluator = Evaluator::Current();
  const Tensor centred = evaluator.Allocate(DType::kInt8, rows.shape);
  const int64_t length = ElementCount(rows.shape) / rows.shape[0];
  // Flipping its top bit makes an int8 a uint8 that is 128 more.
  const int flip = rows.dtype == DType::kInt8 ? 0x80 : 0;
  std::vector<int64_t> sums(rows.shape[0]);
  int least = 0;
  int most = 0;
  for (int64_t row = 0; row < rows.shape[0]; ++row) {
    Poll(length);
    const int zero = static_cast<int>(zero_points[row % std::ssize(zero_points)]) + flip;
    const uint8_t* from = static_cast<const uint8_t*>(rows.data) + row * length;
    int8_t* to = static_cast<int8_t*>(centred.data) + row * length;
    int64_t sum = 0;
    for (int64_t i = 0; i < length; ++i) {
      const int weight = (from[i] ^ flip) - zero;
      least = std::min(least, weight);
      most = std::max(most, weight);
      sum += weight;
      to[i] = static_cast<int8_t>(weight);
    }
    sums[row] = sum;
    if (evaluator.multiplies_bytes ? least < INT8_MIN || most > INT8_MAX
                                   : std::max(-least, most) > kMostSmallByte)
      return std::nullopt;
  }
  return SignedWeights{Permute(Constant(centred), order),
                       Cast(IntegerConstant({rows.shape[0]}, sums), DType::kInt32)};
}

// The bytes of `a` are multiplied as they are, and their zero point is taken out of the sums.
std::optional<Term> ProductOfBytes(const Product& product, const Quantised& a, const Quantised& b) {
  if (product.kept < 0 || !Exactly(product.neighbours, 4) || a.zero_point.rank() > 0 ||
      !b.bytes.IsConstant() || b.bytes.count() == 0 || !b.zero_point.IsConstant() ||
      !GoesBy(b.zero_point, product.kept))
    return std::nullopt;
  const std::optional<SignedWeights> weights = AsSigned(b, product.kept);
  if (!weights) return std::nullopt;
  const int offset = a.bytes.dtype() == DType::kInt8 ? -INT8_MIN : 0;
  const auto unsigned_byte = [offset](const Scalar& x) {
    return value::Cast<uint8_t>(value::Cast<int32_t>(x) + offset);
  };
  // A map is laid out as its readers want.
  const bool is_ready = offset == 0 && a.bytes.primitive().kind == Primitive::Kind::kMap;
  const Term zero_point = Map(unsigned_byte, a.zero_point);
  const Term sum = product.multiply(is_ready ? a.bytes : Map(unsigned_byte, a.bytes),
                                    weights->bytes, DType::kInt32, zero_point);
  const auto corrected = [](const Scalar& x, const Scalar& zero, const Scalar& weight) {
    return x - value::Cast<int32_t>(zero) * weight;
  };
  return Map(corrected, sum, zero_point,
             Along(weights->sums, AxisOf(product.in_result, sum.rank()), sum.rank()));
}

bool HasIntegerKernels(const Product& product) {
  return Evaluator::Current().compiles && Exactly(product.neighbours, 2);
}

}  // namespace

Product MatMulProduct(const Term& a, const Term& b) {
  const auto multiply = [](const Term& left, const Term& right, std::optional<DType> type,
                           const Term& /*padding*/) { return MatMul(left, right, type); };
  return {multiply, b.rank() == 2 ? 1 : -1, -1, a.size(-1), a.size(-1)};
}

Product ConvProduct(const TypedNode& node, const Term& weights) {
  return {std::bind_front(Convolve, std::cref(node)), 0, 1, weights.size(1),
          ElementCount(Sizes(weights.shape().begin() + 1, weights.shape().end()))};
}

Term IntegerProduct(const Product& product, const Quantised& a, const Quantised& b) {
  if (HasIntegerKernels(product)) {
    if (std::optional<Term> sum = ProductOfBytes(product, a, b)) return *std::move(sum);
    return product.multiply(Centred(a, DType::kInt16), Centred(b, DType::kInt16), DType::kInt32,
                            {});
  }
  // The floats hold any such sum exactly.
  constexpr int64_t kWholeFloats = 1 << 24;
  const bool is_short = product.terms.IsFixed() && product.terms <= kWholeFloats / kLargestTerm;
  const DType dtype = is_short ? DType::kFloat32 : DType::kFloat64;
  const Term sum = product.multiply(Centred(a, dtype), Centred(b, dtype), std::nullopt, {});
  return Cast(is_short ? sum : Cast(sum, DType::kInt64), DType::kInt32);
}

Term FloatProduct(const Product& product, const Term& a, const Term& b) {
  // More terms might overflow an int32, which the floats that the model asks for would not.
  if (!a.quantised || !b.quantised || a.dtype() != DType::kFloat32 || product.kept < 0 ||
      !HasIntegerKernels(product) || a.quantised->scale.rank() > 0 ||
      !GoesBy(b.quantised->scale, product.kept) || product.terms > INT32_MAX / kLargestTerm)
    return product.multiply(a, b, std::nullopt, {});
  const Term sum = Cast(IntegerProduct(product, *a.quantised, *b.quantised), DType::kFloat32);
  const Term scale = Cast(a.quantised->scale, sum.dtype()) * Cast(b.quantised->scale, sum.dtype());
  return sum * Along(scale, AxisOf(product.in_result, sum.rank()), sum.rank());
}

}  // namespace einloom::ops::layers
