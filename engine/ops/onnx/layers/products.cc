// Products of matrices, Einsum and the determinant.
#include <algorithm>
#include <vector>

#include "engine/ops/onnx/layers/coded_products.h"
#include "engine/ops/onnx/layers/integer_products.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::layers {
namespace {

Term Scaled(const Term& x, double factor) {
  if (factor == 1) return x;
  return Map([factor](const Scalar& v) { return Cast(v * factor, v.Type()); }, x);
}

Terms Gemm(const TypedNode& node) {
  const int column = node[0].rank() - 1;
  const int inner = column + 1;
  Axes a = AxesBetween(0, column);
  a.insert(a.end() - (node.Int("transA") != 0 && column > 0 ? 1 : 0), inner);
  const int kept = node.Int("transB") != 0 ? 0 : 1;
  const Axes b = kept == 0 ? Axes{column, inner} : Axes{inner, column};
  const Size depth = node[1].size(1 - kept);
  const auto contract = [&](const Term& left, const Term& right, std::optional<DType> type,
                            const Term& /*padding*/) {
    return Contract({left, right}, {a, b}, AxesBetween(0, inner), type);
  };
  const Term product = Scaled(FloatProduct({contract, kept, -1, depth, depth}, node[0], node[1]),
                              node.Float("alpha"));
  // As in BLAS, a NaN in C does no harm if beta is 0.
  if (!node.Has(2) || node.Float("beta") == 0) return {product};
  return {product + Scaled(node[2], node.Float("beta"))};
}

// A gather and a contraction would copy a whole matrix for each choice.
Terms GroupedMatMul(const TypedNode& node) {
  const Term groups = tensor::CheckedIndices(node[2], node[1].size(0));
  const Term weights = node.Int("transB") != 0 ? Permute(node[1], {0, 2, 1}) : node[1];
  const auto kernel = [](const std::vector<value::Value>& inputs,
                         const std::vector<value::Value>& results) {
    const value::Value& y = results[0];
    value::ParallelFor(y.Extent(0) * y.Extent(1), [&](const Scalar& pair) {
      const Scalar row = pair / y.Extent(1);
      const Scalar choice = pair % y.Extent(1);
      const Scalar group = inputs[2](row, choice);
      value::For(y.Extent(2),
                 [&](const Scalar& n) { y(row, choice, n) = value::Cast(0, y.Type()); });
      value::For(inputs[0].Extent(1), [&](const Scalar& k) {
        const Scalar factor = inputs[0](row, k);
        value::For(y.Extent(2),
                   [&](const Scalar& n) { y(row, choice, n) += factor * inputs[1](group, k, n); });
      });
    });
  };
  const Term products = OpaqueInto(kernel, {node[0], weights, groups}, node.results)[0];
  return {node.Has(3) ? products + Take(node[3], 0, groups) : products};
}

Terms Einsum(const TypedNode& node) { return {Contract(node.inputs, node.String("equation"))}; }

// Gaussian elimination with partial pivoting, which overwrites `a`.
Scalar Eliminate(const value::Value& a, int64_t size) {
  Scalar determinant = value::Cast(1, a.Type());
  value::For(size, [&](const Scalar& k) {
    Scalar best = k;
    value::For(k + 1, size, [&](const Scalar& row) {
      best = Select(Abs(a(row, k)) > Abs(a(best, k)), row, best);
    });
    value::For(k, size, [&](const Scalar& column) {
      const Scalar upper = a(k, column);
      a(k, column) = a(best, column);
      a(best, column) = upper;
    });
    const Scalar pivot = a(k, k);
    determinant *= Select(best == k, pivot, -pivot);
    value::For(k + 1, size, [&](const Scalar& row) {
      const Scalar factor = Select(pivot == 0, a(row, k), a(row, k) / pivot);
      value::For(k + 1, size,
                 [&](const Scalar& column) { a(row, column) -= factor * a(k, column); });
    });
  });
  return determinant;
}

Terms Det(const TypedNode& node) {
  const DType dtype = node[0].dtype();
  const int64_t size = node[0].size(-1);
  const int64_t count = ElementCount(node.shape());
  const auto kernel = [=](const std::vector<value::Value>& inputs) {
    const value::Value result = value::Allocate(dtype, {count});
    const value::Value work = value::Allocate(DType::kFloat64, {size, size});
    value::For(count, [&](const Scalar& matrix) {
      value::For(work,
                 [&](const Scalar& i, const Scalar& j) { work(i, j) = inputs[0](matrix, i, j); });
      result(matrix) = Eliminate(work, size);
    });
    return std::vector{result};
  };
  const Term matrices = Reshape(node[0], {count, size, size});
  return {Reshape(Opaque(kernel, {matrices}, {{dtype, {count}}})[0], node.shape())};
}

}  // namespace

Term MatMul(const Term& a, const Term& b, std::optional<DType> result_type) {
  const int batch = std::max({a.rank(), b.rank(), 2}) - 2;
  const int row = batch;
  const int column = batch + 1;
  const int inner = batch + 2;
  Axes left = AxesBetween(batch - (a.rank() - 2), batch);
  Axes right = AxesBetween(batch - (b.rank() - 2), batch);
  Axes result = AxesBetween(0, batch);
  if (a.rank() > 1) {
    left.push_back(row);
    result.push_back(row);
  }
  left.push_back(inner);
  right.push_back(inner);
  if (b.rank() > 1) {
    right.push_back(column);
    result.push_back(column);
  }
  return Contract({a, b}, {left, right}, result, result_type);
}

void AddProducts(Definitions& all) {
  Add(all, "MatMul", Kind::kContraction, [](const TypedNode& node) {
    if (node[1].quantised && !node[0].quantised) {
      if (const auto product = CodedProduct(node[0], *node[1].quantised)) return Terms{*product};
    }
    return Terms{FloatProduct(MatMulProduct(node[0], node[1]), node[0], node[1])};
  });
  Add(all, "Gemm", Kind::kContraction, Gemm);
  Add(all, "GroupedMatMul", Kind::kOpaque, GroupedMatMul);
  Add(all, "Einsum", Kind::kContraction, Einsum);
  Add(all, "Det", Kind::kOpaque, Det);
}

}  // namespace einloom::ops::layers
