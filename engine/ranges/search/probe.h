// Runs a model, as far as it can run, and tells which suspects failed and how near the others came.
#ifndef ENGINE_RANGES_SEARCH_PROBE_H_
#define ENGINE_RANGES_SEARCH_PROBE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/model.h"
#include "engine/ranges/search/dataflow.h"
#include "engine/ranges/search/input_space.h"
#include "engine/ranges/search/instrument.h"

namespace einloom::ranges {

// What the search works on. The references outlive it.
struct Subject {
  const Problem& problem;
  const GraphBounds& bounds;
  const Dataflow& flow;
  const model::Services& services;
};

// A node made NaN from operands that had none, or an infinity from finite ones, and not because
// of another failure before it. That may be in some elements while others are spoilt already.
struct Failure {
  size_t suspect = 0;
  Causes causes = 0;     // Those that fit what was seen.
  bool nan = false;      // Otherwise it made only infinities.
  double share = 0;      // Of its result's elements.
  bool reaches = false;  // An output of the model was spoilt by it.
};

// How far a suspect was from failing, at the element that came nearest.
struct Gap {
  double distance = kInfinity;  // Less is nearer. It may be negative.
  int64_t element = -1;
  // A smooth quantity that is 0 where that element fails. NaN if the failure has no such place.
  double residual = 0;
  double slope = 0;  // Of the distance, by that element.
};

struct Observation {
  std::vector<Failure> failures;  // In the order of the suspects.
  std::map<std::string, Tensor, std::less<>> tensors;

  const Failure* Find(size_t suspect) const;
};

class Probe {
 public:
  Probe(const Subject& subject, const ProbeOptions& options);

  const Subject& subject() const { return subject_; }
  // Roughly the elements that a run touches.
  double cost() const { return cost_; }
  bool compiles() const { return compiles_; }
  bool Watches(size_t suspect) const { return !watched_[suspect].empty(); }

  // Empty if a node refuses its operands, as for an index that is out of range.
  std::optional<Observation> Run(const Trial& trial);
  // The same, but from now on it watches every suspect, if their tensors fit the memory budget.
  std::optional<Observation> RunWatchingAll(const Trial& trial);
  Feed FeedOf(const Trial& trial) const;

  // The tensor whose elements have gaps. Null if the suspect has none.
  const std::string* GapTensor(size_t suspect) const;
  // With `element`, of that one.
  Gap GapOf(size_t suspect, const Observation& seen, int64_t element = -1) const;

 private:
  std::vector<std::string> TensorsOf(size_t suspect) const;
  // Returns whether the tensors of all suspects fit.
  bool Watch(double most_elements);
  std::vector<Failure> FindFailures(const Observation& seen) const;

  Subject subject_;
  Instrumented part_;
  std::unique_ptr<model::Model> model_;
  std::vector<std::string> outputs_;
  std::vector<std::vector<std::string>> watched_;  // For each suspect.
  std::vector<std::string> wanted_;
  bool watches_all_ = false;
  bool compiles_ = false;
  double cost_ = 0;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_PROBE_H_
