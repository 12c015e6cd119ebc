// Random abstract tensors, the tensors that they hold, and an evaluator to run operations on those.
#ifndef TESTS_ENGINE_RANGES_RANDOM_TENSORS_H_
#define TESTS_ENGINE_RANGES_RANDOM_TENSORS_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/call_scope.h"
#include "engine/model/folder.h"
#include "engine/ranges/tensor/grid.h"
#include "engine/value/kernel_cache.h"

namespace einloom::ranges {

inline constexpr DType kFloat = DType::kFloat32;
inline constexpr int64_t kAmple = 4096;  // A cap that no random case reaches.

class RandomTensors : public testing::Test {
 protected:
  enum class Values : uint8_t { kTame, kWhole, kWild };  // The last reach the type's limits.

  int64_t Between(int64_t lo, int64_t hi) {
    return lo + static_cast<int64_t>(random_() % (hi - lo + 1));
  }
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  int64_t AnyCap() { return OneIn(2) ? kAmple : Between(1, 8); }

  Shape AnyShape(int64_t least_rank = 0) {
    Shape shape(Between(least_rank, 3));
    for (int64_t& size : shape) size = Between(1, 6);
    return shape;
  }

  double AnyValue(Values values) {
    if (values == Values::kWhole) return static_cast<double>(Between(-3, 5));
    if (OneIn(6)) return 0;
    const double x = static_cast<double>(Between(-500, 999)) / 301;
    const bool extreme = values == Values::kWild && OneIn(3);
    return static_cast<float>(std::ldexp(x, extreme ? static_cast<int>(Between(-30, 25)) * 5 : 0));
  }

  Interval AnyInterval(Values values) {
    Interval x = Point(AnyValue(values));
    if (!OneIn(4)) x = Join(x, Point(AnyValue(values)));
    if (values != Values::kWild || !OneIn(8)) return x;
    const Interval odd = Point(std::array{kInfinity, -kInfinity, std::nan("")}[Between(0, 2)]);
    return OneIn(2) ? odd : Join(x, odd);
  }

  AbstractTensor AnyTensor(const Shape& shape, Values values) {
    AbstractTensor x = Uniform(values == Values::kWhole ? DType::kInt32 : kFloat, shape, {});
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      for (int64_t i = 1; i < shape[axis]; ++i) {
        if (OneIn(3)) x.splits[axis].push_back(i);
      }
    }
    x.blocks.resize(static_cast<size_t>(CountBlocks(x.splits)));
    for (Interval& block : x.blocks) block = AnyInterval(values);
    return x;
  }

  // The interval of each element, found without the code under test.
  static std::vector<Interval> Spelled(const AbstractTensor& x) {
    const Strides strides = RowMajorStrides(x.shape);
    std::vector<Interval> elements(ElementCount(x.shape));
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      size_t block = 0;
      for (size_t axis = 0; axis < x.shape.size(); ++axis) {
        const int64_t place = i / strides[axis] % x.shape[axis];
        block *= x.splits[axis].size();
        for (const int64_t start : x.splits[axis]) block += start > 0 && start <= place ? 1 : 0;
      }
      elements[i] = x.blocks.at(block);
    }
    return elements;
  }

  // Mostly the ends of the intervals.
  std::vector<double> Draw(const AbstractTensor& x) {
    std::vector<double> numbers;
    for (const Interval& element : Spelled(x)) {
      std::vector<double> choices;
      if (element.HasNumbers())
        choices = {element.lo, element.hi, std::clamp(0.0, element.lo, element.hi)};
      if (element.below) choices.push_back(-kInfinity);
      if (element.above) choices.push_back(kInfinity);
      if (element.nan) choices.push_back(std::nan(""));
      numbers.push_back(choices[Between(0, std::ssize(choices) - 1)]);
    }
    return numbers;
  }

  ops::Term DrawTerm(const AbstractTensor& x) { return ops::Constant(x.dtype, x.shape, Draw(x)); }

  static void ExpectWellFormed(const AbstractTensor& x, int64_t cap) {
    ASSERT_EQ(x.splits.size(), x.shape.size());
    ASSERT_EQ(CountBlocks(x.splits), x.blocks.size());
    EXPECT_LE(std::ssize(x.blocks), cap);
    for (size_t axis = 0; axis < x.shape.size(); ++axis) {
      const Starts& starts = x.splits[axis];
      EXPECT_TRUE(starts[0] == 0 && starts.back() < x.shape[axis] &&
                  std::ranges::adjacent_find(starts, std::greater_equal<>()) == starts.end());
    }
  }

  // They must be the very same if the cap is ample and `exact` is set.
  static void ExpectHolds(const AbstractTensor& x, const std::vector<Interval>& elements,
                          int64_t cap, bool exact) {
    ASSERT_NO_FATAL_FAILURE(ExpectWellFormed(x, cap));
    const std::vector<Interval> bounds = Spelled(x);
    ASSERT_EQ(bounds.size(), elements.size());
    for (size_t i = 0; i < bounds.size(); ++i) {
      const Interval& a = bounds[i];
      const Interval& b = elements[i];
      ASSERT_TRUE(Contains(a, b) && (!exact || cap < kAmple || Contains(b, a)))
          << "element " << i << " of " << FormatShape(x.shape) << ", cap " << cap << ": " << a.lo
          << " " << a.hi << " " << a.below << a.above << a.nan << " for " << b.lo << " " << b.hi
          << " " << b.below << b.above << b.nan;
    }
  }

  static void ExpectHolds(const AbstractTensor& x, const ops::Term& run, int64_t cap,
                          bool exact = false) {
    ASSERT_EQ(x.shape, run.shape());
    std::vector<Interval> points;
    for (const double number : run.Reals()) points.push_back(Point(number));
    ExpectHolds(x, points, cap, exact);
  }

  std::mt19937_64 random_{8};
  CallContext context_;
  CallScope scope_{context_};
  value::KernelCache kernels_;
  MemoryBudget budget_;
  Workers workers_{1};
  model::Services services_ = {
      .target = {.kernels = &kernels_},
      .budget = &budget_,
      .find_plan = [this](const Expression& expression, DType, const PlanOptions&) {
        Plan plan;
        for (int left = static_cast<int>(expression.inputs.size()); left > 1; --left) {
          const auto first = static_cast<int>(Between(0, left - 2));
          plan.path.push_back({first, static_cast<int>(Between(first + 1, left - 1))});
        }
        return plan;
      }};
  value::RunOptions limits_{&context_, &budget_, &workers_};
  model::Folder folder_{services_, limits_};
};

}  // namespace einloom::ranges

#endif  // TESTS_ENGINE_RANGES_RANDOM_TENSORS_H_
