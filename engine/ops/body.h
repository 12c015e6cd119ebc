// Runs the body of a described operator with Values, in the current context: a compute context
// interprets it, and an emit context records it, specialised for these shapes and attributes.
#ifndef ENGINE_OPS_BODY_H_
#define ENGINE_OPS_BODY_H_

#include <optional>
#include <vector>

#include "engine/core/cancellation.h"
#include "engine/graph/attribute.h"
#include "engine/value/value.h"
#include "od/spec_fwd.h"

namespace einloom::ops {

struct BodyCall {
  // As a rule's `args`: one for each declared argument, and a variadic one's operands at the end.
  std::vector<std::optional<value::Value>> arguments;
  std::vector<value::Value> results;  // Filled with zeros.
  graph::Attributes attributes;       // Of their declared types, and with the defaults.
};

// `op` belongs to `domain`, which has been validated, and has a body. Throws Error
// (kInvalidArgument), with the body's file and line, if the body is wrong for these arguments.
void RunBody(const v1::DomainSpec& domain, const v1::OperatorSpec& op, const BodyCall& call,
             const CallContext& context = {});

}  // namespace einloom::ops

#endif  // ENGINE_OPS_BODY_H_
