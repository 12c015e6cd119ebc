#include <array>
#include <thread>

#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

EINLOOM_SUITE_IN_BOTH_CONTEXTS(ScalarTest);
EINLOOM_SUITE_IN_BOTH_CONTEXTS(ValueTest);

TEST_P(ScalarTest, ACopyIsANewVariableButAnElementWritesThrough) {
  const auto kernel = [](const Vector& v) -> Values {
    Scalar first = v(0);
    Scalar copy = first;
    copy += 10;
    auto element = v(1);
    element = 20;
    element += 1;
    v(2) = 30;
    v(3) += 40;
    v(0) = v(2);
    return {first, copy, element, v};
  };
  EXPECT_THAT(Numbers(kernel, {Value({1, 2, 3, 4})}), ElementsAre(1, 11, 21, 30, 2, 30, 44));
}

TEST_P(ScalarTest, LogicalOperatorsLeaveTheirLeftSideAlone) {
  const auto kernel = [](const Scalar& yes, const Scalar& no) -> Values {
    return {yes && no, no || yes, yes && [&] { return no; }, no || [&] { return yes; }, yes, no};
  };
  EXPECT_THAT(Numbers(kernel, {true, false}), ElementsAre(0, 1, 0, 1, 1, 0));
}

TEST_P(ScalarTest, StartsAtZeroInEachRoundAndTakesTheTypeOfWhatIsAdded) {
  const auto kernel = [](const Matrix& m) {
    const Vector sums = Allocate(m.Type(), m.NumRows());
    For(sums, [&](const Scalar& row) {
      Scalar sum;
      For(m.NumColumns(), [&](const Scalar& column) { sum += m(row, column); });
      EXPECT_EQ(sum.Type(), DType::kInt16);
      sums(row) = sum;
    });
    return sums;
  };
  EXPECT_THAT(Numbers(kernel, {Cast<int16_t>(Counting({3, 2}))}), ElementsAre(1, 5, 9));
}

TEST_P(ScalarTest, AConstantThatALoopOrBranchChangesIsNotFolded) {
  const auto kernel = [](const Scalar& n) -> Values {
    Scalar looped = 1;
    Scalar before = 0;
    Scalar skipped = 5;
    const Vector table = {1, 2};
    For(n, [&](const Scalar&) {
      before += looped * table(0);
      looped *= 2;
      table(0) += 1;
    });
    If(n < 0, [&] { skipped = 6; });
    return {looped, before, skipped, table};
  };
  EXPECT_THAT(Numbers(kernel, {3}), ElementsAre(8, 17, 5, 4, 2));
}

TEST_P(ScalarTest, AFloatBecomesAnIntegerOnlyThroughCast) {
  EXPECT_THAT(Calling([](Scalar n) { n += 0.5; }, {1}), Refused("use Cast"));
  EXPECT_THAT(Calling([](const Vector& v) { v(0) = 0.5; }, {Value({1, 2})}), Refused("use Cast"));
  EXPECT_THAT(Calling([](const Vector& v) { v(0.5); }, {Value({1, 2})}),
              Refused("must be an integer"));
}

TEST_P(ScalarTest, TheCurrentContextBelongsToAThread) {
  const auto kernel = [](const Scalar& x) {
    int elsewhere = 0;
    std::thread([&] {
      Scalar sum = 0;
      For(4, [&](const Scalar& i) { sum += i; });
      elsewhere = sum.Get<int>();
    }).join();
    return x + elsewhere;
  };
  EXPECT_THAT(Numbers(kernel, {1}), ElementsAre(7));
}

TEST_P(ValueTest, IsMadeFromNumbersContainersPointersAndTensors) {
  const std::array<float, 4> memory = {1, 2, 3, 4};
  std::array<int64_t, 2> other = {8, 9};
  const auto kernel = [&]() -> Values {
    return {2.5,
            {5, 6},
            std::vector<bool>{true, false},
            Value(std::vector{1.0, 2.0, 3.0, 4.0}, MemoryLayout::Ordered({2, 2}, {1, 0})),
            Value(&memory[3], MemoryLayout::Strided({2}, {-2})),
            BorrowTensor(DType::kInt64, {2}, other.data())};
  };
  EXPECT_THAT(Numbers(kernel), ElementsAre(2.5, 5, 6, 1, 0, 1, 3, 2, 4, 4, 2, 8, 9));
}

