// Values and gradients in max-plus, min-plus and log, against a plain loop over the full table of
// terms. The finite elements are integers, so each term is exact.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "engine/api/engine.h"
#include "engine/kernels/isa.h"
#include "tests/engine/support/guarded_array.h"

namespace einloom::testing {
namespace {

using Random = std::mt19937_64;
using Numbers = std::vector<double>;
using LabelList = std::vector<int64_t>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

enum class Values : uint8_t {
  kTies,
  kLarge,  // Their exponentials overflow and underflow.
  kZeros,  // The semiring's, which is an infinity.
  kOtherInfinity,
  kNans,
  kBothInfinities,
};

struct Case {
  Shape extents;  // By label.
  std::vector<LabelList> inputs;
  LabelList output;
  Values values = Values::kTies;
  DType dtype = DType::kFloat32;
  ContractRequest request;
};

Numbers RealsOf(const Tensor& tensor) {
  Numbers reals;
  for (const Number& number : ElementsOf(tensor)) reals.push_back(number.real());
  return reals;
}

// Sets the gaps between its elements too.
void Fill(const Tensor& tensor, const std::function<double(int64_t)>& value) {
  const Tensor span = WholeSpanOf(tensor);
  for (int64_t i = 0; i < span.shape[0]; ++i) {
    if (span.dtype == DType::kFloat32) {
      static_cast<float*>(span.data)[i] = static_cast<float>(value(i));
    } else {
      static_cast<double*>(span.data)[i] = value(i);
    }
  }
}

void AddOperand(Case& job, const Shape& shape, const Strides& strides, Random& random) {
  const Tensor tensor = GuardedTensor(job.dtype, shape, strides, random);
  const double zero = ZeroOf(job.request.semiring);
  const int64_t reach = job.values == Values::kLarge ? 1000 : 2;
  // Often no term is better than 0, so that a sum which starts from 0 shows.
  const int64_t middle = Pick(random, -2, 2) * reach;
  const int64_t rarity = Pick(random, 0, 1) == 0 ? 3 : 1 + ElementCount(shape) / 2;
  Fill(tensor, [&](int64_t) {
    if (job.values <= Values::kLarge || Pick(random, 0, rarity) > 0)
      return static_cast<double>(middle + Pick(random, -reach, reach));
    if (job.values == Values::kNans) return kNan;
    if (job.values == Values::kBothInfinities) return Pick(random, 0, 1) == 0 ? zero : -zero;
    return job.values == Values::kZeros ? zero : -zero;
  });
  job.request.operands.push_back({tensor});
}

Shape ShapeOf(const Case& job, const LabelList& labels) {
  Shape shape;
  for (const int64_t label : labels) shape.push_back(job.extents[label]);
  return shape;
}

Case EmptyCase(Semiring semiring, Random& random) {
  Case job{.values = static_cast<Values>(Pick(random, 0, 5)),
           .dtype = Pick(random, 0, 1) == 0 ? DType::kFloat32 : DType::kFloat64};
  job.request.semiring = semiring;
  return job;
}

Case RandomCase(Semiring semiring, int64_t room, Random& random) {
  Case job = EmptyCase(semiring, random);
  Shape extents(Pick(random, 1, 6));
  for (int64_t& extent : extents) {
    extent = std::min(
        room, Pick(random, Pick(random, 0, 9) == 0 ? 0 : 2, Pick(random, 0, 1) == 0 ? 5 : 70));
    room /= std::max<int64_t>(extent, 1);
  }
  // Where Inf meets -Inf, + does not distribute over the sum. So the NaNs are those of the table
  // only if nothing is summed before the last product.
  const bool is_one_product = job.values == Values::kBothInfinities;
  job.inputs.resize(Pick(random, 1, is_one_product ? 2 : 4));
  job.extents.assign(extents.size(), 1);
  std::vector<int> mentions(extents.size());
  std::vector<size_t> holders(extents.size());
  for (LabelList& labels : job.inputs) {
    const int64_t broadcast = Pick(random, 0, 24);
    for (int64_t label = 0; label < std::ssize(extents); ++label) {
      const bool repeats = extents[label] < 8 && Pick(random, 0, 11) == 0;
      if (!repeats && Pick(random, 0, 4) < 2) continue;
      labels.insert(labels.end(), repeats ? 2 : 1, label);
      ++mentions[label];
      if (label == broadcast) continue;
      ++holders[label];
      job.extents[label] = extents[label];
    }
    std::shuffle(labels.begin(), labels.end(), random);
    Shape shape;
    for (const int64_t label : labels) shape.push_back(label == broadcast ? 1 : extents[label]);
    AddOperand(job, shape, RandomStrides(shape, true, random), random);
  }
  for (int64_t label = 0; label < std::ssize(extents); ++label) {
    const bool must_keep = is_one_product && holders[label] < job.inputs.size();
    if (mentions[label] > 0 && (must_keep || Pick(random, 0, 1) == 0)) job.output.push_back(label);
  }
  std::shuffle(job.output.begin(), job.output.end(), random);
  job.request.subscripts = IntegerSubscripts{job.inputs, job.output};
  return job;
}

// A random path, and some labels cut in blocks that need not divide them.
void SliceAtRandom(Case& job, Random& random) {
  PlanOptions& options = job.request.options;
  Path& path = options.path.emplace();
  for (auto left = std::ssize(job.inputs); left > 1; --left) {
    const auto second = static_cast<int>(Pick(random, 1, left - 1));
    path.push_back({static_cast<int>(Pick(random, 0, second - 1)), second});
  }
  for (size_t label = 0; label < job.extents.size() && options.sliced.size() < 2; ++label) {
    const int64_t extent = job.extents[label];
    if (extent > 1 && Pick(random, 0, 2) > 0)
      options.sliced.push_back({std::to_string(label), Pick(random, (extent + 7) / 8, extent)});
  }
}

// Every assignment of the labels, with its term and the elements that it takes.
class Table {
 public:
  explicit Table(const Case& job) : terms_(ElementCount(job.extents)) {
    for (size_t i = 0; i < job.inputs.size(); ++i) {
      const Tensor& tensor = job.request.operands[i].tensor;
      places_.push_back(PlacesIn(job, job.inputs[i], tensor.shape));
      const Numbers& elements = operands_.emplace_back(RealsOf(tensor));
      for (size_t row = 0; row < terms_.size(); ++row) terms_[row] += elements[places_[i][row]];
    }
    const Semiring semiring = job.request.semiring;
    const Shape shape = ShapeOf(job, job.output);
    results_ = PlacesIn(job, job.output, shape);
    value_.assign(ElementCount(shape), ZeroOf(semiring));
    for (size_t row = 0; row < terms_.size(); ++row) {
      const double term = terms_[row];
      double& best = value_[results_[row]];
      if (std::isnan(term) || (semiring == Semiring::kMinPlus ? term < best : term > best))
        best = term;
    }
    if (semiring != Semiring::kLog) return;
    Numbers sums(value_.size());
    for (size_t row = 0; row < terms_.size(); ++row) sums[results_[row]] += Share(row);
    for (size_t i = 0; i < sums.size(); ++i)
      value_[i] += std::isfinite(value_[i]) ? std::log(sums[i]) : 0;
  }

