// The least that a code node can be.
#ifndef EXAMPLES_SQRT_CODE_NODE_H_
#define EXAMPLES_SQRT_CODE_NODE_H_

#include <vector>

#include "einloom/value.h"

namespace einloom::examples {

class SqrtCodeNode : public value::CompilableCodeNode {
 public:
  SqrtCodeNode() : CompilableCodeNode("Sqrt") {}

  std::vector<value::Value> Define(std::vector<value::Value> inputs) override;
};

}  // namespace einloom::examples

#endif  // EXAMPLES_SQRT_CODE_NODE_H_
