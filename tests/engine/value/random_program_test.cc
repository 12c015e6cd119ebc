// Builds programs at random, and holds the two contexts to the same bits or the same error.
// EINLOOM_RANDOM_PROGRAMS=N tries N seeds in place of the usual few.
#include <cstdlib>
#include <random>

#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

constexpr int64_t kSize = 11;
constexpr int kRealTypes = 13;

// The compute context calls a body once for each round, so each body starts from a copy of its
// Writer, and makes the same choices every time.
class Writer {
 public:
  Writer(uint64_t seed, Values arrays) : random_(seed + 1), arrays_(std::move(arrays)) {}

  Values Program() {
    Scalar a = Cast(0, AnyType());
    Scalar b = Cast(1, AnyType());
    Scalar c = int64_t{2};
    variables_ = {&a, &b, &c};
    // Outside any branch, a check that is sure to fail would be reported on recording.
    If(arrays_[0](0) == arrays_[0](0), Body(3));
    Values results = arrays_;
    results.insert(results.end(), {a, b, c});
    return results;
  }

 private:
  int Below(int count) { return static_cast<int>(random_() % count); }
  DType AnyType() { return kAllDTypes[Below(Below(8) == 0 ? kAllDTypes.size() : kRealTypes)]; }
  DType IntegerType() { return kAllDTypes[1 + Below(8)]; }
  const Value& AnyArray() { return arrays_[Below(static_cast<int>(arrays_.size()))]; }
  Scalar& AnyVariable() { return *variables_[Below(static_cast<int>(variables_.size()))]; }

  Writer Fork() {
    Writer fork = *this;
    fork.random_.seed(random_() ^ 0x5bd1e995);
    return fork;
  }

  Scalar Integer(int depth) { return Cast(Expression(depth), IntegerType()); }

  // Mostly in [0, size), in ways that the removal of checks can and can't see through.
  Scalar IndexBelow(int64_t size) {
    const Scalar x = Integer(1);
    // clang-format off
    switch (Below(24)) {
      case 0: return x;
      case 1: return x % size;
      case 2: return Abs(x) % (size + 1);
      case 3: return Select(x < size, x, 0);
      case 4: return Select(x + 1 > 0 && x + 1 <= size, x, 0);
      case 5: case 6: case 7: return Min(Max(x, 0), size - 1);
      case 8: case 9: case 10: return (x & 7) % size;
      case 11: case 12: case 13: return Below(static_cast<int>(size));
      default: return Mod(x, size);
    }
    // clang-format on
  }

  Scalar Leaf() {
    // clang-format off
    switch (Below(6)) {
      case 0: return Cast(Below(9) - 3, AnyType());
      case 1: case 2: return AnyVariable();
      case 3: if (!indices_.empty()) return *indices_[Below(static_cast<int>(indices_.size()))];
        [[fallthrough]];
      default: { const Value& array = AnyArray(); return array(Below(kSize)); }
    }
    // clang-format on
  }

  Scalar Combine(const Scalar& a, const Scalar& b) {
    const Scalar x = Cast(Real(a), a.Type() == DType::kBool ? DType::kInt8 : RealPartOf(a.Type()));
    const Scalar y = Real(b);
    const DType whole = IntegerType();
    const Scalar i = Cast(a, whole);
    const Scalar j = Cast(b, whole);
    // clang-format off
    switch (Below(24)) {
      case 0: case 1: return a + b;
      case 2: return x - b;
      case 3: return a * b;
      case 4: return x / (Below(6) == 0 ? b : Select(b == 0, 3, b));
      case 5: return x % Select(y == 0, 5, y);
      case 6: return Min(x, y);
      case 7: return Max(x, y);
      case 8: return i ^ j;
      case 9: return (i & j) | 1;
      case 10: return i << (j & 15);
      case 11: return i >> j;
      case 12: return x < y;
      case 13: return a == b || x >= y;
      case 14: return Select(x > y, a, b);
      case 15: return Fma(x, b, a);
      case 16: return -Abs(x);
      case 17: return Tanh(x) + Exp(y);
      case 18: return Sqrt(x) - Log(y);
      case 19: return FloorDiv(x, Select(y == 0, 2, y));
      case 20: return Pow(i, j & 3);
      case 21: return Round(x) + Floor(x);
      default: return Cast(a, AnyType());
    }
    // clang-format on
  }

