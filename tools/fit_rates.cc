// Fits the rates of the model of time to this machine. It times blockings of random products on one
// thread, and prints engine/steps/rates.h with the rates that explain those times best.
//
//   fit_rates engine/steps/rates.h [PRODUCTS]

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>
#include <random>
#include <regex>

#include "engine/core/memory_pool.h"
#include "engine/steps/product_step.h"

namespace einloom {
namespace {

constexpr size_t kBlockingsOfProduct = 12;
constexpr int kRuns = 4;
// Each rate is held to its present value by this weight, so that one which few times bear on stays.
constexpr double kInertia = 2e-4;

using RateList = std::array<double, sizeof(Rates) / sizeof(double)>;

struct Timing {
  Blocking blocking;
  double seconds = 0;
};

// Of 2^17 to 2^28 multiply-adds, with no tensor over 2^24 elements.
Product RandomProduct(std::mt19937_64& random) {
  constexpr std::array kTypes = {DType::kFloat32, DType::kFloat64, DType::kComplex64};
  for (;;) {
    Axes axes(3 + random() % 4);
    double work = 1;
    for (Axis& axis : axes) {
      axis = {std::lround(std::exp2(std::uniform_real_distribution<double>(1, 10)(random))),
              {1, 1, 1}};
      if (const size_t absent = random() % 4; absent < kSides.size()) axis.stride[absent] = 0;
      work *= static_cast<double>(axis.extent);
    }
    if (work < 0x1p17 || work > 0x1p28 ||
        std::ranges::any_of(kSides, [&](Side side) { return ElementsOf(axes, side) > 0x1p24; }))
      continue;
    for (const Side side : kSides) {
      std::ranges::shuffle(axes, random);
      int64_t stride = 1;
      for (Axis& axis : axes) {
        if (axis.stride[side] != 0) axis.stride[side] = std::exchange(stride, stride * axis.extent);
      }
    }
    return {Simplify(axes), kTypes[random() % kTypes.size()]};
  }
}

// Of blockings that the search might choose: those within three times the best estimate.
void TimeBlockings(const Product& product, const Target& target, std::mt19937_64& random,
                   std::vector<Timing>& timings) {
  std::vector<Blocking> blockings = CandidateBlockings(product, target);
  const double least = std::ranges::min(blockings, {}, &Blocking::cycles).cycles;
  std::erase_if(blockings, [&](const Blocking& blocking) { return blocking.cycles > 3 * least; });
  std::ranges::shuffle(blockings, random);
  blockings.resize(std::min(blockings.size(), kBlockingsOfProduct));

  std::vector<PooledBuffer> tensors;
  PerSide<std::byte*> arrays = {};
  for (const Side side : kSides) {
    const int64_t bytes = std::llround(ElementsOf(product.axes, side)) * ElementSize(product.dtype);
    arrays[side] = tensors.emplace_back(bytes).data();
    std::memset(arrays[side], 0, bytes);
  }
  const CallContext context;
  WorkMeter::Shared progress{context, 0};
  WorkMeter meter(progress);
  for (const Blocking& blocking : blockings) {
    const auto kernel = MakeProductStep(blocking, {}, target);
    const PooledBuffer scratch(kernel->size().scratch_bytes);
    double& seconds = timings.emplace_back(Timing{blocking, INFINITY}).seconds;
    for (int run = 0; run < kRuns; ++run) {
      const auto start = std::chrono::steady_clock::now();
      kernel->RunAllTasks({arrays}, scratch.data(), meter);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      seconds = std::min(seconds, taken.count());
    }
  }
}

// The variance of the logarithm of estimate over time, which leaves the clock's rate out of it.
double Misfit(const RateList& rates, const std::vector<Timing>& timings, const Target& target) {
  double sum = 0;
  double squares = 0;
  for (auto [blocking, seconds] : timings) {
    EstimateCycles(blocking, target, std::bit_cast<Rates>(rates));
    const double error = std::log(blocking.cycles / seconds);
    sum += error;
    squares += error * error;
  }
  const auto count = static_cast<double>(timings.size());
  return squares / count - std::pow(sum / count, 2);
}

// By coordinate descent, in factors that shrink.
RateList Fit(const std::vector<Timing>& timings, const Target& target) {
  const auto present = std::bit_cast<RateList>(kRates);
  const auto score = [&](const RateList& rates) {
    double drift = 0;
    for (size_t i = 0; i < rates.size(); ++i) drift += std::pow(std::log(rates[i] / present[i]), 2);
    return Misfit(rates, timings, target) + kInertia * drift;
  };
  RateList best = present;
  double least = score(best);
  for (const double factor : {2.0, 0.5, 2.0, 0.5, 1.4, 0.7, 1.4, 0.7, 1.15, 0.87, 1.05, 0.95}) {
    for (size_t i = 0; i < best.size(); ++i) {
      RateList tried = best;
      tried[i] *= factor;
      const double tried_score = score(tried);
      if (tried_score < least) best = tried;
      least = std::min(least, tried_score);
    }
  }
  fmt::print(stderr,
             "{} timings; an estimate is typically off by a factor of {:.2f}, and then {:.2f}\n",
             timings.size(), std::exp(std::sqrt(Misfit(present, timings, target))),
             std::exp(std::sqrt(Misfit(best, timings, target))));
  return best;
}

}  // namespace
}  // namespace einloom

int main(int count, char** words) try {
  using namespace einloom;  // NOLINT(google-build-using-namespace)
  std::ifstream header(count > 1 ? words[1] : "");
  const int products = count > 2 ? std::stoi(words[2]) : 400;
  const Target target{ChooseIsa(""), 1, ThisMachine()};
  if (!header || products < 1 || target.isa == Isa::kScalar)
    throw std::invalid_argument("it takes rates.h and a number of products, and needs SIMD");

  std::mt19937_64 random(products);
  std::vector<Timing> timings;
  for (int i = 0; i < products; ++i) TimeBlockings(RandomProduct(random), target, random, timings);
  const RateList rates = Fit(timings, target);

  // The members of Rates are the header's only indented declarations.
  const std::regex member(R"((  double \w+ = )[^;]+(;.*))");
  size_t next = 0;
  std::smatch parts;
  for (std::string line; std::getline(header, line);) {
    if (std::regex_match(line, parts, member))
      line = fmt::format("{}{:.3g}{}", parts.str(1), rates.at(next++), parts.str(2));
    fmt::print("{}\n", line);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "fit_rates: {}\n", error.what());
  return 2;
}
