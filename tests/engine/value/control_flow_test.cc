#include <cstdint>

#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

using ::testing::ElementsAre;

EINLOOM_SUITE_IN_BOTH_CONTEXTS(ControlFlowTest);
EINLOOM_SUITE_IN_BOTH_CONTEXTS(ParallelForTest);
EINLOOM_SUITE_IN_BOTH_CONTEXTS(FunctionTest);

TEST_P(ControlFlowTest, ForVisitsEachIndexOfItsRange) {
  const auto count_and_last = [&](int64_t begin, int64_t end, int64_t step) {
    const auto kernel = [&](const Scalar& from, const Scalar& to) -> Values {
      Scalar count = 0;
      Scalar last = int64_t{-1};
      For(Range(from, to, step).Unroll(3), [&](const Scalar& i) {
        count += 1;
        last = i;
      });
      return {count, last};
    };
    return Numbers(kernel, {begin, end});
  };
  EXPECT_THAT(count_and_last(0, 0, 1), ElementsAre(0, -1));
  EXPECT_THAT(count_and_last(5, 2, 1), ElementsAre(0, -1));
  EXPECT_THAT(count_and_last(1, 11, 3), ElementsAre(4, 10));
  EXPECT_THAT(count_and_last(9, 1, -2), ElementsAre(4, 3));
  EXPECT_THAT(count_and_last(INT64_MIN, INT64_MAX, int64_t{1} << 62), ElementsAre(4, 0x1p62));
  EXPECT_THAT(count_and_last(INT64_MAX, INT64_MIN, INT64_MIN), ElementsAre(2, -1));
}

TEST_P(ControlFlowTest, AForOverAnEmptyArrayRunsNoTimes) {
  const auto kernel = [](const Matrix& empty) {
    Scalar sum = 5.0;
    For(empty, [&](const Scalar&, const Scalar&) { sum += empty(0, 0) + 1; });
    return sum;
  };
  EXPECT_THAT(Numbers(kernel, {Counting({3, 0})}), ElementsAre(5));
}

TEST_P(ControlFlowTest, ForReadsItsBoundsOnceAndKeepsItsOwnCount) {
  const auto kernel = [](Scalar n) {
    For(n, [&](Scalar i) {
      i += 100;
      n += 1;
    });
    return n;
  };
  EXPECT_THAT(Numbers(kernel, {3}), ElementsAre(6));
}

TEST_P(ControlFlowTest, WhileEvaluatesItsConditionBeforeEachRound) {
  const auto collatz = [](Scalar n) {
    Scalar steps = 0;
    While([&] { return n != 1; },
          [&] {
            n = Select(n % 2 == 0, n / 2, 3 * n + 1);
            steps += 1;
          });
    return steps;
  };
  EXPECT_THAT(Numbers(collatz, {27}), ElementsAre(111));
  EXPECT_THAT(Numbers(collatz, {1}), ElementsAre(0));
}

TEST_P(ControlFlowTest, ElseIfEvaluatesItsConditionOnlyWhenItIsReached) {
  const auto kernel = [](const Vector& v) {
    Vector out = Allocate(DType::kInt32, 4);
    For(out, [&](const Scalar& i) {
      If(i >= v.Size(), [&] { out(i) = 1; })
          .ElseIf([] { return false; }, [&] { out(i) = 9; })
          .ElseIf([&] { return v(i) == 0; }, [&] { out(i) = 2; })
          .ElseIf([&] { return v(i) == 1; }, [&] { out(i) = 3; })
          .Else([&] { out(i) = 4; });
    });
    return out;
  };
  EXPECT_THAT(Numbers(kernel, {Counting({3})}), ElementsAre(2, 3, 4, 1));
}

TEST_P(ControlFlowTest, ALambdaOnTheRightOfALogicalOperatorMayBeSkipped) {
  const auto kernel = [](const Vector& v, const Scalar& i) -> Values {
    return {i < 3 && [&] { return v(i) > 0; }, i >= 3 || [&] { return v(i) > 0; }};
  };
  EXPECT_THAT(Numbers(kernel, {Counting({3}), 3}), ElementsAre(0, 1));
}

