#include "examples/sqrt_code_node.h"

namespace einloom::examples {

using value::Value;

std::vector<Value> SqrtCodeNode::Define(std::vector<Value> inputs) { return {Sqrt(inputs.at(0))}; }

}  // namespace einloom::examples
