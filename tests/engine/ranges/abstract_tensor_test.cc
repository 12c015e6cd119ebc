// Abstract tensors, with their moves and products. They share a file since each costs a compile.
#include "engine/ranges/abstract_tensor.h"

#include <array>
#include <numeric>

#include "base/error.h"
#include "engine/ranges/moves.h"
#include "engine/ranges/products.h"
#include "tests/engine/ranges/random_tensors.h"

namespace einloom::ranges {
namespace {

using ops::Reduction;
using ops::Term;
using Kind = ops::Primitive::Kind;
using AbstractTensorTest = RandomTensors;

constexpr int64_t kHuge = int64_t{1} << 20;

// The bounds of a term that moves the elements of x, which is its only input.
// NOLINTNEXTLINE(misc-no-recursion)
AbstractTensor Moved(const Term& term, const AbstractTensor& x, int64_t cap) {
  const ops::Primitive& p = term.primitive();
  if (p.kind == Kind::kInput) return Compact(x, cap);
  if (p.kind == Kind::kConstant) return Abstract(p.tensor, cap);
  std::vector<AbstractTensor> inputs;
  std::vector<const AbstractTensor*> all;
  inputs.reserve(p.inputs.size());
  for (const Term& input : p.inputs) all.push_back(&inputs.emplace_back(Moved(input, x, cap)));
  if (p.kind == Kind::kView) return View(inputs[0], p.shape, p.axes, p.origins[0], cap);
  if (p.kind == Kind::kReshape) return Reshape(inputs[0], p.shape, cap);
  if (p.kind == Kind::kAssemble)
    return Assemble(p.shape, all, {p.origins.begin(), p.origins.end()}, cap);
  return Gather(inputs[0], std::span(all).subspan(1), cap);
}

Term InputFor(const AbstractTensor& x) { return ops::Input(x.dtype, x.shape); }

// With other bounds at each place of `axis`.
AbstractTensor Channels(const Shape& shape, int axis) {
  AbstractTensor x = Uniform(kFloat, shape, {});
  x.splits[axis] = EvenStarts(shape[axis], shape[axis]);
  x.blocks.resize(shape[axis]);
  for (int64_t i = 0; i < shape[axis]; ++i) x.blocks[i] = {1, 2 + static_cast<double>(i * 7 % 11)};
  return x;
}

class MovesTest : public RandomTensors {
 protected:
  // Does one random move to both.
  void Move(std::array<Term, 2>& both) {
    const Shape shape = both[0].shape();
    const auto axis = static_cast<int>(Between(0, std::ssize(shape) - 1));
    const int64_t size = shape[axis];
    const int64_t step = Between(1, 3);
    const int64_t start = Between(0, size - 1);
    const int64_t taps = start / step + 1;
    const int64_t stride = Between(1, 3);
    ops::Axes order = FirstLabels(shape.size());
    std::ranges::shuffle(order, random_);
    Shape other;
    for (int64_t left = both[0].count(); left > 1 || other.empty(); left /= other.back())
      other.push_back(OneIn(3) ? left : std::gcd(left, Between(1, 12)));
    Shape wider = shape;
    wider.insert(wider.begin(), 2);
    Shape margin(shape.size());
    margin[axis] = step;
    const Term picks = ops::IntegerConstant({3}, {start, -1, Between(-size, size - 1)});
    const int64_t choice = Between(0, 9);
    for (Term& x : both) {
      if (choice == 0) x = ops::Slice(x, axis, start, (size - 1 - start) / step + 1, step);
      if (choice == 1) x = ops::Slice(x, axis, start, taps, -step);
      if (choice == 2)
        x = ops::Windows(x, axis, (size - 1 - start) / stride + 1, stride, taps, step);
      if (choice == 3) x = ops::Permute(x, order);
      if (choice == 4) x = ops::Broadcast(x, wider);
      if (choice == 5) x = ops::Concat({ops::Slice(x, axis, start, 1), x}, axis);
      if (choice == 6) x = ops::Pad(x, margin, margin, ops::Full(kFloat, {}, -1));
      if (choice == 7) x = ops::Take(x, axis, picks);
      if (choice >= 8) x = ops::Reshape(x, other);
    }
  }
};

class ProductsTest : public RandomTensors {
 protected:
  AbstractTensor Product(const std::string& text, const std::vector<Factor>& factors,
                         int64_t cap = kAmple) {
    std::vector<Shape> shapes;
    shapes.reserve(factors.size());
    for (const Factor& factor : factors)
      shapes.push_back(factor.blocks != nullptr ? factor.blocks->shape : factor.constant->shape);
    return Contract(ParseEinsum(text, shapes), factors, cap);
  }

