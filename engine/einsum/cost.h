// What a tree costs in arithmetic, memory and time. Counts are doubles that saturate at
// kHugeCount, so the worst path of the largest network still has a finite cost.
#ifndef ENGINE_EINSUM_COST_H_
#define ENGINE_EINSUM_COST_H_

#include <span>

#include "engine/core/dtype.h"
#include "engine/einsum/expression.h"
#include "engine/einsum/tree.h"

namespace einloom {

inline constexpr double kHugeCount = 1e280;

// Also turns NaN, which comes of dividing one overflow by another, into kHugeCount.
constexpr double Saturate(double count) { return count < kHugeCount ? count : kHugeCount; }

// Round figures for two cores with AVX2. They are not measured, so a plan is the same everywhere.
struct CostRates {
  double multiply_adds_per_second = 50e9;  // In float32.
  double memory_bytes_per_second = 15e9;
  double cache_bytes_per_second = 60e9;
  double cache_bytes = 4 << 20;  // A larger tensor moves at the speed of memory.
  double seconds_per_step = 50e-9;
  // The system supplies the pages of a large result at a quarter of this, and later runs reuse
  // them.
  double fresh_bytes_per_second = 40e9;
};

// The rates for one element type, in the form that a search can afford to call for each move.
class TimeModel {
 public:
  explicit TimeModel(DType dtype, const CostRates& rates = {});

  // The tensors' sizes are in elements.
  double StepSeconds(double multiply_adds, double left, double right, double result) const {
    return per_step_ + (multiply_adds * per_multiply_add_) + Traffic(left) + Traffic(right) +
           Traffic(result) + (result > cache_elements_ ? result * per_fresh_element_ : 0);
  }

 private:
  double Traffic(double elements) const {
    return elements * (elements > cache_elements_ ? per_memory_element_ : per_cache_element_);
  }

  double per_step_;
  double per_multiply_add_;
  double per_memory_element_;
  double per_cache_element_;
  double per_fresh_element_;
  double cache_elements_;
};

struct TreeCost {
  double multiply_adds = 0;  // For each step, the product of the extents of all its labels.
  double peak_bytes = 0;     // Operands, result, and the most intermediates and copies at once.
  double seconds = 0;        // An estimate, good for comparing trees.
  double extra_multiply_adds = 0;  // Those among the first that slices repeat.
};

// Over all slices. Subtrees that no slice changes count once, and their results are held
// throughout.
TreeCost CostOf(const Expression& expr, const EinsumTree& tree, DType dtype,
                const Slicing& sliced = {}, const CostRates& rates = {});

double PeakBytes(const Expression& expr, const Plan& plan, DType dtype);

// The product of the extents of `labels`.
double CountOf(const Expression& expr, std::span<const Label> labels);

double StepMultiplyAdds(const Expression& expr, const LabelClasses& classes);

// The size of an intermediate's element: 16-bit floats are computed in float32.
int64_t WorkingElementSize(DType dtype);

// The part of the peak that no plan changes: operands, result, and the float32 sum of a 16-bit one.
double FixedBytes(const Expression& expr, DType dtype);

}  // namespace einloom

#endif  // ENGINE_EINSUM_COST_H_
