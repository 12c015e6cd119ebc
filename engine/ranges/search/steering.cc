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

enum class Start : uint8_t {
  kNearest,
  kOneElement,  // From noise, for one element that is chosen by chance, and may have more room.
  kAnywhere,
};
constexpr int64_t kStarts = 3;
constexpr int kNoise = 3;  // The opening that is uniform in each range.

// Later attempts are longer, and those that go on from the nearest trial take finer steps.
Pace PaceOf(int64_t attempt, Start start, InputSpace& space) {
  constexpr int kFewestSteps = 8;
  constexpr int kMostSteps = 64;
  constexpr double kFinerOctaves = 5;
  if (attempt == 0) return {.steps = kFewestSteps};
  const double octaves =
      start == Start::kNearest ? 1 + kFinerOctaves * space.Unit() : 2 * space.Unit();
  const int64_t most = std::min<int64_t>(kFewestSteps * (1 + attempt), kMostSteps);
  return {.steps = kFewestSteps + static_cast<int>(space.Below(most - kFewestSteps + 1)),
          .first = std::exp2(-octaves),
          .signs = attempt / kStarts % 2 == 0};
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
  if (!tape.HasSlopes()) return false;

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
  Descend(first, PaceOf(attempt.number, start, space_), landscape, space_);
  return true;
}

}  // namespace einloom::ranges
