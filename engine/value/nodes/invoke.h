// How a node's Define is called, alike in both contexts and with or without a model.
#ifndef ENGINE_VALUE_NODES_INVOKE_H_
#define ENGINE_VALUE_NODES_INVOKE_H_

#include <map>
#include <string>
#include <vector>

#include "engine/value/nodes/code_node.h"

namespace einloom::value::internal {

using Globals = std::map<std::string, Value>;

// Calls Define in the current context, where it sees `globals` in place of the context's and can't
// write to its inputs. An Error gets `label` in front.
std::vector<Value> Invoke(CompilableCodeNode& node, const std::string& label,
                          const std::vector<Value>& inputs, Globals& globals);

// The same elements, which can't be written through it.
Value ReadOnlyView(const Value& value);

// The elements of a constant, row-major in memory of their own.
einloom::Tensor CopyOf(const Value& value, MemoryBudget* budget = nullptr);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_NODES_INVOKE_H_
