// How a C++ code node stands in for the body of a described operator.
#ifndef ENGINE_OPS_NODE_FACTORY_H_
#define ENGINE_OPS_NODE_FACTORY_H_

#include <functional>
#include <memory>

#include "engine/graph/attribute.h"

namespace einloom::value {
class CompilableCodeNode;
}

namespace einloom::ops {

// Makes the node for a call with these attributes, on any thread. The node's inputs are the
// arguments that are present, and its results must have the types that the rule infers.
using NodeFactory =
    std::function<std::unique_ptr<value::CompilableCodeNode>(const graph::Attributes&)>;

}  // namespace einloom::ops

#endif  // ENGINE_OPS_NODE_FACTORY_H_
