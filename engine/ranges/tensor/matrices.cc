#include "engine/ranges/tensor/matrices.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/call_scope.h"
#include "engine/ops/primitive.h"
#include "engine/ranges/tensor/elements.h"

namespace einloom::ranges {
namespace {

struct Ends {
  double lo = 0;
  double hi = 0;
};

// A block with no numbers makes no finite result, so any ends are sound for it.
Ends EndsOf(const Interval& x) { return x.HasNumbers() ? Ends{x.lo, x.hi} : Ends(); }

double Positive(double x) { return x > 0 ? x : 0; }

// Of the magnitudes of the terms' ends, by their signs.
struct EndSums {
  double lo_positive = 0;
  double lo_negative = 0;
  double hi_positive = 0;
  double hi_negative = 0;

  void Add(double lo, double hi) {
    lo_positive += Positive(lo);
    lo_negative += Positive(-lo);
    hi_positive += Positive(hi);
    hi_negative += Positive(-hi);
  }
};

// Turns those sums into bounds. An inner product of n terms, in any order and fused or not, is off
// by at most n units of the sum of their magnitudes, and by what underflows.
class Bounder {
 public:
  explicit Bounder(const MatrixProduct& product)
      : dtype_(product.dtype), format_(FormatOf(product.dtype)) {
    const double terms = std::accumulate(product.widths.begin(), product.widths.end(), 0.0);
    error_ = terms * format_.unit + static_cast<double>(product.widths.size() + 8) * 0x1p-51;
    underflow_ = 2 * terms * format_.tiny * (1 + error_);
  }

  Interval operator()(const EndSums& sums) const {
    if (KindOf(dtype_) < DTypeKind::kFloat) return OfIntegers(sums);
    Interval result = {0 - Upper(sums.lo_negative, sums.lo_positive),
                       Upper(sums.hi_positive, sums.hi_negative)};
    result.below = !(sums.lo_negative * (1 + error_) <= format_.most);
    result.above = !(sums.hi_positive * (1 + error_) <= format_.most);
    result.nan = result.below && result.above;
    if (!result.IsFinite()) result.causes = kOverflow | (result.nan ? kIndeterminate : 0);
    return result;
  }

 private:
  // Of `plus - minus`. Sums of float64 may have overflowed here too, or have met 0 * Inf.
  double Upper(double plus, double minus) const {
    if (!std::isfinite(plus)) return format_.most;
    if (!std::isfinite(minus)) minus = 0;
    double upper = plus * (1 + error_) - minus * (1 - error_) + underflow_;
    if (plus == 0) upper = std::min(upper, 0.0);
    if (!(upper < format_.most)) return format_.most;
    return RoundUp(std::max(upper, format_.least), dtype_) + 0.0;
  }

  // Partial sums may wrap, since they wrap back.
  Interval OfIntegers(const EndSums& sums) const {
    const double lo = sums.lo_positive - sums.lo_negative;
    const double hi = sums.hi_positive - sums.hi_negative;
    if (dtype_ == DType::kBool) return {std::min(lo, 1.0), std::min(hi, 1.0)};
    const bool exact = std::max(sums.lo_negative, sums.hi_positive) < 0x1p53;
    return exact && lo >= format_.least && hi <= format_.most ? Interval{lo, hi}
                                                              : AnyNumber(dtype_);
  }

