#include "engine/value/nodes/code_node.h"

#include "engine/value/nodes/invoke.h"

namespace einloom::value {

std::vector<Value> CompilableCodeNode::Compute(const std::vector<Value>& inputs,
                                               const RunOptions& limits) {
  ComputeContext context({.name = op_type_}, limits);
  const ContextGuard guard(context);
  std::vector<Value> results = internal::Invoke(*this, op_type_, inputs, globals_);
  // A result may be a view of an input or of a global, which would change under the caller.
  for (Value& result : results) result = internal::CopyOf(result, limits.budget);
  return results;
}

Kernel CompilableCodeNode::Compile(const std::vector<Parameter>& inputs,
                                   const CompileOptions& options) {
  const auto define = [this](const std::vector<Value>& arguments) {
    internal::Globals globals;
    return internal::Invoke(*this, op_type_, arguments, globals);
  };
  return value::Compile(Emit(define, inputs, {.name = op_type_}), options);
}

}  // namespace einloom::value
