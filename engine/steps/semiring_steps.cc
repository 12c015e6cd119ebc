#include "engine/steps/semiring_steps.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "engine/exec/axes.h"
#include "engine/kernels/exponentials.h"

namespace einloom {
namespace {

constexpr int64_t kLongestRun = 256;
constexpr double kCyclesOfExponential = 10;
constexpr double kCyclesOfComparison = 3;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
static_assert(kLongestRun % kExponentialLanes == 0);

using Run = std::array<double, kLongestRun>;

// Those along which `array` has a stride, or those along which it has none.
TermAxes AxesWhere(TermAxes axes, TermArray array, bool moves) {
  std::erase_if(axes, [&](const TermAxis& axis) { return (axis.strides[array] != 0) != moves; });
  return axes;
}

TermAxes InOrderOf(TermAxes axes, TermArray array) {
  std::ranges::stable_sort(axes, {},
                           [&](const TermAxis& it) { return std::abs(it.strides[array]); });
  return axes;
}

// Its lanes lie along the kept axes, unless the summed ones give longer runs. It works in float64.
template <typename T>
class ExponentialStep final : public StepKernel {
 public:
  ExponentialStep(const TermAxes& axes, bool shares, const Target& target)
      : kernels_(FindExponentialKernels(target.isa)),
        shares_(shares),
        kept_(InOrderOf(AxesWhere(axes, kTermOut, true), kTermOut), kLongestRun),
        summed_(InOrderOf(AxesWhere(axes, kTermOut, false), shares ? kTermWhole : kTermA),
                kLongestRun),
        along_sum_(summed_.length() > 4 * kept_.length()) {
    size_.cycles = kCyclesOfExponential * kept_.elements() * summed_.elements();
    size_.tasks = TaskCount(Units(), size_.cycles, target.threads);
    size_.table_bytes = kept_.table_bytes() + summed_.table_bytes();
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    Reader reader{call, along_sum_ ? summed_ : kept_};
    const IndexRange mine = PartOf(Units(), size_.tasks, task);
    for (int64_t unit = mine.begin; unit < mine.end; ++unit) {
      TermBlocks::Block results = kept_.At(along_sum_ ? unit / kept_.length() : unit);
      if (along_sum_) {
        if (unit % kept_.length() >= results.length) continue;
        results = {results.first + kept_.Within(unit % kept_.length()), 1};
      }
      Run run;
      shares_ ? Share(results, reader, run, meter) : LogSum(results, reader, run, meter);
      T* out = reinterpret_cast<T*>(call.c()) + results.first[kTermOut];
      for (int64_t i = 0; i < results.length; ++i)
        out[kept_.table(kTermOut)[i]] = static_cast<T>(run[i]);
    }
  }

  std::string Describe() const override {
    return shares_ ? "shares of a sum of exponentials" : "sum of exponentials";
  }

 private:
  // Keeps each array's last run, which often serves again.
  struct Reader {
    const double* operator()(TermArray array, const TermBlocks::Block& block) {
      Run& run = runs[array];
      const std::pair place(block.first[array], block.length);
      if (std::exchange(places[array], place) == place) return run.data();
      const T* first = reinterpret_cast<const T*>(call.arrays[array]) + place.first;
      const int64_t* table = lanes.table(array).data();
      if (lanes.step(array) == 0) {
        std::fill_n(run.begin(), block.length, *first);
      } else if (lanes.step(array) == 1) {
        std::copy_n(first, block.length, run.begin());
      } else {
        for (int64_t i = 0; i < block.length; ++i) run[i] = first[table[i]];
      }
      std::fill(run.begin() + block.length, run.begin() + Padded(block.length), 0);
      return run.data();
    }

    const StepCall& call;
    const TermBlocks& lanes;
    std::array<std::pair<int64_t, int64_t>, kTermOut> places = {};
    std::array<Run, kTermOut> runs;
  };

  static int64_t Padded(int64_t length) { return RoundUp(length, kExponentialLanes); }

  int64_t Units() const { return kept_.count() * (along_sum_ ? kept_.length() : 1); }
  int64_t Lanes(const TermBlocks::Block& results) const {
    return along_sum_ ? summed_.length() : results.length;
  }

  // Visits the runs of terms of these results. The lanes of `gathered` past a run stay as they are.
  template <typename Visit>
  void ForEachRun(const TermBlocks::Block& results, Run& gathered, WorkMeter& meter,
                  const Visit& visit) const {
    for (int64_t index = 0; index < summed_.count(); ++index) {
      const TermBlocks::Block terms = summed_.At(index);
      meter.Add(kCyclesOfExponential * static_cast<double>(terms.length * results.length));
      const TermOffsets first = results.first + terms.first;
      for (int64_t i = 0; i < terms.length && !along_sum_; ++i)
        visit({first + summed_.Within(i), results.length});
      if (!along_sum_) continue;
      std::array<double, kExponentialLanes> past;
      const int64_t spare = Padded(terms.length) - terms.length;
      std::copy_n(gathered.begin() + terms.length, spare, past.begin());
      visit({first, terms.length});
      std::copy_n(past.begin(), spare, gathered.begin() + terms.length);
    }
  }

