// What keeps a kernel within bounds: checks, cancellation and the memory budget.
#include <atomic>

#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

using ::testing::ElementsAre;

EINLOOM_SUITE_IN_BOTH_CONTEXTS(ChecksTest);
EINLOOM_SUITE_IN_BOTH_CONTEXTS(LimitsTest);

TEST_P(ChecksTest, AnIndexOutOfBoundsNamesTheArrayAndTheIndex) {
  const Value m = Counting({2, 3}).Named("m");
  const auto read = [](const Matrix& x, const Scalar& i) { return x(1, i); };
  for (const int64_t index : {int64_t{-1}, int64_t{3}, INT64_MIN, INT64_MAX}) {
    EXPECT_THAT(Calling(read, {m, index}),
                Refused("index " + std::to_string(index) +
                        " is out of bounds for axis 1 of 'm', which has size 3"));
  }
  EXPECT_THAT(Calling([](const Matrix& x) { x(2, 0); }, {m}), Refused("index 2 is out"));
  EXPECT_THAT(Calling([](const Matrix& x, const Scalar& i) { x.SubMatrix(0, i, 1, 2); }, {m, 2}),
              Refused("the run of 2 from index 2 is out"));
  EXPECT_THAT(Calling([](const Matrix& x, const Scalar& i) { x(0, Lanes(i, 8, 3)); }, {m, 1}),
              Refused("the run from index 1 is out"));
}

TEST_P(ChecksTest, ARunOfLanesIsDescribedAlikeWhenItsLengthIsKnownOnlyLate) {
  const auto kernel = [](const Vector& v, const Scalar& count) { v(Lanes(3, 4, count)); };
  EXPECT_THAT(Calling(kernel, {Counting({3}), 1}), Refused("the run from index 3 is out"));
}

TEST_P(ChecksTest, AnIntegerDivisionByZeroIsAnErrorOnlyInCheckedMode) {
  const auto kernel = [](const Scalar& a, const Scalar& b) -> Values { return {a / b, a % b}; };
  EXPECT_THAT(Calling(kernel, {7, 0}), Refused("integer division by zero"));
  EXPECT_THAT(Calling([](const Scalar& n) { Pow(2, n); }, {-1}), Refused("negative power"));
  options.checked = false;
  EXPECT_THAT(Numbers(kernel, {7, 0}), ElementsAre(0, 0));
}

TEST_P(ChecksTest, RequireEndsTheKernelWithItsMessage) {
  const auto kernel = [](const Scalar& n) {
    Require(n > 0, "n must be {positive}");
    return n;
  };
  EXPECT_THAT(Numbers(kernel, {1}), ElementsAre(1));
  EXPECT_THAT(Calling(kernel, {0}), Refused("n must be {positive}"));
}

TEST_P(ChecksTest, AGuardThatWrapsDoesNotExcuseAnIndex) {
  const auto sum = [](const Vector& v, const Scalar& i) {
    If(i >= 0 && i + 1 <= 10, [&] { v(i) = 1; });
  };
  EXPECT_THAT(Calling(sum, {Counting({10}), INT32_MAX}), Refused("index 2147483647"));
  const auto size = [](const Vector& v, const Scalar& i) { v(Abs(i) % 10) = 1; };
  EXPECT_THAT(Calling(size, {Counting({10}), INT32_MIN}), Refused("index -8"));
  const auto narrow = [](const Vector& v, const Scalar& i) {
    If(Cast<uint8_t>(i) < 10, [&] { v(i) = 1; });
  };
  EXPECT_THAT(Calling(narrow, {Counting({10}), 256}), Refused("index 256"));
  const auto loop = [](const Vector& v) {
    For(200, [&](const Scalar& i) { v(Cast<int8_t>(i)) = 1; });
  };
  EXPECT_THAT(Calling(loop, {Counting({200})}), Refused("index -128"));
}

int64_t ChecksIn(const std::function<void(const Vector&, const Scalar&)>& kernel) {
  return Emit(kernel, {{"v", DType::kInt32, 16}, {"n", DType::kInt32}}).NumChecks();
}