TEST_P(ControlFlowTest, RefusesMalformedLoops) {
  EXPECT_THAT(Calling([] { Range(0, 1, 0); }), Refused("can't be 0"));
  EXPECT_THAT(Calling([] { Range(4).Unroll(0); }), Refused("unrolled"));
  EXPECT_THAT(Calling([] { For(MemoryLayout{2, 2}, [](const Scalar&) {}); }), Refused("2 indices"));
}

TEST_P(ParallelForTest, NestsAndCapturesScalarsAndArrays) {
  Workers workers(3);
  limits.workers = &workers;
  const auto kernel = [](const Matrix& m, Scalar scale) {
    Matrix out = Allocate(m.Type(), m.GetLayout());
    If(scale > 0, [&] { scale += 1; });
    ParallelFor(m.NumRows(), [&](const Scalar& row) {
      const Vector own = Allocate(m.Type(), 2000);
      own(row) = scale;
      ParallelFor(Range(m.NumColumns() - 1, -1, -1),
                  [&](const Scalar& column) { out(row, column) = m(row, column) * own(row); });
    });
    return out;
  };
  EXPECT_TRUE(SameBits(Call(kernel, {Counting({37, 29}), 2.0}), {Counting({37, 29}) * 3}));
}

TEST_P(ParallelForTest, ReportsTheEarliestFailure) {
  const auto kernel = [](const Vector& v) {
    ParallelFor(5000, [&](const Scalar& i) { v(i) = 1; });
  };
  EXPECT_THAT(Calling(kernel, {Counting({700})}), Refused("index 700 is"));
}

TEST_P(ParallelForTest, RefusesToAssignToAScalarFromOutside) {
  const auto kernel = [] {
    Scalar sum = 0;
    ParallelFor(4, [&](const Scalar& i) { sum += i; });
  };
  EXPECT_THAT(Calling(kernel), Refused("race"));
}

TEST_P(FunctionTest, TakesScalarsByValueAndArraysByReferenceOfAnyType) {
  const Function bump("bump", [](const Vector& v, Scalar by) {
    by += 1;
    v += by;
    return by;
  });
  const auto kernel = [&](const Matrix& m, const Vector& whole, const Scalar& n) -> Values {
    return {bump(m.Column(n), n), bump(whole, 5), m, whole, n};
  };
  EXPECT_THAT(Numbers(kernel, {Counting({2, 2}), Value({1, 2}), 1}),
              ElementsAre(2, 6, 0, 3, 2, 5, 7, 8, 1));
}

TEST_P(FunctionTest, CallEachOtherUpToALimitOfDepth) {
  Function even("even", DType::kBool);
  Function odd("odd", DType::kBool);
  even.Define([&](const Scalar& n) { return n == 0 || [&] { return odd(n - 1); }; });
  odd.Define([&](const Scalar& n) { return n != 0 && [&] { return even(n - 1); }; });
  const auto kernel = [&](const Scalar& n) -> Values { return {even(n), odd(n)}; };
  EXPECT_THAT(Numbers(kernel, {199}), ElementsAre(0, 1));
  EXPECT_THAT(Calling(kernel, {200}), Refused("more than 200 deep at 'even'"));
}

TEST_P(FunctionTest, SharesTheGlobalsOfItsKernel) {
  const Function count("count", [] { GlobalAllocate("calls", DType::kInt32)() += 1; });
  const auto kernel = [&] {
    For(3, [&](const Scalar&) { count(); });
    return GlobalAllocate("calls", DType::kInt32);
  };
  EXPECT_THAT(Numbers(kernel), ElementsAre(3));
}

TEST_P(FunctionTest, RefusesMistakenCalls) {
  const Function same("same", [](const Value& x) { return x; });
  EXPECT_THAT(Calling([] { Function("absent")(); }), Refused("'absent' has no body"));
  EXPECT_THAT(Calling([&] { same(1, 2); }), Refused("takes 1 arguments, not 2"));
  EXPECT_THAT(Calling([&] { same(Value({1, 2})); }), Refused("must return one Scalar"));
}

}  // namespace
}  // namespace einloom::value