  void LogSum(const TermBlocks::Block& results, Reader& read, Run& top, WorkMeter& meter) const {
    const int64_t lanes = Lanes(results);
    std::fill_n(top.begin(), Padded(lanes), -kInfinity);
    ForEachRun(results, top, meter, [&](const TermBlocks::Block& run) {
      kernels_.raise(run.length, read(kTermA, run), read(kTermB, run), top.data());
    });
    if (along_sum_) top.fill(*std::max_element(top.begin(), top.begin() + lanes));
    Run sum;
    std::fill_n(sum.begin(), Padded(lanes), 0);
    ForEachRun(results, sum, meter, [&](const TermBlocks::Block& run) {
      kernels_.add(run.length, read(kTermA, run), read(kTermB, run), top.data(), sum.data());
    });
    if (along_sum_) sum[0] = std::accumulate(sum.begin(), sum.begin() + lanes, 0.0);
    kernels_.finish(results.length, sum.data(), top.data());
  }

  void Share(const TermBlocks::Block& results, Reader& read, Run& sum, WorkMeter& meter) const {
    const int64_t lanes = Lanes(results);
    std::fill_n(sum.begin(), Padded(lanes), 0);
    ForEachRun(results, sum, meter, [&](const TermBlocks::Block& run) {
      kernels_.share(run.length, read(kTermA, run), read(kTermB, run), read(kTermWhole, run),
                     read(kTermWeight, run), sum.data());
    });
    if (along_sum_) sum[0] = std::accumulate(sum.begin(), sum.begin() + lanes, 0.0);
  }

  ExponentialKernels kernels_;
  bool shares_;
  TermBlocks kept_;
  TermBlocks summed_;
  bool along_sum_;
};

// Only the elements that have a weight are searched, which for one best assignment is one.
template <typename T>
class ChoiceStep final : public StepKernel {
 public:
  ChoiceStep(const TermAxes& axes, Semiring semiring)
      : sign_(semiring == Semiring::kMinPlus ? -1 : 1),
        wholes_(InOrderOf(AxesWhere(axes, kTermWhole, true), kTermWeight), kLongestRun),
        terms_(AxesWhere(axes, kTermWhole, false), kLongestRun) {
    for (const TermAxis& axis : AxesWhere(axes, kTermOut, true)) elements_ *= axis.extent;
    size_.cycles = static_cast<double>(elements_) + wholes_.elements() +
                   kCyclesOfComparison * terms_.elements();
    size_.table_bytes = wholes_.table_bytes() + terms_.table_bytes();
  }

  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const auto array = [&](TermArray which) { return reinterpret_cast<T*>(call.arrays[which]); };
    std::fill_n(array(kTermOut), elements_, 0);
    for (int64_t index = 0; index < wholes_.count(); ++index) {
      const TermBlocks::Block block = wholes_.At(index);
      const T* weights = array(kTermWeight) + block.first[kTermWeight];
      for (int64_t i = 0; i < block.length; ++i) {
        const T weight = weights[wholes_.table(kTermWeight)[i]];
        if (weight == 0) continue;
        const TermOffsets at = block.first + wholes_.Within(i);
        array(kTermOut)[at[kTermOut] + Best(array(kTermA) + at[kTermA], array(kTermB) + at[kTermB],
                                            meter)] += weight;
      }
      meter.Add(static_cast<double>(block.length));
    }
  }

  std::string Describe() const override { return "choice of the best terms"; }

 private:
  // Its offset in Out. A NaN is the best.
  int64_t Best(const T* a, const T* b, WorkMeter& meter) const {
    int64_t place = 0;
    T most = -std::numeric_limits<T>::infinity();
    for (int64_t index = 0; index < terms_.count(); ++index) {
      const auto [first, length] = terms_.At(index);
      for (int64_t i = 0; i < length; ++i) {
        const T term = sign_ * (a[first[kTermA] + terms_.table(kTermA)[i]] +
                                b[first[kTermB] + terms_.table(kTermB)[i]]);
        if (term <= most) continue;
        place = first[kTermOut] + terms_.table(kTermOut)[i];
        if (std::isnan(term)) return place;
        most = term;
      }
      meter.Add(kCyclesOfComparison * static_cast<double>(length));
    }
    return place;
  }

  T sign_;
  TermBlocks wholes_;
  TermBlocks terms_;
  int64_t elements_ = 1;
};

template <template <typename> class Step, typename... Arguments>
std::unique_ptr<StepKernel> Make(DType dtype, const Arguments&... arguments) {
  if (dtype == DType::kFloat32) return std::make_unique<Step<float>>(arguments...);
  return std::make_unique<Step<double>>(arguments...);
}

}  // namespace

std::unique_ptr<StepKernel> MakeLogSumStep(const TermAxes& axes, DType dtype,
                                           const Target& target) {
  return Make<ExponentialStep>(dtype, axes, false, target);
}

std::unique_ptr<StepKernel> MakeShareStep(const TermAxes& axes, Semiring semiring, DType dtype,
                                          const Target& target) {
  if (semiring == Semiring::kLog) return Make<ExponentialStep>(dtype, axes, true, target);
  return Make<ChoiceStep>(dtype, axes, semiring);
}

}  // namespace einloom
