#include "engine/ranges/kernel_bounds.h"

#include "base/error.h"
#include "engine/value/control_flow.h"
#include "engine/value/kernel.h"
#include "engine/value/simd.h"
#include "tests/engine/ranges/random_tensors.h"

namespace einloom::ranges {
namespace {

using value::For;
using value::Scalar;
using value::Value;
using Body = std::function<void(const Value& x, const Value& y)>;

constexpr int64_t kSize = 24;

// Writes a kernel from a seed. The compute context runs a loop's body once for each round, so every
// statement draws from a generator of its own.
class RandomKernel {
 public:
  RandomKernel(const Value& x, const Value& y) : arrays_{y, value::Allocate(kFloat, {kSize}), x} {}

  void Run(uint32_t seed) {
    const Scalar zero = int64_t{0};
    Statements(seed, 0, zero, zero);
    for (int i = 0; i < 2; ++i) arrays_[0](kSize - 1 - i) = variables_[i];
  }

 private:
  using Random = std::mt19937;

  Scalar Place(Random& random, const Scalar& i, const Scalar& j) const {
    if (random() % 12 == 0)
      return Min(Max(value::Cast<int64_t>(arrays_[2](i + j)), int64_t{0}), int64_t{7});
    const int64_t row = std::array{0, 1, 4, 4}[random() % 4];
    const int64_t column = std::array{0, 1, 1, -1}[random() % 4];
    return i * row + j * column + static_cast<int64_t>(3 + random() % 2);
  }

  Scalar Condition(Random& random, const Scalar& i, const Scalar& j) const {
    const auto kind = random() % 6;
    if (kind == 0) return j < static_cast<int64_t>(random() % 4);
    if (kind == 1) return i != j;
    const Scalar a = Number(random, 2, i, j);
    const Scalar b = Number(random, 2, i, j);
    if (kind == 2) return a <= b && Condition(random, i, j);
    return kind == 3 ? !(Abs(a) > b) : a < b;
  }

  Scalar Number(Random& random, int depth, const Scalar& i, const Scalar& j) const {
    const auto kind = random() % (depth < 2 ? 14 : 5);
    if (kind == 0) return static_cast<float>(random() % 5) / 2 - 0.5F;
    if (kind == 1) return variables_[random() % 2];
    if (kind < 5) return arrays_[kind == 2 ? random() % 2 : 2](Place(random, i, j));
    const Scalar a = Number(random, depth + 1, i, j);
    const Scalar b = Number(random, depth + 1, i, j);
    // clang-format off
    switch (kind) {
      case 5: case 6: return a + b;
      case 7: return a - b;
      case 8: return a * b;
      case 9: return Max(a, b);
      case 10: return a * a;
      case 11: return Select(a > b, Sqrt(a - b), b);
      case 12: return Select(Condition(random, i, j), a, b);
      default: return Tanh(a);
    }
    // clang-format on
  }

  void Statements(uint32_t seed, int depth, const Scalar& i, const Scalar& j) {
    Random random(seed);
    for (auto left = 1 + random() % 3; left > 0; --left) Statement(random(), depth, i, j);
  }

  void Statement(uint32_t seed, int depth, const Scalar& i, const Scalar& j) {
    Random random(seed);
    const auto kind = depth == 0 ? 4 + random() % 6 : random() % (depth < 3 ? 10 : 5);
    const auto inner = [&, first = random(), second = random()](int side, const Scalar& k) {
      Statements(side == 0 ? first : second, depth + 1, j, k);
    };
    const auto round = [&](const Scalar& k) { inner(0, k); };
    const auto count = static_cast<int64_t>(2 + random() % 3);
    Scalar& variable = variables_[random() % 2];
    const Value& array = arrays_[random() % 2];
    const Scalar place = Place(random, i, j);
    const Scalar number = Number(random, 0, i, j);
    const Scalar condition = Condition(random, i, j);
    Scalar counter = int64_t{0};
    // clang-format off
    switch (kind) {
      case 0: variable = number; break;
      case 1: variable += number; break;
      case 2: array(place) += number; break;
      case 3: case 4: array(place) = number; break;
      case 5: value::If(condition, [&] { inner(0, j); }).Else([&] { if (count > 2) inner(1, j); }); break;
      case 6: For(count == 2 ? value::Range(3, -1, -1) : value::Range(j, count), round); break;
      case 7:
        value::While([&] { return counter < count && variable < 9.0F; },
                     [&] { round(Scalar(counter)), counter += 1; });
        break;
      default: For(count, round);
    }
    // clang-format on
  }