  Scalar Expression(int depth) {
    if (depth == 0) return Leaf();
    const int choice = Below(12);
    if (choice < 2) {
      const Value& array = AnyArray();
      return array(depth == 1 ? Mod(Integer(0), kSize) : IndexBelow(kSize));
    }
    const Scalar a = Expression(depth - 1);
    if (choice == 2) return a && Condition();
    return Combine(a, Expression(Below(depth)));
  }

  std::function<Scalar()> Condition() {
    return [fork = Fork()] { return Writer(fork).Expression(1) != 0; };
  }

  std::function<void()> Body(int depth) {
    return [fork = Fork(), depth] { Writer(fork).Block(depth); };
  }

  void Block(int depth) {
    Scalar local = Expression(1);
    variables_.push_back(&local);
    for (int left = depth == 3 ? 4 : 1 + Below(3); left > 0; --left) Statement(depth);
    variables_.pop_back();
  }

  void Assign() {
    Scalar& variable = AnyVariable();
    variable = Cast(Combine(variable, Expression(2)), variable.Type());
  }

  void Store() {
    const Value& array = AnyArray();
    const Scalar index = IndexBelow(kSize);
    array(index) = Cast(Expression(2), array.Type());
  }

  void StoreIfWithin() {
    const Value& array = AnyArray();
    const Scalar index = Integer(1);
    const int least = Below(8) == 0 ? -1 : 0;
    const int64_t end = kSize + (Below(8) == 0 ? 1 : 0);
    If(index >= least && !(index >= end), [&] { array(index) = Cast(index, array.Type()); });
  }

  void Vectors() {
    const Value& from = AnyArray();
    const Value& to = AnyArray();
    const int width = 1 + Below(9);
    const Scalar first = IndexBelow(4);
    const Scalar other = Expression(1);
    Scalar& total = AnyVariable();
    const Writer fork = Fork();
    ForSimd(IndexBelow(kSize - 2), width, [&](const Lanes& at) {
      const Simd result = Writer(fork).Combine(from.SubTensor({first}, {kSize - 3})(at), other);
      to(at) = Cast(result, to.Type());
      total = Cast(SumLanes(result), total.Type());
    });
  }

  void Loop(int depth) {
    const Scalar begin = Below(2) == 0 ? Scalar(Below(3)) : IndexBelow(3) % 4;
    const Scalar end = Below(2) == 0 ? Scalar(Below(kSize + 1)) : IndexBelow(kSize) % 16;
    const int step = 1 + Below(3);
    const Range range = Below(3) == 0 ? Range(end - 1, begin, -step) : Range(begin, end, step);
    const bool unroll = Below(4) == 0;
    const Value& array = AnyArray();
    Scalar& variable = AnyVariable();
    const Writer fork = Fork();
    For(unroll ? range.Unroll(2) : range, [&](const Scalar& i) {
      Writer inner = fork;
      inner.indices_.push_back(&i);
      variable = Cast(variable + array(i), variable.Type());
      inner.Block(depth - 1);
    });
  }

  void Repeat(int depth) {
    Scalar rounds = 0;
    const auto condition = Condition();
    const auto body = Body(depth - 1);
    While([&] { return rounds < 3 && condition; },
          [&] {
            body();
            rounds += 1;
          });
  }

  void InParallel() {
    const Value& target = AnyArray();
    const Value scratch = Allocate(target.Type(), kSize);
    const Writer fork = Fork();
    ParallelFor(kSize, [&](const Scalar& i) {
      Writer inner = fork;
      inner.indices_.push_back(&i);
      scratch(i) = Cast(inner.Expression(2), scratch.Type());
    });
    target.Assign(scratch);
  }

  void CallFunction(int depth) {
    const Function function("f",
                            [seed = random_(), depth](Scalar x, const Value& a, const Value& b) {
                              Writer inner(seed, {a, b});
                              inner.variables_ = {&x};
                              inner.Block(depth - 1);
                              return x;
                            });
    const Value& a = AnyArray();
    const Value& b = AnyArray();
    Scalar& variable = AnyVariable();
    variable = function(variable, a, b);
  }

