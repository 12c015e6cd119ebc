// Times compiled kernels, in checked mode and on one thread, beside plain loops. It also times
// compiling a kernel and loading one from the store.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <functional>
#include <random>

#include "einloom/value.h"
#include "engine/value/stored_code.h"
#include "examples/convolution.h"
#include "examples/softmax.h"
#include "tests/bench/plain_loops.h"

namespace einloom::bench {
namespace {

using value::Scalar;
using value::Value;
using Arrays = std::vector<float*>;

struct Contest {
  std::string name;
  std::vector<Shape> shapes;
  value::Definition definition;
  std::function<void(const Arrays&)> plain;
};

Value Chain(const Value& a, const Value& b, const Value& c) {
  return Map([](const Scalar& x, const Scalar& y,
                const Scalar& z) { return Max(0, Fma(x, y, z)) / (1 + Abs(x)); },
             a, b, c);
}

Value Gelu(const Value& array) {
  return Map([](const Scalar& x) { return x * 0.5 * (1 + Erf(x * 0.70710678)); }, array);
}

value::Program Record(const Contest& contest) {
  std::vector<value::Parameter> parameters;
  for (const Shape& shape : contest.shapes) parameters.push_back({"x", DType::kFloat32, shape});
  return Emit(contest.definition, parameters);
}

// Both sides run on the same arrays, and must agree.
void Race(benchmark::State& state, const Contest& contest, bool compiled) {
  const value::Kernel kernel = Compile(Record(contest));
  std::vector<Shape> shapes = contest.shapes;
  shapes.push_back(kernel.program().results()[0].layout.shape());
  std::vector<Tensor> tensors;
  Arrays arrays;
  std::mt19937 random(1);
  for (const Shape& shape : shapes) {
    arrays.push_back(
        static_cast<float*>(tensors.emplace_back(AllocateTensor(DType::kFloat32, shape)).data));
    std::generate_n(arrays.back(), ElementCount(shape),
                    [&] { return std::normal_distribution<float>()(random); });
  }
  const std::vector<void*> addresses(arrays.begin(), arrays.end());
  contest.plain(arrays);
  const std::vector<float> expected(arrays.back(), arrays.back() + ElementCount(shapes.back()));
  kernel.RunOn(addresses);
  if (!std::equal(expected.begin(), expected.end(), arrays.back(),
                  [](float a, float b) { return std::abs(a - b) < 1e-3; })) {
    return state.SkipWithError("the kernel and the plain loop disagree");
  }
  while (state.KeepRunning()) compiled ? kernel.RunOn(addresses) : contest.plain(arrays);
}

// From the C++ definition to a kernel that can run.
void Prepare(benchmark::State& state, const Contest& contest, bool stored) {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("einloom-bench-" + std::to_string(getpid()));
  {
    Store store(folder / "store.db");
    value::StoredCode code(store);
    value::KernelCache cache({.store = stored ? &code : nullptr});
    Compile(Record(contest), {&cache});
    while (state.KeepRunning()) {
      cache.Clear();
      Compile(Record(contest), {&cache});
    }
    if (stored && cache.stats().compiled != 1) state.SkipWithError("the store was not used");
  }
  std::filesystem::remove_all(folder);
}

std::vector<Contest> Contests() {
  return {
      {"convolve1d",
       {{kSignal}, {kTaps}},
       examples::Convolve1D,
       [](const Arrays& x) { PlainConvolve1D(x[0], x[1], x[2]); }},
      {"convolve2d",
       {{kSide, kSide, kChannels}, {int64_t{kFilters} * kWindow, kWindow, kChannels}},
       [](const Value& signal, const Value& filters) {
         return examples::Convolve2D(signal, filters, kFilters, 1);
       },
       [](const Arrays& x) { PlainConvolve2D(x[0], x[1], x[2]); }},
      {"softmax",
       {{kRows, kColumns}},
       examples::Softmax,
       [](const Arrays& x) { PlainSoftmax(x[0], x[1]); }},
      {"chain",
       {{kElements}, {kElements}, {kElements}},
       Chain,
       [](const Arrays& x) { PlainChain(x[0], x[1], x[2], x[3]); }},
      {"gelu", {{kElements}}, Gelu, [](const Arrays& x) { PlainGelu(x[0], x[1]); }},
  };
}

}  // namespace
}  // namespace einloom::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (const einloom::bench::Contest& contest : einloom::bench::Contests()) {
    const auto add = [&](const std::string& what, auto function, bool variant) {
      benchmark::RegisterBenchmark((contest.name + "/" + what).c_str(), function, contest, variant)
          ->Unit(benchmark::kMicrosecond)
          ->UseRealTime();
    };
    add("plain", einloom::bench::Race, false);
    add("compiled", einloom::bench::Race, true);
    add("compiling", einloom::bench::Prepare, false);
    add("loading", einloom::bench::Prepare, true);
  }
  benchmark::RunSpecifiedBenchmarks();
}
