// Finds more nodes to keep in float32, with as little work as it can, until runs meet a tolerance.
//
// It converts groups of nodes alone, and measures the error that each gives. The squares of those
// errors roughly add up, which tells what is the cheapest to keep. A group that would be kept is
// cut in two and measured again. Each choice is then checked by a run of its own.
#ifndef ENGINE_HALF_TUNER_H_
#define ENGINE_HALF_TUNER_H_

#include <vector>

#include "engine/half/gauge.h"
#include "engine/half/work.h"

namespace einloom::half {

struct TuningTask {
  const Outline& outline;
  const Gauge& gauge;
  const std::vector<Work>& work;
  const Kept& kept;        // For other reasons.
  const Reading& reading;  // With those kept, on all cases.
  const Kept& forced;      // To be converted.
  double tolerance = 0;
};

// What one run of a conversion takes, counted in multiply-adds: for its start, and for each case.
struct RunCost {
  double start = 0;
  double each = 0;
};

RunCost CostOfRuns(const Outline& outline, const std::vector<Work>& work);

// The number of runs follows from the work, and not from the time, so the choice repeats.
Reasons Tune(const TuningTask& task);

}  // namespace einloom::half

#endif  // ENGINE_HALF_TUNER_H_