TEST_P(ValueTest, CopiesEveryElementTypeExactly) {
  Values all;
  for (const DType dtype : kAllDTypes) all.push_back(EdgeValues(dtype));
  const auto kernel = [](const Values& arrays) {
    Values copies;
    for (const Value& array : arrays) {
      copies.push_back(Allocate(array.Type(), MemoryLayout::Strided({array.Size()}, {-3})));
      copies.back().Assign(array);
    }
    return copies;
  };
  EXPECT_TRUE(SameBits(Call(kernel, all), all));
}

TEST_P(ValueTest, TakesArgumentsOfAnyLayout) {
  const Doubles memory = {0, 1, 2, 3, 4, 5};
  const auto twice = [&](int origin, const Shape& shape, const Strides& strides) {
    return Numbers([](const Value& x) { return x * 2; },
                   {Value(&memory[origin], MemoryLayout::Strided(shape, strides))});
  };
  EXPECT_THAT(twice(0, {2, 3}, {1, 2}), ElementsAre(0, 4, 8, 2, 6, 10));
  EXPECT_THAT(twice(5, {2, 2}, {-3, -1}), ElementsAre(10, 8, 4, 2));
  EXPECT_THAT(twice(1, {2, 2}, {0, 1}), ElementsAre(2, 4, 2, 4));
  EXPECT_THAT(twice(3, {}, {}), ElementsAre(6));
  EXPECT_THAT(twice(0, {2, 0}, {7, -9}), IsEmpty());
}

TEST_P(ValueTest, ViewsShareTheirElements) {
  const auto kernel = [](const Tensor& t, const Scalar& one) -> Values {
    const Matrix plane = t.Slice(one, slice, slice);
    plane.Transpose().Row(3)(2) = -1;
    return {t.Slice(1, slice, 3), t.SubTensor(one, 1, one + 1, 1, 2, 1),
            t.Permute({2, 0, 1}).Slice(one, slice, 0),
            plane.Column(0).SubVector(one, 1).Broadcast({2}), t.Reshape({24})(5)};
  };
  EXPECT_THAT(Numbers(kernel, {Counting({2, 3, 4}), 1}),
              ElementsAre(15, 19, -1, 18, 22, 1, 13, 16, 16, 5));
}

TEST_P(ValueTest, AssignReadsAllOfAnOverlappingSourceFirst) {
  const Function assign("assign", [](const Value& to, const Value& from) { to.Assign(from); });
  const auto kernel = [&](const Vector& v, const Vector& w, const Matrix& m) -> Values {
    v.SubVector(1, 3).Assign(v.SubVector(0, 3));
    assign(w.SubVector(1, 3), w.SubVector(0, 3));
    m.Assign(m.Transpose());
    m += m.Row(0);
    return {v, w, m};
  };
  EXPECT_THAT(Numbers(kernel, {Counting({4}), Counting({4}), Counting({2, 2})}),
              ElementsAre(0, 0, 1, 2, 0, 0, 1, 2, 0, 4, 1, 5));
}

TEST_P(ValueTest, AnArrayInALoopIsNewInEachRound) {
  const auto kernel = [](const Scalar& n) {
    Scalar total = 0;
    For(n, [&](const Scalar& i) {
      const Vector zeros = Allocate(DType::kInt32, 5000);
      const Vector ones = {1, 1, 1};
      total += Sum(zeros) + Sum(ones);
      zeros(i) = 7;
      ones(i) = 7;
    });
    return total;
  };
  EXPECT_THAT(Numbers(kernel, {3}), ElementsAre(9));
}

TEST_P(ValueTest, ReturnsOneArrayTwice) {
  const auto kernel = [](const Vector& v) -> Values {
    const Vector next = v + 1;
    return {next.SubVector(1, 1), next, next};
  };
  EXPECT_THAT(Numbers(kernel, {Value({1, 2})}), ElementsAre(3, 2, 3, 2, 3));
}

TEST_P(ValueTest, TellsWhatItHolds) {
  const auto kernel = [&](const Value& flag, const Value& whole, const Value& real,
                          const Value& z) {
    const auto kinds = [](const Value& x) {
      return std::vector<int>{x.IsBool(), x.IsIntegral(), x.IsFloating(), x.IsComplex()};
    };
    EXPECT_THAT(kinds(flag), ElementsAre(1, 0, 0, 0));
    EXPECT_THAT(kinds(whole), ElementsAre(0, 1, 0, 0));
    EXPECT_THAT(kinds(real), ElementsAre(0, 0, 1, 0));
    EXPECT_THAT(kinds(z), ElementsAre(0, 0, 0, 1));
    EXPECT_EQ(real.IsConstant(), GetParam() == Mode::kComputed);
    EXPECT_FALSE(real.IsGlobal());
    EXPECT_EQ((Scalar(2) * 3).Get<int>(), 6);
  };
  Call(kernel, {true, 1, Float16(1), std::complex(1.0F, 2.0F)});
}

