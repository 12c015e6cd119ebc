// The coefficients of a patch's elements in several linear bounds, and their product with weights.
#ifndef ENGINE_RANGES_LINEAR_COEFFICIENTS_H_
#define ENGINE_RANGES_LINEAR_COEFFICIENTS_H_

#include <span>
#include <vector>

#include "engine/core/memory_budget.h"
#include "engine/ranges/linear/patch.h"

namespace einloom::ranges::linear {

class Coefficients {
 public:
  // They start at 0.
  Coefficients(int64_t elements, int64_t rows, MemoryBudget& budget)
      : rows_(rows),
        reservation_(budget.Reserve(elements * rows * int64_t{sizeof(double)}, "linear bounds")),
        numbers_(elements * rows) {}

  int64_t rows() const { return rows_; }
  // One for each row.
  std::span<double> Of(int64_t element) { return {&numbers_[element * rows_], Width()}; }
  std::span<const double> Of(int64_t element) const {
    return {&numbers_[element * rows_], Width()};
  }

  void Add(int64_t element, const double* more) {
    for (double& number : Of(element)) number += *more++;
  }

 private:
  size_t Width() const { return static_cast<size_t>(rows_); }

  int64_t rows_;
  Reservation reservation_;
  std::vector<double> numbers_;
};

// A patch of a product with a constant, as a batch of matrices.
class PatchProduct {
 public:
  // `read` is the patch of the factor on `side` that `patch` is made of.
  PatchProduct(const ops::Primitive& product, size_t side, const Patch& patch, const Patch& read);

  int64_t terms() const { return std::ssize(inner_.weights); }  // In each sum.

  // For each element of the patch, the sum over its terms of |weight| * sizes[element of `read`].
  std::vector<double> Weigh(std::span<const double> sizes) const;
  // Adds what `from` comes to for each element of `read` to `to`, at that element's place.
  void Substitute(const Coefficients& from, std::span<const int64_t> places,
                  Coefficients& to) const;

 private:
  // For each index of some labels, the offsets that it adds in the three tensors.
  struct Group {
    std::vector<int64_t> result;
    std::vector<int64_t> read;
    std::vector<int64_t> weights;
  };

  void SubstituteOnKernels(const Coefficients& from, std::span<const int64_t> places,
                           Coefficients& to) const;

  Group batches_;
  Group columns_;    // Those of the weights and the result.
  Group positions_;  // Those of the live factor and the result.
  Group inner_;
  Tensor weights_;  // Of float64, by batch, column and term.
};

}  // namespace einloom::ranges::linear

#endif  // ENGINE_RANGES_LINEAR_COEFFICIENTS_H_