  Term Weights(const Shape& shape, bool positive = false) {
    std::vector<double> numbers(ElementCount(shape));
    for (double& number : numbers) number = AnyValue(Values::kTame);
    for (double& number : numbers) number = positive ? std::abs(number) : number;
    return ops::Constant(kFloat, shape, numbers);
  }
};

TEST_F(AbstractTensorTest, CompactingAndJoiningLoseNothingBelowTheCap) {
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    const int64_t cap = AnyCap();
    const AbstractTensor a = AnyTensor(AnyShape(), Values::kWild);
    const AbstractTensor b = AnyTensor(a.shape, Values::kWild);
    std::vector<Interval> elements = Spelled(a);
    ExpectHolds(Compact(a, cap), elements, cap, true);
    ExpectHolds(SplitBy(a, b.splits), elements, kAmple, false);
    EXPECT_EQ(Compact(SplitBy(a, CommonSplits(std::array{&a, &b}, kAmple)), kAmple),
              Compact(a, kAmple));
    for (size_t i = 0; const Interval& other : Spelled(b))
      elements[i] = Join(elements[i], other), ++i;
    ExpectHolds(Join(a, b, cap), elements, cap, true);
    const Term flipped =
        ops::Permute(ops::Broadcast(ops::Reshape(DrawTerm(a), {ElementCount(a.shape)}),
                                    {2, ElementCount(a.shape)}),
                     {1, 0});
    ExpectHolds(Abstract(flipped.tensor(), cap), flipped, cap, true);
  }
}

TEST_F(AbstractTensorTest, MergesFirstWhatLosesLeast) {
  const AbstractTensor x = {
      kFloat,
      {6},
      {{0, 1, 2, 3, 4, 5}},
      {{0, 1}, {0.01, 1}, {0.01, 90}, {0.01, 91}, {0.01, 91, true}, {0.01, 92, true}}};
  EXPECT_EQ(Compact(x, 4).splits[0], (Starts{0, 1, 2, 4}));
  EXPECT_EQ(Compact(x, 3).splits[0], (Starts{0, 1, 4}));
  EXPECT_EQ(Compact(x, 2).splits[0], (Starts{0, 4}));
}

TEST_F(AbstractTensorTest, FindsTheFewBlocksOfALargeConstant) {
  std::vector<int64_t> numbers(3000, 7);
  numbers[1234] = INT64_MAX - 1;
  const AbstractTensor x = Abstract(ops::IntegerConstant({3000}, numbers).tensor(), 3);
  EXPECT_EQ(x.splits[0], (Starts{0, 1234, 1235}));
  EXPECT_LT(x.blocks[1].lo, 0x1p63);
}

TEST_F(MovesTest, AreExactBelowTheCapAndSoundAboveIt) {
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    const AbstractTensor x = AnyTensor(AnyShape(1), Values::kWild);
    std::vector<double> places(ElementCount(x.shape));
    std::iota(places.begin(), places.end(), 0);
    std::array both = {InputFor(x), ops::Constant(kFloat, x.shape, places)};
    for (int64_t i = Between(1, 4); i > 0 && both[0].count() < 300; --i) Move(both);
    const std::vector<Interval> source = Spelled(x);
    std::vector<Interval> elements;
    for (const int64_t place : both[1].Integers())
      elements.push_back(place < 0 ? Point(-1) : source[place]);
    const int64_t cap = AnyCap();
    ExpectHolds(Moved(both[0], x, cap), elements, cap, true);
  }
}

