// The bodies of described operators, as definitions in the Value library.
#ifndef ENGINE_OPS_CALL_H_
#define ENGINE_OPS_CALL_H_

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/core/tensor.h"
#include "engine/graph/attribute.h"
#include "engine/ops/node_factory.h"
#include "engine/ops/term.h"
#include "engine/value/kernel.h"
#include "od/spec_fwd.h"

namespace einloom::ops {

struct OperatorCall {
  std::shared_ptr<const v1::DomainSpec> domain;  // Validated.
  const v1::OperatorSpec* op = nullptr;          // One of its operators.
  // As a rule's `args`: one for each declared argument, and a variadic one's operands at the end.
  std::vector<std::optional<TermType>> arguments;
  std::vector<TermType> results;  // As the rule inferred them.
  graph::Attributes attributes;   // Completed.
};

// Thread-safe.
class Bodies {
 public:
  // From now on, every version of this operator runs the node, whether or not it has a body.
  void SetBody(const std::string& domain, const std::string& op, NodeFactory factory);
  bool HasNode(const OperatorCall& call) const;

  // The operator's results, from the arguments that are present. `folds` is as for Opaque. Throws
  // Error if there is no body, or if it is wrong for these arguments.
  Terms Define(const OperatorCall& call, const Terms& present, bool folds) const;

 private:
  mutable std::mutex mutex_;  // Guards `nodes_`.
  std::map<std::pair<std::string, std::string>, NodeFactory> nodes_;
};

}  // namespace einloom::ops

#endif  // ENGINE_OPS_CALL_H_