TEST(RemoveChecksTest, DropsThoseThatCannotFail) {
  const auto kernel = [](const Vector& v, const Scalar& n) {
    For(4, [&](const Scalar& i) { For(4, [&](const Scalar& j) { v(4 * i + j) = v(15 - i); }); });
    For(Range(0, 16, 4), [&](const Scalar& i) { v(Lanes(i, 4)) = 0; });
    For(Min(n, 16), [&](const Scalar& i) { v(i) = n / (i + 1); });
    If(n >= 0 && n < 16, [&] { v(n) = 1; });
    v(n & 15) = v(Min(Max(n, 0), 15));
  };
  EXPECT_EQ(ChecksIn(kernel), 0);
}

TEST(RemoveChecksTest, KeepsOneForEachIndexThatCanFail) {
  EXPECT_EQ(ChecksIn([](const Vector& v, const Scalar& n) { v(n) = v(n) + 1; }), 1);
  EXPECT_EQ(ChecksIn([](const Vector& v, const Scalar& n) { v(n % 16) = 1; }), 1);
  EXPECT_EQ(
      ChecksIn([](const Vector& v, const Scalar&) { For(17, [&](const Scalar& i) { v(i) = 1; }); }),
      1);
  EXPECT_EQ(ChecksIn([](const Vector& v, const Scalar& n) {
              If(n > 3, [&] { v(n) = 1; });
              v(n) = 2;
            }),
            2);
}

TEST_P(LimitsTest, EndlessWorkCanBeCancelled) {
  Function branch("branch");
  branch.Define([&](const Scalar& n) {
    If(n > 0, [&] {
      branch(n - 1);
      branch(n - 1);
    });
  });
  const auto spin = [] { While([] { return true; }, [] {}); };
  const std::vector<Definition> kernels = {
      [&](const Value&) { spin(); },
      [](const Value& x) { For(INT64_MAX, [&](const Scalar&) { x() = Sqrt(x() + 1); }); },
      [](const Value& x) {
        For(MemoryLayout{999, 999, 999, 999, 999}, [&](const Index&) { x() = Sqrt(x() + 1); });
      },
      [&](const Value&) { ParallelFor(8, [&](const Scalar&) { spin(); }); },
      [&](const Value&) { branch(100); }};
  for (const Definition& kernel : kernels) {
    std::atomic<int> polls = 0;
    const CallContext call{.is_cancelled = [&] { return ++polls > 3; }};
    limits.call = &call;
    EXPECT_THAT(Calling(kernel, {1.0}), Fails(ErrorCode::kCancelled));
  }
}

TEST_P(LimitsTest, NothingRunsAfterTheDeadline) {
  const CallContext call{.deadline = std::chrono::steady_clock::time_point()};
  limits.call = &call;
  EXPECT_THAT(Calling([] { return 1; }), Fails(ErrorCode::kDeadlineExceeded));
}

TEST_P(LimitsTest, ArraysCountAgainstTheBudgetAndAreGivenBack) {
  MemoryBudget budget(1 << 20);
  limits.budget = &budget;
  const auto with_two = [](int64_t bytes) {
    return [bytes](const Scalar& i) {
      const Vector a = Allocate(DType::kInt8, bytes);
      const Vector b = Allocate(DType::kInt8, bytes);
      ParallelFor(1, [&](const Scalar&) { b(i) = Allocate(DType::kInt8, 20'000)(i) + a(i) + 1; });
      return b(i);
    };
  };
  EXPECT_THAT(Numbers(with_two(400'000), {5}), ElementsAre(1));
  EXPECT_THAT(Calling(with_two(600'000), {5}), Fails(ErrorCode::kResourceExhausted));
  EXPECT_THAT(Calling(with_two(520'000), {5}), Fails(ErrorCode::kResourceExhausted));
  EXPECT_THAT(Calling(with_two(400'000), {-1}), Refused("index -1"));
  EXPECT_EQ(budget.used(), 0);
  const Values held = Call([] { return Allocate(DType::kInt8, 50'000); });
  EXPECT_GE(budget.used(), 50'000);
}

}  // namespace
}  // namespace einloom::value
