// Layer normalisations, with the sums that come before them in a transformer.
#include "engine/ops/microsoft/microsoft.h"
#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::microsoft {
namespace {

// Over the last axis. Gives the result, the mean and 1 / deviation.
Terms Standardize(const TypedNode& node, const Term& x, const Term& scale, const Term& shift) {
  Sizes reduced = x.shape();
  reduced.back() = 1;
  const TermType moment = {DType::kFloat32, reduced};
  return ApplyOnnx("LayerNormalization", {x, scale, shift},
                   {{"axis", int64_t{-1}}, {"epsilon", node.Float("epsilon")}},
                   {{x.dtype(), x.shape()}, moment, moment});
}

Term InverseRootMeanSquare(const TypedNode& node, const Term& x, int first_axis) {
  const Term squares = Map([](const Scalar& v) { return v * v; }, x);
  return Map([epsilon = node.Float("epsilon")](const Scalar& v) { return 1 / Sqrt(v + epsilon); },
             layers::Mean(squares, AxesBetween(first_axis, x.rank())));
}

Terms SkipLayerNormalization(const TypedNode& node) {
  const Term sum = Plus(node[0] + node[1], InputOf(node, 4));
  Terms results = Standardize(node, sum, node[2], InputOf(node, 3));
  results.push_back(sum);
  return results;
}

Terms SkipSimplifiedLayerNormalization(const TypedNode& node) {
  const Term sum = Plus(node[0] + node[1], InputOf(node, 3));
  const Term inverse = InverseRootMeanSquare(node, sum, sum.rank() - 1);
  return {sum * inverse * node[2], Full(DType::kFloat32, inverse.shape(), 0),
          Cast(inverse, DType::kFloat32), sum};
}

Terms SimplifiedLayerNormalization(const TypedNode& node) {
  const Term& x = node[0];
  const Term inverse = InverseRootMeanSquare(node, x, AxisOf(node.Int("axis"), x.rank()));
  return {Cast(x * inverse, node[1].dtype()) * node[1], Cast(inverse, DType::kFloat32)};
}

// Unlike Gather, it has no negative indices, so those are put out of range.
Term RowsOf(const Term& table, const Term& ids) {
  return Take(table, 0, Map([](const Scalar& id) { return Select(id < 0, INT32_MAX, id); }, ids));
}

// It serves the quantised form too, whose tables are bytes.
Terms EmbedLayerNormalization(const TypedNode& node) {
  constexpr size_t kMask = 7;
  constexpr size_t kPositions = 8;
  constexpr size_t kToScale = 6;  // From a table's place among the inputs.
  constexpr size_t kToZeroPoint = 11;
  const bool is_quantized = KindOf(node[2].dtype()) == DTypeKind::kInteger;
  const auto real = [&](size_t table, const Term& rows) {
    if (!is_quantized) return rows;
    return Dequantized(rows, Reshape(node[table + kToScale], {}),
                       Reshape(node[table + kToZeroPoint], {}));
  };
  const Term& words = node[0];
  const Term places = !is_quantized && node.Has(kPositions) ? RowsOf(node[3], node[kPositions])
                                                            : Slice(node[3], 0, 0, words.size(1));
  Term sum = real(2, RowsOf(node[2], words)) + real(3, places);
  if (node.Has(1)) sum = sum + real(4, RowsOf(node[4], node[1]));
  Term lengths = Full(DType::kInt32, {words.size(0)}, 0);
  if (node.Has(kMask)) {
    const auto is_one = [](const Scalar& v) { return value::Cast<int32_t>(v == 1); };
    lengths = Reduce(Reduction::kSum, Map(is_one, node[kMask]), {1}, /*keep_axes=*/false);
  }
  return {Standardize(node, sum, real(5, node[5]), real(6, node[6]))[0], lengths, sum};
}

}  // namespace

void AddNormalizations(Definitions& all) {
  layers::Add(all, "SkipLayerNormalization", Kind::kComposition, SkipLayerNormalization);
  layers::Add(all, "SkipSimplifiedLayerNormalization", Kind::kComposition,
              SkipSimplifiedLayerNormalization);
  layers::Add(all, "SimplifiedLayerNormalization", Kind::kComposition,
              SimplifiedLayerNormalization);
  layers::Add(all, "EmbedLayerNormalization", Kind::kComposition, EmbedLayerNormalization);
  layers::Add(all, "QEmbedLayerNormalization", Kind::kComposition, EmbedLayerNormalization);
}

}  // namespace einloom::ops::microsoft