TEST_F(MovesTest, ReshapeCutsEachDigitOfASplit) {
  const AbstractTensor x = {kFloat, {80}, {{0, 27}}, {{0, 1}, {2, 3}}};
  EXPECT_EQ(Reshape(x, {4, 4, 5}, kAmple).splits, (Splits{{0, 1, 2}, {0, 1, 2}, {0, 2}}));
  EXPECT_EQ(Reshape(Reshape(x, {4, 4, 5}, kAmple), x.shape, kAmple), x);
}

TEST_F(MovesTest, KeepChannelsBeforeAnythingElse) {
  EXPECT_EQ(Reshape(Channels({33, 16, 8}, 2), {528, 8}, 8), Channels({528, 8}, 1));
  EXPECT_EQ(Reshape(Channels({kHuge, 6}, 1), {kHuge / 2, 12}, 12).blocks.size(), 12);
  const AbstractTensor x = Channels({1, 64, 14, 14}, 1);
  const Term padded = ops::Pad(InputFor(x), {0, 0, 1, 1}, {0, 0, 1, 1}, ops::Full(kFloat, {}, 0));
  const Term windows = ops::Windows(ops::Windows(padded, 2, 14, 1, 3), 3, 14, 1, 3);
  for (const int64_t cap : {64, 300, 1000}) EXPECT_EQ(Moved(windows, x, cap).splits[1].size(), 64);
}

TEST_F(MovesTest, APoolsPaddingNeverWins) {
  const AbstractTensor x = Channels({1, 64, 20, 20}, 1);
  const Term fill = ops::Full(kFloat, {}, -kInfinity);
  const Term padded = ops::Pad(InputFor(x), {0, 0, 6, 6}, {0, 0, 6, 6}, fill);
  const Term windows = ops::Windows(ops::Windows(padded, 2, 20, 1, 13), 3, 20, 1, 13);
  for (const int64_t cap : {int64_t{16}, kAmple})
    EXPECT_TRUE(
        Hull(Reduce(Reduction::kMax, Moved(windows, x, cap), {1, 64, 20, 20, 1, 1})).IsFinite());
}

TEST_F(MovesTest, GatherJoinsWhatTheIndicesMayChoose) {
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    const Shape shape = {Between(1, 6), Between(1, 4), Between(1, 5)};
    AbstractTensor source = AnyTensor(shape, Values::kWild);
    const Term table = DrawTerm(source);
    const bool constant = OneIn(2);
    if (constant) source = Abstract(table.tensor(), kAmple);
    const AbstractTensor rows = AnyTensor({shape[2]}, Values::kWhole);
    const AbstractTensor columns = AnyTensor({shape[2]}, Values::kWhole);
    const std::vector<Interval> all = Spelled(source);
    std::vector<Interval> elements(shape[2]);
    const auto chooses = [](const Interval& index, int64_t place, int64_t size) {
      return Contains(index, Point(static_cast<double>(place))) ||
             Contains(index, Point(static_cast<double>(place - size)));
    };
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      const int64_t k = i % shape[2];
      if (chooses(Spelled(rows)[k], i / shape[2] / shape[1], shape[0]) &&
          chooses(Spelled(columns)[k], i / shape[2] % shape[1], shape[1])) {
        elements[k] = Join(elements[k], all[i]);
      }
    }
    const int64_t cap = AnyCap();
    const std::array indices = {&rows, &columns};
    ExpectHolds(constant ? Gather(table.tensor(), indices, cap) : Gather(source, indices, cap),
                elements, cap, true);
  }
}