TEST_P(ValueTest, RefusesViewsThatDoNotFit) {
  const Values m = {Counting({2, 3}).Named("m")};
  EXPECT_THAT(Calling([](const Vector&) {}, m), Refused("a Vector has rank 1, but 'm'"));
  EXPECT_THAT(Calling([](const Value& x) { x(0); }, m), Refused("takes 2 indices, not 1"));
  EXPECT_THAT(Calling([](const Value& x) { x.Permute({0, 0}); }, m), Refused("each of the 2 axes"));
  EXPECT_THAT(Calling([](const Value& x) { x.Reshape({5}); }, m), Refused("can't be reshaped"));
  EXPECT_THAT(Calling([](const Matrix& x) { x + x.Transpose(); }, m), Refused("broadcast"));
  EXPECT_THAT(Calling([] { Value({1, 2}, MemoryLayout(3)); }), Refused("spans 3 elements"));
  EXPECT_THAT(Calling([] { Value()(); }), Refused("holds nothing"));
}

TEST_P(ValueTest, NamesAReadOnlyArrayThatIsWritten) {
  const int number = 1;
  const Value fixed = Value(&number).Named("fixed");
  EXPECT_THAT(Calling([&] { fixed() = 2; }), Refused("'fixed' is read-only"));
  EXPECT_THAT(Calling([](const Value& x) { x() = 2; }, {fixed}), Refused("'fixed'"));
}

TEST_P(ValueTest, AGlobalIsFoundAgainByItsNameInTheScope) {
  options.name = "scope";
  const Value initial = {1, 2};
  const auto kernel = [&] {
    GlobalAllocate("state", initial)(1) += 5;
    Value again = GlobalAllocate("state", DType::kInt32, 2);
    EXPECT_TRUE(again.IsGlobal());
    EXPECT_EQ(again.Name(), "scope.state");
    EXPECT_THAT([] { GlobalAllocate("state", DType::kInt8, 2); }, Refused("exists already"));
    return again;
  };
  EXPECT_THAT(Numbers(kernel), ElementsAre(1, 7));
  EXPECT_THAT(Flat({initial}), ElementsAre(1, 2));
}

TEST(MemoryLayoutTest, SpansItsElementsAndRefusesWhatCannotExist) {
  EXPECT_THAT(MemoryLayout::Ordered({2, 3, 4}, {2, 0, 1}).strides(), ElementsAre(3, 1, 6));
  const MemoryLayout layout = MemoryLayout::Strided({3, 2}, {-4, 1});
  EXPECT_EQ(layout.LowestOffset(), -8);
  EXPECT_EQ(layout.Span(), 10);
  EXPECT_TRUE(MemoryLayout::Strided({1, 2}, {99, 1}).IsRowMajor());
  EXPECT_THROW(MemoryLayout{-1}, Error);
  EXPECT_THROW(MemoryLayout({int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THAT([] { MemoryLayout::Strided({2}, {INT64_MIN}); }, Refused("reach too far"));
}

TEST(EmitContextTest, RefusesWhatEscapesFromAKernel) {
  Value array;
  std::optional<Range> range;
  Emit(
      [&](const Value& n) {
        array = n;
        range.emplace(Scalar(n));
      },
      {{"n", DType::kInt64}});
  EXPECT_THAT([&] { array(); }, Refused("outside that context"));
  EXPECT_THAT([&] { For(*range, [](const Scalar&) {}); }, Refused("outside that context"));
  EXPECT_THAT([&] { Emit([&] { return array; }, {}); }, Refused("outside the loop"));
}

TEST(EmitContextTest, RefusesAnArrayThatOutlivesItsLoop) {
  const auto kernel = [] {
    Value inner;
    For(2, [&](const Scalar& i) { inner = i; });
    return inner;
  };
  EXPECT_THAT([&] { Emit(kernel, {}); }, Refused("outside the loop"));
}

}  // namespace
}  // namespace einloom::value
