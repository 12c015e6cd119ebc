#include "engine/ranges/search/steering.h"

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/core/parallel.h"
#include "engine/model/folder.h"
#include "engine/ranges/search/descent.h"
#include "engine/ranges/search/tape.h"
#include "engine/ranges/search/trace.h"
#include "engine/ranges/search/weight_trials.h"

namespace einloom::ranges {
namespace {

// A longer tape takes over a gigabyte, and several seconds for each gradient.
constexpr double kMostTaped = 1 << 27;

enum class Start : uint8_t {
  kNearest,
  kOneElement,  // From noise, for one element that is chosen by chance, and may have more room.
  kAnywhere,
};
constexpr int64_t kStarts = 3;
constexpr int kNoise = 3;  // The opening that is uniform in each range.

// Later attempts are more patient, and start with steps of any length.
Pace PaceOf(int64_t attempt, InputSpace& space) {
  constexpr int64_t kMostSetbacks = 12;
  constexpr int64_t kLengths = 6;
  Pace pace;
  if (attempt == 0) return pace;
  pace.setbacks += static_cast<int>(space.Below(std::min(2 * attempt, kMostSetbacks)));
  pace.first = std::ldexp(1.0, -static_cast<int>(space.Below(kLengths)));
  pace.signs = attempt / kStarts % 2 == 0;
  return pace;
}

std::set<std::string> GapTensors(const Probe& probe) {
  std::set<std::string> names;
  for (size_t i = 0; i < probe.subject().bounds.suspects.size(); ++i) {
    if (const std::string* name = probe.GapTensor(i)) names.insert(*name);
  }
  return names;
}

}  // namespace

Steering::Steering(const Probe& probe, InputSpace& space) : probe_(probe), space_(space) {}

Steering::~Steering() = default;

bool Steering::Steer(const Attempt& attempt) {
  if (flat_.contains(attempt.suspect)) return false;
  try {
    if (Follow(attempt)) return true;
  } catch (const Error& error) {
    // The tape may not fit the memory budget, and the rest of the search can do without it.
    if (error.code() != ErrorCode::kResourceExhausted &&
        error.code() != ErrorCode::kInvalidArgument)
      throw;
  }
  flat_.insert(attempt.suspect);
  return false;
}

bool Steering::Follow(const Attempt& attempt) {
  const Subject& subject = probe_.subject();
  const std::string* name = probe_.GapTensor(attempt.suspect);
  if (name == nullptr) return false;
  Workers workers(subject.services.target.threads);
  const value::RunOptions limits{&CurrentContext(), subject.services.budget, &workers};
  const model::Folder folder(subject.services, limits);
  if (!trace_) {
    trace_ = std::make_unique<Trace>();  // It stays empty if tracing fails.
    *trace_ = TraceModel(subject, GapTensors(probe_), attempt.nearest, limits);
  }
  const auto output = trace_->tensors.find(*name);
  if (output == trace_->tensors.end()) return false;
  Tape tape(trace_->inputs, output->second, limits.budget);
  if (!tape.HasSlopes() || tape.CountElements() > kMostTaped) return false;

  const WeightTrials weights(tape.Products(), subject.problem.inputs, attempt.levers,
                             limits.budget);
  for (int64_t i = 0; i < attempt.weight_trials && !weights.empty(); ++i)
    attempt.run(weights.Make(attempt.nearest, attempt.number * attempt.weight_trials + i, space_));

  const auto start = static_cast<Start>(attempt.number % kStarts);
  const int64_t element = start == Start::kOneElement ? space_.Below(output->second.count()) : -1;
  const Landscape landscape{
      subject.problem.inputs, attempt.levers,
      [&](const Trial& trial) -> std::optional<Gap> {
        const std::optional<Observation> seen = attempt.run(trial);
        if (!seen) return std::nullopt;
        return probe_.GapOf(attempt.suspect, *seen, element);
      },
      [&](const Trial& trial, int64_t at) { return tape.Gradient(trial, at); }};
  const int opening = start == Start::kOneElement ? kNoise : InputSpace::kPlainOpenings + 1;
  const Trial first = start == Start::kNearest ? attempt.nearest : space_.Opening(opening);
  Descend(first, PaceOf(attempt.number, space_), landscape, space_);
  return true;
}

}  // namespace einloom::ranges