TEST_F(ProductsTest, HugeShapesCostNothing) {
  const AbstractTensor x = {
      kFloat, {kHuge, kHuge}, {{0, 12345}, {0, 777777}}, {{1, 2}, {2, 3}, {3, 4}, {4, 5}}};
  const Term input = InputFor(x);
  const Term line = ops::Reshape(input, {kHuge * kHuge});
  for (const int64_t cap : {int64_t{1}, kAmple}) {
    for (const Term& term :
         {line, ops::Reshape(line, Shape(40, 2)), ops::Slice(line, 0, 5, kHuge, 3001),
          ops::Slice(input, 1, kHuge - 1, kHuge / 3, -3), ops::Concat({input, input}, 1),
          ops::Windows(input, 1, kHuge / 2, 1, kHuge / 2),
          ops::Take(input, 0, ops::IntegerConstant({3}, {0, -1, 5}))}) {
      const AbstractTensor moved = Moved(term, x, cap);
      ExpectWellFormed(moved, cap);
      EXPECT_TRUE(Contains(Hull(x), Hull(moved)) && Hull(moved).HasNumbers());
    }
  }
  EXPECT_EQ(Reshape(x, {ElementCount(x.shape)}, kAmple).splits[0], (Starts{0, 12345 * kHuge}));
  EXPECT_EQ(Hull(Reduce(Reduction::kMax, x, {1, 1})), (Interval{4, 5}));
  EXPECT_TRUE(Hull(Reduce(Reduction::kProduct, x, {1, 1})).above);
  const Term half = ops::Full(kFloat, x.shape, 0.5);
  const AbstractTensor halved = Product("ij,jk->ik", {{&x}, {.constant = &half.tensor()}});
  EXPECT_EQ(halved.splits, (Splits{{0, 12345}, {0}}));
  EXPECT_TRUE(Contains({0.5 * kHuge, 2.5 * kHuge}, Hull(halved)));
  EXPECT_EQ(Product("ij,jk->ik", {{&x}, {&x}}).blocks.size(), 4);
  EXPECT_EQ(Product("ij,jk,kl->il", {{&x}, {&x}, {&x}}).shape, x.shape);
}

TEST_F(ProductsTest, ReductionsHoldForAnyOrder) {
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    const auto reduction = static_cast<Reduction>(round % 4);
    const AbstractTensor x =
        AnyTensor({Between(1, 3), Between(2, 7)}, static_cast<Values>(round % 3));
    const AbstractTensor bounds = Reduce(reduction, x, {x.shape[0], 1});
    for (int draw = 0; draw < 3; ++draw) {
      ops::Terms columns;
      const Term drawn = DrawTerm(x);
      for (int64_t i = 0; i < x.shape[1]; ++i) columns.push_back(ops::Slice(drawn, 1, i, 1));
      std::ranges::shuffle(columns, random_);
      ExpectHolds(bounds, ops::Reduce(reduction, ops::Concat(columns, 1), {1}), kAmple);
    }
  }
}

TEST_F(ProductsTest, ReductionsAreTightWhereItMatters) {
  const auto reduced = [](Reduction reduction, const Interval& a, const Interval& b,
                          DType dtype = kFloat) {
    return Reduce(reduction, {dtype, {4}, {{0, 2}}, {a, b}}, {1}).blocks[0];
  };
  EXPECT_EQ(reduced(Reduction::kMax, {-9, 5, true}, {1, 2}), (Interval{1, 5}));
  EXPECT_EQ(reduced(Reduction::kMin, Point(kInfinity), {1, 2}), (Interval{1, 2}));
  EXPECT_EQ(reduced(Reduction::kProduct, {2, 3}, {-5, -5}, DType::kInt64), (Interval{100, 225}));
  EXPECT_EQ(reduced(Reduction::kProduct, {0, 1}, {0.5, 1}), (Interval{0, 1}));
  // The whole is 1, but pairing like with like gives Inf * 0.
  const Interval spoilt = reduced(Reduction::kProduct, Point(0x1p100), Point(0x1p-100));
  EXPECT_TRUE(spoilt.nan && spoilt.above && !spoilt.below && Contains(spoilt, {0, 1}));
}

TEST_F(ProductsTest, ContractionsHoldForAnyPairing) {
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    const auto values = static_cast<Values>(round % 3);
    const Shape extents = {Between(1, 9), Between(1, 9), Between(1, 9), Between(1, 4)};
    std::vector<AbstractTensor> tensors(OneIn(2) ? 2 : Between(1, 4));
    std::vector<Factor> factors;
    ops::Terms terms;
    std::string text;
    for (AbstractTensor& tensor : tensors) {
      Shape shape(Between(0, 3));
      if (!factors.empty()) text += ',';
      for (int64_t& size : shape) {
        text += static_cast<char>('a' + Between(0, 3));
        size = extents[text.back() - 'a'];
      }
      tensor = AnyTensor(shape, OneIn(2) && values == Values::kWild ? Values::kTame : values);
      terms.push_back(DrawTerm(tensor));
      factors.push_back(OneIn(3) ? Factor{.constant = &terms.back().tensor()} : Factor{&tensor});
    }
    std::string output = "abcd";
    std::erase_if(output, [&](char label) { return text.find(label) == text.npos || OneIn(3); });
    std::ranges::shuffle(output, random_);
    text += "->" + output;
    SCOPED_TRACE(text);
    const int64_t cap = AnyCap();
    ExpectHolds(Product(text, factors, cap), ops::Contract(terms, text), cap);
  }
}

