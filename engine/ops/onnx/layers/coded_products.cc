#include "engine/ops/onnx/layers/coded_products.h"

#include <algorithm>
#include <climits>
#include <cstdint>

#include "base/call_scope.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/primitive.h"

namespace einloom::ops::layers {
namespace {

constexpr int64_t kPanelColumns = 16;  // Whose words fill a cache line.
constexpr int kWordBits = 32;
// Each row widens the weights for itself. For more, they are widened once into the workspace.
constexpr int64_t kMostRowsApart = 4;

// Each word has the next rows of one column, from its low bits up, and less `least`.
struct Fields {
  Term words;  // By panel, then down the rows, then by column.
  int bits = CHAR_BIT;
  int least = 0;

  int count() const { return kWordBits / bits; }
};

Fields Packed(const Term& bytes, int64_t block) {
  const Tensor& matrix = bytes.tensor();
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  // Flipping its top bit makes an int8 a uint8 that is 128 more.
  const int flip = matrix.dtype == DType::kInt8 ? 0x80 : 0;
  const auto each = [&](auto visit) {
    for (int64_t first = 0; first < columns; first += kPanelColumns) {
      Poll(rows * kPanelColumns);
      for (int64_t row = 0; row < rows; ++row) {
        const uint8_t* from = static_cast<const uint8_t*>(matrix.data) + row * matrix.strides[0];
        for (int64_t column = first; column < std::min(first + kPanelColumns, columns); ++column)
          visit(row, column, from[column * matrix.strides[1]] ^ flip);
      }
    }
  };
  int least = UINT8_MAX;
  int most = 0;
  each([&](int64_t, int64_t, int code) {
    least = std::min(least, code);
    most = std::max(most, code);
  });
  const int shift = most - least < 16 && block % 8 == 0 ? 3 : 2;  // From a row to its word.
  const int bits = kWordBits >> shift;
  const Tensor packed = Evaluator::Current().Allocate(
      DType::kUint32, {CeilDiv(columns, kPanelColumns), rows >> shift, kPanelColumns});
  auto* words = static_cast<uint32_t*>(packed.data);
  std::fill_n(words, ElementCount(packed.shape), 0);
  each([&](int64_t row, int64_t column, int code) {
    words[column / kPanelColumns * packed.strides[0] + (row >> shift) * kPanelColumns +
          column % kPanelColumns] |= static_cast<uint32_t>(code - least)
                                     << (row & ((1 << shift) - 1)) * bits;
  });
  return {Constant(packed), bits, least - flip};
}

// By panel, block, an axis of size 1 and column.
Term ByPanel(const Term& parameter, int64_t columns) {
  if (parameter.count() == 1 || Same(parameter.tensor().strides, Sizes(2)))
    return parameter.rank() == 0 ? parameter : Pick(Pick(parameter, 0, 0), 0, 0);
  const Size blocks = parameter.size(0);
  const int64_t panels = CeilDiv(columns, kPanelColumns);
  const Term whole = Pad(Broadcast(parameter, {blocks, columns}), {0, 0},
                         {0, panels * kPanelColumns - columns}, Full(parameter.dtype(), {}, 0));
  return Constant(Dense(Permute(Reshape(whole, {blocks, 1, panels, kPanelColumns}), {2, 0, 1, 3})));
}

// What is made of it is computed in each run.
Term Unfolded(const Term& constant) {
  AxisMap axes(constant.rank());
  for (int axis = 0; axis < constant.rank(); ++axis) {
    if (constant.size(axis) != 1) axes[axis] = {axis, 1};
  }
  return Record({.kind = Primitive::Kind::kView,
                 .dtype = constant.dtype(),
                 .shape = constant.shape(),
                 .inputs = {constant},
                 .axes = std::move(axes),
                 .origins = {Sizes(constant.rank())}});
}

}  // namespace

std::optional<Term> CodedProduct(const Term& a, const Quantised& weights) {
  const auto& [bytes, zero_point, scale] = weights;
  if (!Evaluator::Current().compiles || a.dtype() != DType::kFloat32 || a.IsConstant() ||
      bytes.rank() != 2 || bytes.count() == 0 || scale.dtype() != a.dtype())
    return std::nullopt;
  const Size depth = bytes.size(0);
  const Size columns = bytes.size(1);
  int64_t blocks = 1;
  for (const Term& part : {bytes, zero_point, scale}) {
    if (!part.IsConstant()) return std::nullopt;
  }
  for (const Term& part : {zero_point, scale}) {
    if (part.rank() == 0) continue;
    if (part.size(1) != columns && part.size(1) != 1) return std::nullopt;
    blocks = std::max<int64_t>(blocks, part.size(0));
  }
  if (depth % (4 * blocks) != 0) return std::nullopt;

  const Fields fields = Packed(bytes, depth / blocks);
  const Size panels = fields.words.size(0);
  const Size steps = fields.words.size(1) / blocks;
  const Term words = Reshape(fields.words, {panels, blocks, steps, kPanelColumns});
  const Term zeros = ByPanel(zero_point, columns);
  const Term scales = ByPanel(scale, columns);
  const auto widened = [bits = fields.bits, least = fields.least](
                           const Scalar& word, const Scalar& field, const Scalar& zero,
                           const Scalar& step) {
    const Scalar code = (word >> value::Cast<uint32_t>(field * bits)) & ((1 << bits) - 1);
    return (value::Cast<float>(value::Cast<int32_t>(code)) - (value::Cast<float>(zero) - least)) *
           step;
  };

  Sizes shape = a.shape();
  shape.pop_back();
  const Size rows = ElementCount(shape);
  const Term x = Reshape(a, {rows, blocks, steps, fields.count()});
  Term sums;
  if (rows <= kMostRowsApart) {
    Terms inputs = {words, zeros, scales};
    for (int field = 0; field < fields.count(); ++field)
      inputs.push_back(InsertAxes(Slice(x, 3, field, 1), 1));
    const auto terms = [widened](std::span<const Scalar> at) {
      Scalar sum = at[3] * widened(at[0], 0, at[1], at[2]);
      for (int field = 1; field < std::ssize(at) - 3; ++field)
        sum = Fma(at[3 + field], widened(at[0], field, at[1], at[2]), sum);
      return sum;
    };
    sums = Reduce(Reduction::kSum, MapAll(terms, inputs), {2, 3}, /*keep_axes=*/false);
  } else {
    const auto by_field = [](const Term& part) {
      return part.rank() == 0 ? part : InsertAxes(part, 3);
    };
    const Sizes whole = {panels, blocks, steps, fields.count(), kPanelColumns};
    const Term matrix = Map(widened, Unfolded(Broadcast(by_field(words), whole)),
                            Cast(Positions(5, 3, fields.count()), DType::kInt32), by_field(zeros),
                            by_field(scales));
    sums = Contract({x, matrix}, {{0, 2, 3, 4}, {1, 2, 3, 4, 5}}, {0, 1, 5});
  }
  shape.push_back(panels * kPanelColumns);
  return Slice(Reshape(sums, shape), a.rank() - 1, 0, columns);
}

}  // namespace einloom::ops::layers