  const Numbers& value() const { return value_; }

  // In the log semiring.
  Numbers Marginals(int operand, const Numbers& cotangent) const {
    Numbers sums(operands_[operand].size());
    for (size_t row = 0; row < terms_.size(); ++row) {
      const double weight = cotangent[results_[row]];
      if (weight != 0) sums[places_[operand][row]] += weight * Share(row);
    }
    return sums;
  }

  // Ties leave a choice, so this checks what holds for every choice. The cotangent is not negative.
  void ExpectBestAssignments(const std::vector<int>& wrt, const std::vector<Numbers>& gradients,
                             const Numbers& cotangent) const {
    std::vector<Numbers> unclaimed = gradients;
    Numbers unmarked = cotangent;
    for (size_t row = 0; row < terms_.size(); ++row) {
      if (terms_[row] != value_[results_[row]]) continue;
      const double weight = cotangent[results_[row]];
      bool is_marked = true;
      for (size_t i = 0; i < wrt.size(); ++i) {
        unclaimed[i][places_[wrt[i]][row]] -= weight;
        is_marked &= gradients[i][places_[wrt[i]][row]] >= weight;
      }
      if (is_marked) unmarked[results_[row]] = 0;
    }
    EXPECT_TRUE(std::ranges::all_of(unmarked, [](double it) { return it == 0; }))
        << "a result has no best assignment that all the gradients mark";
    for (size_t i = 0; i < wrt.size(); ++i) {
      EXPECT_TRUE(std::ranges::all_of(unclaimed[i], [](double it) { return it <= 0; }))
          << "operand " << wrt[i] << " is marked outside the best assignments";
      EXPECT_EQ(std::reduce(gradients[i].begin(), gradients[i].end()),
                std::reduce(cotangent.begin(), cotangent.end()));
    }
  }