  DType dtype_;
  const Format& format_;
  double error_ = 0;
  double underflow_ = 0;
};

size_t CountResults(const MatrixProduct& product) {
  return product.left.batch.size() * product.left.outer.size() * product.right.outer.size();
}

Ends Times(const Ends& a, double b) {
  return {std::min(a.lo * b, a.hi * b), std::max(a.lo * b, a.hi * b)};
}

Ends Times(const Ends& a, const Ends& b) {
  const Ends first = Times(a, b.lo);
  const Ends second = Times(a, b.hi);
  return {std::min(first.lo, second.lo), std::max(first.hi, second.hi)};
}

// `read(offset, column)` fills a column of the right matrix, and says whether it is finite.
template <typename Entry, typename Read>
std::optional<std::vector<Interval>> MultiplyDirectly(const MatrixProduct& product,
                                                      const Interval* left, const Read& read) {
  const size_t depth = product.widths.size();
  const size_t rows = product.left.outer.size();
  const size_t columns = product.right.outer.size();
  const Bounder bound(product);
  std::vector<Interval> results(CountResults(product));
  std::vector<Ends> matrix(rows * depth);
  std::vector<Entry> column(depth);
  for (size_t batch = 0; batch < product.left.batch.size(); ++batch) {
    for (size_t i = 0; i < rows; ++i) {
      const Interval* row = left + product.left.batch[batch] + product.left.outer[i];
      for (size_t k = 0; k < depth; ++k) matrix[i * depth + k] = EndsOf(row[product.left.inner[k]]);
    }
    for (size_t j = 0; j < columns; ++j) {
      if (!read(product.right.batch[batch] + product.right.outer[j], column)) return std::nullopt;
      for (size_t i = 0; i < rows; ++i) {
        EndSums sums;
        for (size_t k = 0; k < depth; ++k) {
          const Ends term = Times(matrix[i * depth + k], column[k]);
          sums.Add(term.lo * product.widths[k], term.hi * product.widths[k]);
        }
        results[(batch * rows + i) * columns + j] = bound(sums);
        Poll(static_cast<int64_t>(depth));
      }
    }
  }
  return results;
}

// With W = W+ - W-, and the ends of x split alike, each of the four sums is a product of matrices
// that have no negative entry. So its rounding is relative, and a sum that should be 0 is.
class KernelProduct {
 public:
  KernelProduct(const MatrixProduct& product, const Tensor& weights)
      : product_(product),
        weights_(weights),
        batches_(std::ssize(product.left.batch)),
        rows_(std::ssize(product.left.outer)),
        columns_(std::ssize(product.right.outer)),
        depth_(std::ssize(product.widths)),
        by_rows_(depth_ > 1 && columns_ > 1 &&
                 std::abs(product.right.outer[1]) < std::abs(product.right.inner[1])) {}

  std::optional<std::vector<Interval>> Run(const Interval* left) const {
    // The weights are split a panel at a time, so that they are never held twice over in float64.
    constexpr int64_t kPanelElements = int64_t{1} << 18;
    const int64_t panels =
        std::min(CeilDiv(batches_ * depth_ * columns_, kPanelElements), columns_);
    const int64_t width = CeilDiv(columns_, panels);
    const ops::Term ends = ops::Constant(SplitEnds(left));
    const Tensor panel = ops::Evaluator::Current().Allocate(
        DType::kFloat64,
        by_rows_ ? Shape{batches_, 2 * depth_, width} : Shape{batches_, width, 2 * depth_});
    const std::vector<int> panel_labels = by_rows_ ? std::vector{0, 2, 3} : std::vector{0, 3, 2};
    const Bounder bound(product_);
    std::vector<Interval> results(CountResults(product_));
    for (int64_t done = 0; done < columns_; done += width) {
      CurrentContext().ThrowIfStopped();
      const int64_t first = std::min(done, columns_ - width);  // One shape, so one plan.
      if (!SplitWeights(first, width, static_cast<double*>(panel.data))) return std::nullopt;
      const Tensor sums = ops::Dense(
          ops::Contract({ends, ops::Constant(panel)}, {{0, 1, 2}, panel_labels}, {0, 1, 3}));
      for (int64_t row = 0; row < batches_ * rows_; ++row) {
        const double* sum = static_cast<const double*>(sums.data) + row * 4 * width;
        for (int64_t j = 0; j < width; ++j) {
          results[row * columns_ + first + j] =
              bound({sum[j], sum[width + j], sum[2 * width + j], sum[3 * width + j]});
        }
      }
    }
    return results;
  }

