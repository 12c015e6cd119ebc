#include "engine/half/gauge.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/error.h"

namespace einloom::half {
namespace {

constexpr int64_t kMostKeptBytes = int64_t{512} << 20;
constexpr int64_t kShareOfBudget = 8;
// What lies below this may be a mask, such as -1e4 or -1e9, which says nothing of the other values.
constexpr double kMaskFloor = -5e3;

// Returns false if the graph refuses its inputs. To go on without the trials that are too large
// would pass a model on its shortest inputs alone.
bool TryWithinBudget(const std::function<void()>& trial) {
  try {
    trial();
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) return false;
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    throw Error(
        error.code(),
        std::string("the accuracy can't be measured at the greatest sizes: ") + error.what());
  }
}

}  // namespace

bool TryToRun(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument &&
        error.code() != ErrorCode::kResourceExhausted)
      throw;
    return false;
  }
}

double Reading::Worst() const { return errors.empty() ? 0 : std::ranges::max(errors); }

Gauge::Gauge(const Outline& outline, ranges::Observer& original,
             const std::vector<ranges::Feed>& samples, std::vector<Trial> trials,
             const model::Services& services)
    : outline_(outline),
      original_(original),
      services_(services),
      samples_(samples.size()),
      room_(std::min(kMostKeptBytes, services.budget->limit() / kShareOfBudget)) {
  for (const ranges::Feed& sample : samples) Add(sample);
  const std::vector<double> of_samples = GreatestScales(All(), &Case::scales);
  for (Case& sample : cases_) sample.scales = of_samples;

  // On zeros or on small inputs an output may be next to nothing, and its digits don't matter.
  Cases plain;
  for (Trial& trial : trials) {
    const auto add = [&] { Add(std::move(trial.feed)); };
    if (!trial.is_plain) {
      TryToRun(add);
    } else if (TryWithinBudget(add)) {
      plain.push_back(cases_.size() - 1);
    }
  }
  const std::vector<double> usual = GreatestScales(plain.empty() ? All() : plain, &Case::unmasked);
  for (size_t i = samples_; i < cases_.size(); ++i) {
    std::vector<double>& scales = cases_[i].scales;
    std::ranges::transform(scales, usual, scales.begin(), std::ranges::max);
  }
}

void Gauge::Add(ranges::Feed feed) {
  Case added{std::move(feed)};
  added.wanted = original_.Run(added.feed, {});
  for (const auto& [name, tensor] : added.wanted) {
    added.scales.push_back(Compare(tensor, tensor).magnitude);
    added.unmasked.push_back(Compare(tensor, tensor, kMaskFloor).magnitude);
    room_ -= ByteSize(tensor.dtype, tensor.shape);
  }
  if (room_ < 0) added.wanted.clear();
  cases_.push_back(std::move(added));
}

std::vector<double> Gauge::GreatestScales(const Cases& cases,
                                          std::vector<double> Case::* scales) const {
  std::vector<double> greatest(outline_.top.outputs.size());
  for (const size_t position : cases)
    std::ranges::transform(greatest, cases_[position].*scales, greatest.begin(), std::ranges::max);
  return greatest;
}

Cases Gauge::All() const {
  Cases all(cases_.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Reading Gauge::Measure(const Kept& kept, const Cases& cases) const {
  const Conversion conversion = Convert(outline_, kept, Weights::kPosed);
  ranges::Observer converted(conversion.graph, services_);
  Reading reading;
  for (const size_t position : cases) {
    const Case& it = cases_[position];
    const std::vector<NamedTensor> wanted =
        it.wanted.empty() ? original_.Run(it.feed, {}) : it.wanted;
    std::vector<NamedTensor> got;
    try {
      got = converted.Run(it.feed, {});
    } catch (const Error& error) {
      // A rounded index may be out of range.
      if (error.code() != ErrorCode::kInvalidArgument) throw;
    }
    std::vector<OutputError>& outputs =
        position < samples_ ? reading.on_samples : reading.on_trials;
    outputs.resize(wanted.size());
    double& worst = reading.errors.emplace_back();
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto& [name, tensor] = wanted[i];
      const double absolute =
          got.empty() ? ranges::kInfinity : Compare(tensor, got[i].tensor).absolute;
      const double relative = Share(absolute, it.scales[i]);
      outputs[i] = {name, std::max(outputs[i].absolute, absolute),
                    std::max(outputs[i].relative, relative)};
      const bool is_whole = KindOf(tensor.dtype) != DTypeKind::kFloat && !IsComplex(tensor.dtype);
      worst = std::max(worst, is_whole && absolute > 0 ? ranges::kInfinity : relative);
    }
  }
  return reading;
}

}  // namespace einloom::half
