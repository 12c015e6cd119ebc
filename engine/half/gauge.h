// Measures the errors of conversions of one graph, by running them in true 16 bits on the samples
// and the trials. Together those are its cases.
#ifndef ENGINE_HALF_GAUGE_H_
#define ENGINE_HALF_GAUGE_H_

#include <functional>
#include <vector>

#include "engine/half/convert.h"
#include "engine/half/difference.h"
#include "engine/half/trials.h"
#include "engine/ranges/samples.h"

namespace einloom::half {

using Cases = std::vector<size_t>;

struct Reading {
  // For each case that was run, the relative error of its worst output. It is infinite if an
  // integer is wrong, or the conversion can't run.
  std::vector<double> errors;
  std::vector<OutputError> on_samples;
  std::vector<OutputError> on_trials;

  double Worst() const;
};

class Gauge {
 public:
  // A trial on which the original can't run is left out, but if a plain one doesn't fit the memory
  // budget, it throws Error (kResourceExhausted). The references must outlive this.
  Gauge(const Outline& outline, ranges::Observer& original,
        const std::vector<ranges::Feed>& samples, std::vector<Trial> trials,
        const model::Services& services);

  Cases All() const;
  size_t samples() const { return samples_; }
  const ranges::Feed& FeedOf(size_t position) const { return cases_[position].feed; }

  Reading Measure(const Kept& kept, const Cases& cases) const;

 private:
  struct Case {
    ranges::Feed feed;
    std::vector<NamedTensor> wanted;  // Empty if there was no room to keep them.
    std::vector<double> scales;       // For each output, what its error is a share of.
    std::vector<double> unmasked;     // And its greatest magnitude, masks aside.
  };

  void Add(ranges::Feed feed);
  std::vector<double> GreatestScales(const Cases& cases, std::vector<double> Case::* scales) const;

  const Outline& outline_;
  ranges::Observer& original_;
  const model::Services& services_;
  const size_t samples_;
  std::vector<Case> cases_;
  int64_t room_;  // In bytes, for outputs of the original.
};

// Calls `work`, and returns false if the graph refuses its inputs or doesn't fit the memory budget.
bool TryToRun(const std::function<void()>& work);

}  // namespace einloom::half

#endif  // ENGINE_HALF_GAUGE_H_
