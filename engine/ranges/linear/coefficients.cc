#include "engine/ranges/linear/coefficients.h"

#include <algorithm>
#include <cmath>

#include "base/call_scope.h"
#include "engine/ranges/tensor/elements.h"
#include "engine/ranges/tensor/grid.h"

namespace einloom::ranges::linear {
namespace {

// Below this many multiply-adds, planning a product takes longer than the plain loop.
constexpr int64_t kKernelWork = int64_t{1} << 19;

// The entry of each of `count` labels, or 0 for one that is not among `labels`.
Shape ByLabel(const Labels& labels, const Shape& entries, size_t count) {
  Shape spread(count);
  for (size_t axis = 0; axis < labels.size(); ++axis) spread[labels[axis]] = entries[axis];
  return spread;
}

Tensor Doubles(const Shape& shape) {
  return ops::Evaluator::Current().Allocate(DType::kFloat64, shape);
}

}  // namespace

PatchProduct::PatchProduct(const ops::Primitive& product, size_t side, const Patch& patch,
                           const Patch& read) {
  const Expression& expression = product.expression;
  const size_t count = expression.extents.size();
  const Labels& own = expression.inputs[side];
  const Labels& others = expression.inputs[1 - side];
  const Tensor& weights = product.inputs[1 - side].tensor();
  const Shape in_result = ByLabel(expression.output, patch.extents, count);
  const Shape in_read = ByLabel(own, read.extents, count);
  const Shape in_weights = ByLabel(others, weights.shape, count);
  const Strides weight_strides = ByLabel(others, weights.strides, count);
  const auto group = [&](bool kept, bool live, bool weighted) -> Group {
    Shape extents(count, 1);
    for (size_t label = 0; label < count; ++label) {
      if ((in_result[label] > 0) == kept && (in_read[label] > 0) == live &&
          (in_weights[label] > 0) == weighted)
        extents[label] = std::max(in_result[label], in_read[label]);
    }
    return {OffsetTable(extents, ByLabel(expression.output, RowMajorStrides(patch.extents), count)),
            OffsetTable(extents, ByLabel(own, RowMajorStrides(read.extents), count)),
            OffsetTable(extents, weight_strides)};
  };
  batches_ = group(true, true, true);
  columns_ = group(true, false, true);
  positions_ = group(true, true, false);
  inner_ = group(false, true, true);

  int64_t first = 0;
  for (size_t axis = 0; axis < patch.origin.size(); ++axis)
    first += patch.origin[axis] * weight_strides[expression.output[axis]];
  weights_ = Doubles({std::ssize(batches_.weights), std::ssize(columns_.weights), terms()});
  auto* to = static_cast<double*>(weights_.data);
  for (const int64_t batch : batches_.weights) {
    for (const int64_t column : columns_.weights) {
      ReadElements(weights, first + batch + column, inner_.weights, to);
      to += terms();
      Poll(terms());
    }
  }
}

std::vector<double> PatchProduct::Weigh(std::span<const double> sizes) const {
  std::vector<double> sums(batches_.result.size() * columns_.result.size() *
                           positions_.result.size());
  const auto* weights = static_cast<const double*>(weights_.data);
  for (size_t batch = 0; batch < batches_.result.size(); ++batch) {
    for (const int64_t column : columns_.result) {
      for (size_t position = 0; position < positions_.result.size(); ++position) {
        const double* own = &sizes[batches_.read[batch] + positions_.read[position]];
        double sum = 0;
        for (int64_t k = 0; k < terms(); ++k) sum += std::abs(weights[k]) * own[inner_.read[k]];
        sums[batches_.result[batch] + column + positions_.result[position]] = sum;
        Poll(terms());
      }
      weights += terms();
    }
  }
  return sums;
}

void PatchProduct::Substitute(const Coefficients& from, std::span<const int64_t> places,
                              Coefficients& to) const {
  if (ElementCount(weights_.shape) * std::ssize(positions_.result) * from.rows() >= kKernelWork)
    return SubstituteOnKernels(from, places, to);
  const auto* weights = static_cast<const double*>(weights_.data);
  for (size_t batch = 0; batch < batches_.result.size(); ++batch) {
    for (const int64_t column : columns_.result) {
      for (size_t position = 0; position < positions_.result.size(); ++position) {
        const auto given = from.Of(batches_.result[batch] + column + positions_.result[position]);
        const int64_t* own = &places[batches_.read[batch] + positions_.read[position]];
        for (int64_t k = 0; k < terms(); ++k) {
          const std::span<double> sums = to.Of(own[inner_.read[k]]);
          const double weight = weights[k];
          for (size_t row = 0; row < sums.size(); ++row) sums[row] += weight * given[row];
        }
      }
      weights += terms();
    }
  }
}

void PatchProduct::SubstituteOnKernels(const Coefficients& from, std::span<const int64_t> places,
                                       Coefficients& to) const {
  const Tensor matrices = Doubles({std::ssize(batches_.result), std::ssize(columns_.result),
                                   std::ssize(positions_.result) * from.rows()});
  auto* next = static_cast<double*>(matrices.data);
  for (const int64_t batch : batches_.result) {
    for (const int64_t column : columns_.result) {
      for (const int64_t position : positions_.result)
        next = std::ranges::copy(from.Of(batch + column + position), next).out;
    }
  }
  const ops::Term product = ops::Contract({ops::Constant(weights_), ops::Constant(matrices)},
                                          {{0, 1, 2}, {0, 1, 3}}, {0, 2, 3});
  const Tensor sums = ops::Dense(product);
  const auto* sum = static_cast<const double*>(sums.data);
  for (const int64_t batch : batches_.read) {
    for (const int64_t term : inner_.read) {
      for (const int64_t position : positions_.read) {
        to.Add(places[batch + term + position], sum);
        sum += to.rows();
      }
    }
  }
}

}  // namespace einloom::ranges::linear