 private:
  // For each row, the element that it takes of a row-major tensor.
  static std::vector<int64_t> PlacesIn(const Case& job, const LabelList& labels,
                                       const Shape& shape) {
    const Strides dense = RowMajorStrides(shape);
    Strides strides(job.extents.size());
    for (size_t axis = 0; axis < labels.size(); ++axis)
      strides[labels[axis]] += shape[axis] == 1 ? 0 : dense[axis];
    std::vector<int64_t> places = {0};
    for (size_t label = 0; label < strides.size(); ++label) {
      const size_t inner = places.size();
      places.resize(inner * job.extents[label]);
      for (size_t i = inner; i < places.size(); ++i) places[i] = places[i - inner] + strides[label];
    }
    return places;
  }

  double Share(size_t row) const { return std::exp(terms_[row] - value_[results_[row]]); }

  Numbers terms_;
  std::vector<Numbers> operands_;
  std::vector<std::vector<int64_t>> places_;  // By operand and row.
  std::vector<int64_t> results_;              // By row.
  Numbers value_;
};

// Results that aren't finite get no weight. Half of the time only one result has any, so that
// gradients which mark different best assignments can't hide among those of other results.
Numbers AskForGradients(Case& job, const Numbers& value, Random& random) {
  GradientRequest& asked = job.request.gradients.emplace();
  for (int i = 0; i < std::ssize(job.inputs); ++i) asked.wrt.push_back(i);
  std::shuffle(asked.wrt.begin(), asked.wrt.end(), random);
  if (Pick(random, 0, 2) == 0) asked.wrt.resize(Pick(random, 1, std::ssize(job.inputs)));
  asked.needs_value = Pick(random, 0, 3) > 0;
  Numbers weights(value.size(), 1);
  const auto is_finite = [](double it) { return std::isfinite(it); };
  if (std::ranges::all_of(value, is_finite) && Pick(random, 0, 3) == 0) return weights;
  const int64_t only = Pick(random, -std::ssize(value), std::ssize(value));
  for (int64_t i = 0; i < std::ssize(value); ++i) {
    const bool counts = is_finite(value[i]) && (only < 0 || i == only);
    weights[i] = counts ? static_cast<double>(Pick(random, 1, 3)) : 0;
  }
  const Shape shape = ShapeOf(job, job.output);
  asked.cotangent = GuardedTensor(job.dtype, shape, RowMajorStrides(shape), random);
  Fill(*asked.cotangent, [&](int64_t i) { return weights[i]; });
  return weights;
}

void ExpectNear(const Numbers& found, const Numbers& expected, double absolute, double relative) {
  ASSERT_EQ(found.size(), expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    const double tolerance =
        std::isfinite(expected[i]) ? absolute + relative * std::abs(expected[i]) : 0;
    ASSERT_THAT(found[i], ::testing::NanSensitiveDoubleNear(expected[i], tolerance)) << "at " << i;
  }
}

class SemiringPropertyTest : public ::testing::TestWithParam<Semiring> {
 protected:
  SemiringPropertyTest() {
    for (const Isa isa : SupportedIsas()) {
      engines_.push_back(
          std::make_unique<Engine>(EngineOptions{.max_isa = std::string(IsaName(isa))}));
    }
  }

