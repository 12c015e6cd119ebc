// Finds the node to blame for NaN or an infinity, as compute mode goes from node to node. What
// follows from constants and shapes alone, such as a mask of -Inf or the Log of a position 0, is
// the same for all inputs of that shape. It is blamed only once it does harm: when it makes NaN or
// +Inf in a result that depends on the inputs' elements, or is still there in an output of the
// model.
#ifndef ENGINE_MODEL_NON_FINITE_H_
#define ENGINE_MODEL_NON_FINITE_H_

#include <map>
#include <optional>
#include <set>

#include "engine/model/model_requests.h"
#include "engine/model/wiring.h"

namespace einloom::model {

class NonFiniteFinder {
 public:
  // `body` is the outermost graph's. An Evaluator must be serving this thread.
  NonFiniteFinder(const Body& body, const std::map<TensorId, ops::Term>& inputs);

  // `values` has what the op reads.
  void Note(const Op& op, const ops::Terms& results, const std::map<TensorId, ops::Term>& values);
  // For an If, once the branch has run.
  void NoteBranch(const Op& op, const Body& branch);

  const std::optional<NonFinite>& first() const { return first_; }

 private:
  void Excuse(TensorId id, const NonFinite& origin);

  const std::set<TensorId> outputs_;
  std::set<TensorId> spoilt_inputs_;
  // The tensors that are not finite and have done no harm yet, each with where that began.
  std::map<TensorId, NonFinite> origins_;
  std::optional<NonFinite> first_;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_NON_FINITE_H_