 private:
  // Four rows for each, in the order of EndSums. Their first halves meet W+, and the second W-.
  Tensor SplitEnds(const Interval* left) const {
    Tensor ends =
        ops::Evaluator::Current().Allocate(DType::kFloat64, {batches_, 4 * rows_, 2 * depth_});
    auto* to = static_cast<double*>(ends.data);
    for (const int64_t batch : product_.left.batch) {
      for (const int64_t row : product_.left.outer) {
        for (int64_t k = 0; k < depth_; ++k) {
          const auto [lo, hi] = EndsOf(left[batch + row + product_.left.inner[k]]);
          const std::array parts = {lo, -hi, -lo, hi, hi, -lo, -hi, lo};
          for (int64_t part = 0; part < 8; ++part)
            to[part * depth_ + k] = Positive(parts[part]) * product_.widths[k];
        }
        to += 8 * depth_;
      }
    }
    return ends;
  }

  // It reads along the shorter stride. Returns whether all are finite.
  bool SplitWeights(int64_t first, int64_t width, double* to) const {
    const std::span<const int64_t> inner = product_.right.inner;
    const auto outer = std::span(product_.right.outer).subspan(first, width);
    const auto along = by_rows_ ? outer : inner;
    const int64_t count = std::ssize(along);
    const int64_t half = by_rows_ ? depth_ * width : depth_;
    bool finite = true;
    for (const int64_t batch : product_.right.batch) {
      double* line = to;
      for (const int64_t offset : by_rows_ ? inner : outer) {
        ReadElements(weights_, batch + offset, along, line);
        for (int64_t i = 0; i < count; ++i) {
          const double weight = line[i];
          finite &= std::isfinite(weight);
          line[i] = Positive(weight);
          line[half + i] = line[i] - weight;
        }
        line += by_rows_ ? count : 2 * count;
      }
      to += 2 * depth_ * width;
    }
    return finite;
  }

  const MatrixProduct& product_;
  const Tensor& weights_;
  int64_t batches_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  bool by_rows_;  // The weights of one inner index are neighbours.
};

}  // namespace

std::vector<Interval> MultiplyExactly(const MatrixProduct& product, const Interval* left,
                                      const Interval* right) {
  const DType dtype = product.dtype;
  const Op times = dtype == DType::kBool ? Op::kAnd : Op::kMul;
  std::vector<Interval> results;
  results.reserve(CountResults(product));
  for (size_t batch = 0; batch < product.left.batch.size(); ++batch) {
    for (const int64_t row : product.left.outer) {
      for (const int64_t column : product.right.outer) {
        Sum sum;
        for (size_t k = 0; k < product.widths.size(); ++k) {
          Interval term = left[product.left.batch[batch] + row + product.left.inner[k]];
          if (right != nullptr) {
            const int64_t offset = product.right.batch[batch] + column + product.right.inner[k];
            term = Apply(times, dtype, dtype, std::array{term, right[offset]});
          }
          sum.Add(term, product.widths[k]);
        }
        results.push_back(sum.Total(dtype));
        Poll(std::ssize(product.widths));
      }
    }
  }
  return results;
}

std::vector<Interval> MultiplyNumbers(const MatrixProduct& product, const Interval* left,
                                      const Interval* right) {
  const auto read = [&](int64_t offset, std::vector<Ends>& column) {
    for (size_t k = 0; k < column.size(); ++k)
      column[k] = EndsOf(right[offset + product.right.inner[k]]);
    return true;
  };
  return *MultiplyDirectly<Ends>(product, left, read);
}

std::optional<std::vector<Interval>> MultiplyByWeights(const MatrixProduct& product,
                                                       const Interval* left, const Tensor& right) {
  // Below this, planning the product takes longer than the plain loop. The kernels also need a few
  // columns to make up for the eight copies of the left matrix.
  constexpr size_t kKernelWork = size_t{1} << 17;
  constexpr size_t kKernelColumns = 8;
  if (CountResults(product) * product.widths.size() >= kKernelWork &&
      product.right.outer.size() >= kKernelColumns) {
    return KernelProduct(product, right).Run(left);
  }
  const auto read = [&](int64_t offset, std::vector<double>& column) {
    ReadElements(right, offset, product.right.inner, column.data());
    return std::ranges::all_of(column, [](double x) { return std::isfinite(x); });
  };
  return MultiplyDirectly<double>(product, left, read);
}

}  // namespace einloom::ranges
