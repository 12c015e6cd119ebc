// Products of matrices, Einsum and the determinant.
#include <algorithm>
#include <vector>

#include "engine/ops/onnx/layers/integer_products.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::layers {
namespace {

Term Scaled(const Term& x, double factor) {
  if (factor == 1) return x;
  return Map([factor](const Scalar& v) { return Cast(v * factor, v.Type()); }, x);
}

Terms Gemm(const TypedNode& node) {
  const Axes a = node.Int("transA") != 0 ? Axes{2, 0} : Axes{0, 2};
  const Axes b = node.Int("transB") != 0 ? Axes{1, 2} : Axes{2, 1};
  const int kept = b[0] == 1 ? 0 : 1;
  const Size depth = node[1].size(1 - kept);
  const auto contract = [&](const Term& left, const Term& right, std::optional<DType> type,
                            const Term& /*padding*/) {
    return Contract({left, right}, {a, b}, {0, 1}, type);
  };
  const Term product = Scaled(FloatProduct({contract, kept, -1, depth, depth}, node[0], node[1]),
                              node.Float("alpha"));
  // As in BLAS, a NaN in C does no harm if beta is 0.
  if (!node.Has(2) || node.Float("beta") == 0) return {product};
  return {product + Scaled(node[2], node.Float("beta"))};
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
    return Terms{FloatProduct(MatMulProduct(node[0], node[1]), node[0], node[1])};
  });
  Add(all, "Gemm", Kind::kContraction, Gemm);
  Add(all, "Einsum", Kind::kContraction, Einsum);
  Add(all, "Det", Kind::kOpaque, Det);
}

}  // namespace einloom::ops::layers
