// An operator that is written once, as a function of Values, and can then be computed, compiled or
// added to a Model.
#ifndef ENGINE_VALUE_NODES_CODE_NODE_H_
#define ENGINE_VALUE_NODES_CODE_NODE_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/attribute.h"
#include "engine/value/kernel.h"
#include "engine/value/value.h"

namespace einloom::value {

using graph::Attributes;

class CompilableCodeNode {
 public:
  virtual ~CompilableCodeNode() = default;

  // The results for these inputs, which it must not write to. It is called in either context, and
  // more than once, so any state that lasts between runs belongs in a GlobalAllocate.
  virtual std::vector<Value> Define(std::vector<Value> inputs) = 0;

  // Both run in checked mode, and give new row-major arrays. The node keeps the globals of
  // Compute, and each Kernel has its own.
  std::vector<Value> Compute(const std::vector<Value>& inputs, const RunOptions& limits = {});
  Kernel Compile(const std::vector<Parameter>& inputs, const CompileOptions& options = {});

  const std::string& op_type() const { return op_type_; }
  const std::string& domain() const { return domain_; }
  const Attributes& attributes() const { return attributes_; }

 protected:
  // These say what the node is in a model's graph. The empty domain is ONNX's.
  explicit CompilableCodeNode(std::string op_type, Attributes attributes = {},
                              std::string domain = "user")
      : op_type_(std::move(op_type)),
        domain_(std::move(domain)),
        attributes_(std::move(attributes)) {}

 private:
  std::string op_type_;
  std::string domain_;
  Attributes attributes_;
  std::map<std::string, Value> globals_;
};

}  // namespace einloom::value

#endif  // ENGINE_VALUE_NODES_CODE_NODE_H_