  void WithLocalArray(int depth) {
    Writer inner = Fork();
    const Value local = Below(2) == 0 ? Allocate(AnyType(), MemoryLayout::Strided({kSize}, {-2}))
                                      : Value({3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5});
    inner.arrays_.insert(inner.arrays_.end(), 3, local);
    inner.Block(depth - 1);
  }

  void Branch(int depth) {
    const Scalar condition = Expression(2);
    const auto first = Body(depth - 1);
    const auto otherwise = Condition();
    const auto second = Body(0);
    const auto third = Body(0);
    if (Below(2) == 0) {
      If(condition, first).Else(second);
    } else {
      If(condition, first).ElseIf(otherwise, second).Else(third);
    }
  }

  void Statement(int depth) {
    // clang-format off
    switch (Below(depth == 0 ? 6 : 15)) {
      case 0: case 1: return Assign();
      case 2: case 3: return Store();
      case 4: return StoreIfWithin();
      case 5: return Vectors();
      case 6: case 7: case 8: return Loop(depth);
      case 9: return Repeat(depth);
      case 10: return InParallel();
      case 11: return CallFunction(depth);
      case 12: return WithLocalArray(depth);
      default: return Branch(depth);
    }
    // clang-format on
  }

  std::minstd_rand random_;
  Values arrays_;
  std::vector<Scalar*> variables_;
  std::vector<const Scalar*> indices_;
};

// Their types and layouts follow from `seed`, and their elements from `data` too.
Values Arguments(uint64_t seed, uint64_t data) {
  std::mt19937_64 kinds(seed);
  std::mt19937_64 random(seed * 8 + data);
  Values arrays;
  for (const char* name : {"a", "b", "c"}) {
    const DType dtype = arrays.empty() ? DType::kInt32 : kAllDTypes[kinds() % kAllDTypes.size()];
    const int64_t stride = std::array{1, 1, -1, 3}[kinds() % 4];
    const Value array = Allocate(dtype, MemoryLayout::Strided({kSize}, {stride})).Named(name);
    const Vector edges = EdgeValues(dtype);
    for (int64_t i = 0; i < kSize; ++i) {
      const uint64_t pick = random();
      array(i) = random() % 4 < data ? Scalar(edges(pick % edges.Size())) : Cast(pick % 9, dtype);
    }
    arrays.push_back(array);
  }
  return arrays;
}

struct Outcome {
  Values results;
  std::string error;
};

Outcome Attempt(const std::function<Values()>& run) {
  try {
    return {run()};
  } catch (const Error& error) {
    return {{}, error.what()};
  }
}

// The parameter is the first of the seeds, which are kShards apart.
using RandomProgramTest = ::testing::TestWithParam<int>;
constexpr int kShards = 3;
INSTANTIATE_TEST_SUITE_P(, RandomProgramTest, ::testing::Range(0, kShards));

TEST_P(RandomProgramTest, GivesTheSameBitsOrTheSameErrorInBothContexts) {
  const char* wanted = std::getenv("EINLOOM_RANDOM_PROGRAMS");
  const int count = wanted != nullptr ? std::stoi(wanted) : 150;
  int finished = 0;
  int failed = 0;
  for (int seed = GetParam(); seed < count; seed += kShards) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Definition definition = [&](const Values& arrays) {
      return Writer(std::mt19937(seed)(), arrays).Program();
    };
    const ContextOptions options{.vector_bytes = 16 << (seed / kShards % 3)};
    const Kernel kernel = Compile(Emit(definition, ParametersLike(Arguments(seed, 0)), options));
    for (uint64_t data = 0; data < 3; ++data) {
      const Outcome computed =
          Attempt([&] { return Compute(definition, Arguments(seed, data), options); });
      const Outcome compiled = Attempt([&] { return kernel.Run(Arguments(seed, data)); });
      EXPECT_EQ(computed.error, compiled.error);
      EXPECT_TRUE(SameBits(computed.results, compiled.results));
      ++(computed.error.empty() ? finished : failed);
    }
  }
  EXPECT_GT(finished, failed);
  EXPECT_GT(failed, 0);
}

}  // namespace
}  // namespace einloom::value