  void Check(Case job, Random& random) {
    const Table table(job);
    // The error of a logarithm is in proportion to the largest partial sum.
    const double error = GetParam() != Semiring::kLog
                             ? 0
                             : (job.dtype == DType::kFloat32 ? 0x1p-23 : 0x1p-52) *
                                   (job.values == Values::kLarge ? 3e4 : 300);
    const ContractRequest for_value = job.request;
    const Numbers cotangent = AskForGradients(job, table.value(), random);
    const GradientRequest& asked = *job.request.gradients;
    for (size_t isa = 0; isa < engines_.size(); ++isa) {
      SCOPED_TRACE(IsaName(SupportedIsas()[isa]));
      ExpectNear(RealsOf(engines_[isa]->Contract(for_value).tensor), table.value(), error, 0);
      const ContractResult result = engines_[isa]->Contract(job.request);
      if (asked.needs_value) ExpectNear(RealsOf(result.tensor), table.value(), error, 0);
      ASSERT_EQ(result.gradients.size(), asked.wrt.size());
      std::vector<Numbers> gradients;
      for (const Tensor& gradient : result.gradients) {
        ASSERT_EQ(gradient.shape, job.request.operands[asked.wrt[gradients.size()]].tensor.shape);
        gradients.push_back(RealsOf(gradient));
      }
      if (GetParam() != Semiring::kLog) {
        table.ExpectBestAssignments(asked.wrt, gradients, cotangent);
      } else if (job.values <= Values::kZeros) {
        for (size_t i = 0; i < gradients.size(); ++i)
          ExpectNear(gradients[i], table.Marginals(asked.wrt[i], cotangent), error, error);
      }
    }
  }

  void CheckRandomCases(int count, int64_t room, bool in_slices) {
    for (int seed = 0; seed < count && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      Random random(seed);
      Case job = RandomCase(GetParam(), room, random);
      if (in_slices) SliceAtRandom(job, random);
      Check(std::move(job), random);
    }
  }

  // With row-major operands.
  Case CaseOf(Shape extents, std::vector<LabelList> inputs, LabelList output, Values values,
              Random& random) {
    Case job = EmptyCase(GetParam(), random);
    job.values = values;
    job.extents = std::move(extents);
    job.inputs = std::move(inputs);
    job.output = std::move(output);
    for (const LabelList& labels : job.inputs)
      AddOperand(job, ShapeOf(job, labels), RowMajorStrides(ShapeOf(job, labels)), random);
    job.request.subscripts = IntegerSubscripts{job.inputs, job.output};
    return job;
  }

  std::vector<std::unique_ptr<Engine>> engines_;
};

TEST_P(SemiringPropertyTest, SmallCasesAgreeWithTheTableOnEveryInstructionSet) {
  CheckRandomCases(700, 2000, false);
}

TEST_P(SemiringPropertyTest, CasesLargeEnoughForThreadsAgreeWithTheTable) {
  CheckRandomCases(60, 200000, false);
}

TEST_P(SemiringPropertyTest, SlicesAgreeWithTheTable) { CheckRandomCases(400, 2000, true); }

TEST_P(SemiringPropertyTest, SumsOfManyBlocksKeepTheirBestTermAndTheirNans) {
  Random random(0);
  for (const Values values : {Values::kLarge, Values::kNans, Values::kBothInfinities}) {
    Check(CaseOf({7, 1500, 19}, {{0, 1}, {1, 2}}, {0, 2}, values, random), random);
    Check(CaseOf({5000, 21}, {{0, 1}, {0, 1}}, {1}, values, random), random);
    Check(CaseOf({200003}, {{0}, {0}}, {}, values, random), random);
  }
}

TEST_P(SemiringPropertyTest, ASumThatFusionCutsStartsEachPartFromTheSemiringsZero) {
  Random random(0);
  Case job = CaseOf({300, 1000}, {{0, 1}, {0, 1}, {0, 1}}, {}, Values::kLarge, random);
  // Every term is worse than 0.
  const double sign = std::copysign(1, ZeroOf(GetParam()));
  for (const Operand& operand : job.request.operands)
    Fill(operand.tensor, [&](int64_t) { return sign * static_cast<double>(Pick(random, 9, 999)); });
  job.request.dump = DumpStage::kProgram;
  // With so small a cache, the intermediate is worth fusing.
  Engine engine({.threads = 1, .machine = Machine{.l2_bytes = 64 << 10}});
  const ContractResult result = engine.Contract(job.request);
  ExpectNear(RealsOf(result.tensor), Table(job).value(), 1e-3, 0);
  EXPECT_EQ(result.dump.find("products fused") != std::string::npos,
            GetParam() != Semiring::kLog && engine.Status().isa != "scalar");
}

INSTANTIATE_TEST_SUITE_P(, SemiringPropertyTest,
                         ::testing::Values(Semiring::kMaxPlus, Semiring::kMinPlus, Semiring::kLog),
                         [](const auto& info) {
                           std::string name(SemiringName(info.param));
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace einloom::testing