  std::array<Value, 3> arrays_;
  std::array<Scalar, 2> variables_ = {0.0F, 1.0F};
};

class KernelBoundsTest : public RandomTensors {
 protected:
  // The result has the input's shape, and starts as zeros.
  static ops::OpaqueFunction KernelOf(const Body& body) {
    return [body](const std::vector<Value>& inputs) {
      const Value y = value::Allocate(inputs[0].Type(), inputs[0].GetLayout());
      body(inputs[0], y);
      return std::vector{y};
    };
  }

  AbstractTensor Bound(const Body& body, const AbstractTensor& x) {
    const ops::Primitive kernel{.kind = ops::Primitive::Kind::kOpaque,
                                .inputs = {ops::Input(x.dtype, x.shape)},
                                .opaque = KernelOf(body),
                                .results = {{x.dtype, x.shape}}};
    return BoundKernel(kernel, std::array{&x}, kAmple).at(0);
  }

  Interval HullFor(const Body& body, const Shape& shape, const Interval& x) {
    return Hull(Bound(body, Uniform(kFloat, shape, x)));
  }

  // Returns the hull of the bounds.
  Interval ExpectSound(const Body& body, const AbstractTensor& x, int draws = 6) {
    const AbstractTensor bounds = Bound(body, x);
    for (int draw = 0; draw < draws && !HasFailure(); ++draw) {
      const std::vector<double> numbers = Draw(x);
      const Value input(std::vector<float>(numbers.begin(), numbers.end()), x.shape);
      const Value result = value::Compute(KernelOf(body), {input})[0];
      ExpectHolds(bounds, ops::Constant(result.ToTensor()), kAmple);
    }
    return Hull(bounds);
  }
};

TEST_F(KernelBoundsTest, HoldsWhatRandomKernelsGive) {
  constexpr uint32_t kKernels = 100;
  uint32_t finite = 0;
  for (uint32_t seed = 0; seed < kKernels && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Body body = [seed](const Value& x, const Value& y) { RandomKernel(x, y).Run(seed); };
    const Values values = seed % 8 == 0 ? Values::kWild : Values::kTame;
    const AbstractTensor x =
        seed % 2 == 0 ? AnyTensor({kSize}, values) : Uniform(kFloat, {kSize}, AnyInterval(values));
    finite += ExpectSound(body, x).IsFinite() ? 1 : 0;
  }
  EXPECT_GT(finite, kKernels * 3 / 4);
}

// The maximum starts as x[seed], or below every cell if that is -1, and is taken from `first` on.
// The sum is taken from `summed` on.
Body Softmax(int64_t seed, int64_t first, int64_t summed) {
  return [=](const Value& x, const Value& y) {
    const int64_t count = x.Size();
    Scalar top = seed < 0 ? Scalar(-1e30F) : Scalar(x(seed));
    For(first, count, [&](const Scalar& i) { top = Max(top, x(i)); });
    Scalar total = 0.0F;
    For(summed, count, [&](const Scalar& i) { total += Exp(x(i) - top); });
    For(count, [&](const Scalar& i) { y(i) = Exp(x(i) - top) / total; });
  };
}

TEST_F(KernelBoundsTest, TrustsASoftmaxOnlyIfItsLoopsSeeTheSameCells) {
  const AbstractTensor x = Uniform(kFloat, {3}, {-500, 500});
  for (const int64_t seed : {-1, 0, 1}) {
    for (const int64_t first : {0, 1}) {
      for (const int64_t summed : {0, 1}) {
        const bool stable = summed == 0 && (first == 0 || seed == 0);
        const Interval y = ExpectSound(Softmax(seed, first, summed), x, 40);
        EXPECT_EQ(y == (Interval{0, 1}), stable) << seed << first << summed;
      }
    }
  }
  EXPECT_TRUE(HullFor(Softmax(0, 1, 0), {1 << 20}, {-1e30F, 1e30F}) == (Interval{0, 1}));
}

TEST_F(KernelBoundsTest, FollowsLanesAndTheirTail) {
  const Body norm = [](const Value& x, const Value& y) {
    Scalar squares = value::Splat(0.0F, 8);
    value::ForSimd(x.Size(), 8, [&](const value::Lanes& i) { squares += x(i) * x(i); });
    const Scalar root = Sqrt(value::SumLanes(squares));
    value::ForSimd(x.Size(), 8, [&](const value::Lanes& i) { y(i) = x(i) + root; });
  };
  const Body tail = [](const Value& x, const Value& y) {
    y(0) = value::MinLanes(x(value::Lanes(0, 8, 3)));
    const Scalar lanes = x(value::Lanes(0, 2, 2));
    y(1) = value::Lane(lanes, 0) * value::Lane(lanes, 1);
  };
  for (const int64_t size : {5, 16, 27}) {
    for (const Body& body : {norm, tail}) {
      EXPECT_TRUE(ExpectSound(body, AnyTensor({size}, Values::kTame)).IsFinite());
      ExpectSound(body, Uniform(kFloat, {size}, {1, 2}));
    }
  }
  const Interval large = HullFor(norm, {80'000}, {-1, 1});
  EXPECT_TRUE(large.IsFinite() && large.hi < 300) << large.hi;
}

TEST_F(KernelBoundsTest, FollowsCallsAndGivesUpOnDeepRecursion) {
  value::Function power("power", kFloat);
  power.Define([&](const Scalar& base, const Scalar& exponent) {
    Scalar result = 1.0F;
    value::If(exponent > 0, [&] { result = base * power(base, exponent - 1); });
    return result;
  });
  const auto raise = [&](int exponent) -> Body {
    return [&, exponent](const Value& x, const Value& y) {
      For(x.Size(), [&](const Scalar& i) { y(i) = power(Scalar(x(i)), Scalar(exponent)); });
    };
  };
  const AbstractTensor x = Uniform(kFloat, {3}, {1, 2});
  EXPECT_TRUE(ExpectSound(raise(3), x) == (Interval{1, 8}));
  EXPECT_NE(ExpectSound(raise(150), x).causes & kNothingKnown, 0);
}

TEST_F(KernelBoundsTest, KnowsNothingOfAGlobalThatEarlierRunsChange) {
  const Body body = [](const Value& x, const Value& y) {
    const Value total = value::GlobalAllocate("total", kFloat, {1});
    total(0) += x(0);
    y(0) = total(0);
  };
  EXPECT_TRUE(HullFor(body, {1}, {0, 1}).nan);
}

TEST_F(KernelBoundsTest, LimitsItsWorkAndStopsWhenTold) {
  std::function<void(Scalar&, int)> nest = [&](Scalar& product, int depth) {
    Scalar own = 2.0F;
    For(1000, [&](const Scalar& /*i*/) {
      own *= 1.5F;
      product = Tanh(product * own);
      if (depth > 0) nest(product, depth - 1);
    });
  };
  const Body body = [&](const Value& x, const Value& y) {
    Scalar product = x(0);
    nest(product, 30);
    y(0) = product;
  };
  EXPECT_TRUE(HullFor(body, {1}, {1, 2}) == Anything(kFloat));
  int polls = 0;
  context_.is_cancelled = [&] { return ++polls > 3; };
  EXPECT_THROW(HullFor(body, {1}, {1, 2}), Error);
}

}  // namespace
}  // namespace einloom::ranges