// The sizes reach each way of multiplying: term by term, the plain loop, and the kernels.
TEST_F(ProductsTest, UsesEveryWeight) {
  for (const Shape& size :
       {Shape{1, 2, 3, 4}, {2, 5, 30, 9}, {2, 12, 150, 120}, {1, 3, 701, 403}}) {
    for (const bool transposed : {false, true}) {
      const std::string text = transposed ? "bik,bjk->bij" : "bik,bkj->bij";
      const Term weights = Weights({size[0], size[transposed ? 3 : 2], size[transposed ? 2 : 3]});
      const AbstractTensor x = AnyTensor({size[0], size[1], size[2]}, Values::kTame);
      const std::vector<Factor> factors = {{&x}, {.constant = &weights.tensor()}};
      const std::vector<Interval> bounds = Spelled(Product(text, factors));
      const std::vector<Interval> elements = Spelled(x);
      const std::vector<double> w = weights.Reals();
      for (int64_t i = 0; i < std::ssize(bounds); i += 7) {
        const int64_t row = i / size[3];
        const int64_t j = i % size[3];
        Interval exact = {0, 0};
        for (int64_t k = 0; k < size[2]; ++k) {
          const double weight = w[row / size[1] * size[2] * size[3] +
                                  (transposed ? j * size[2] + k : k * size[3] + j)];
          const Interval& element = elements[row * size[2] + k];
          exact.lo += std::min(element.lo * weight, element.hi * weight);
          exact.hi += std::max(element.lo * weight, element.hi * weight);
        }
        const double room = 1e-6 * static_cast<double>(size[2] * size[2]);
        ASSERT_TRUE(Contains(bounds[i], exact));
        ASSERT_TRUE(Contains({exact.lo - room, exact.hi + room}, bounds[i]));
      }
      ExpectHolds(Product(text, factors, 3), ops::Contract({DrawTerm(x), weights}, text), 3);
    }
  }
}

TEST_F(ProductsTest, KeepsSignsAndInfinitiesInTheirRows) {
  const Term weights = Weights({400, 400}, /*positive=*/true);
  const Factor constant = {.constant = &weights.tensor()};
  AbstractTensor x = {kFloat, {3, 400}, {{0, 1, 2}, {0}}, {{0, 1}, {-1, 0}, {0, 1, false, true}}};
  const std::vector<Interval> bounds = Spelled(Product("ik,kj->ij", {{&x}, constant}));
  for (size_t j = 0; j < 400; ++j) {
    EXPECT_TRUE(bounds[j].lo == 0 && bounds[j].IsFinite() && bounds[400 + j].hi == 0);
    EXPECT_TRUE(bounds[800 + j].above && bounds[800 + j].nan && !bounds[800 + j].below);
  }
  context_.is_cancelled = [] { return true; };
  EXPECT_THROW(Product("ik,kj->ij", {{&x}, constant}), Error);
}

TEST_F(ProductsTest, LeavesRoomForAnOverflowInAnotherOrder) {
  const AbstractTensor large = Uniform(kFloat, {2}, Point(0x1p100));
  const AbstractTensor small = Uniform(kFloat, {2}, Point(0x1p-100));
  EXPECT_TRUE(Hull(Product("i,i,i->i", {{&small}, {&large}, {&large}})).above);
  const AbstractTensor plain = Uniform(kFloat, {2}, {1, 2});
  EXPECT_TRUE(Contains({1.999, 16.001}, Hull(Product("i,i,i->", {{&plain}, {&plain}, {&plain}}))));
}

}  // namespace
}  // namespace einloom::ranges
