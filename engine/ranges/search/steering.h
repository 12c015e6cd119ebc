// The part of the search that looks inside the model: it tries what the weights suggest, and
// follows gradients. It only proposes trials, so no mistake here can make a false finding.
#ifndef ENGINE_RANGES_SEARCH_STEERING_H_
#define ENGINE_RANGES_SEARCH_STEERING_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "engine/ranges/search/probe.h"

namespace einloom::ranges {

struct Trace;

// One go at one suspect.
struct Attempt {
  size_t suspect = 0;
  int64_t number = 0;  // Each starts elsewhere, and at another pace.
  const std::vector<size_t>& levers;
  const Trial& nearest;  // So far. `run` keeps it up to date.
  int64_t weight_trials = 0;
  // Runs the model. It gives nothing if the run fails, or if there is no need to go on.
  std::function<std::optional<Observation>(const Trial&)> run;
};

class Steering {
 public:
  Steering(const Probe& probe, InputSpace& space);
  ~Steering();

  // Returns whether it had a gradient to follow.
  bool Steer(const Attempt& attempt);

 private:
  bool Follow(const Attempt& attempt);

  const Probe& probe_;
  InputSpace& space_;
  std::unique_ptr<Trace> trace_;  // Made when it is first needed.
  std::set<size_t> flat_;         // The suspects that have no gradient.
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_STEERING_H_
