// Collects the nodes and weights that replace one node, under names that the model doesn't
// have yet, and in the forms of its opset.
#ifndef ENGINE_REWRITE_NODE_WRITER_H_
#define ENGINE_REWRITE_NODE_WRITER_H_

#include <string>
#include <unordered_set>
#include <vector>

#include "engine/graph/graph.h"

namespace einloom::rewrite {

using NameSet = std::unordered_set<std::string>;

class NodeWriter {
 public:
  // New names start with `stem`, and are added to `taken`. Without `has_initializers`, as in a
  // function, weights are Constant nodes.
  NodeWriter(std::string stem, NameSet& taken, int64_t opset, bool has_initializers)
      : stem_(std::move(stem)), taken_(taken), opset_(opset), has_initializers_(has_initializers) {}

  int64_t opset() const { return opset_; }

  std::string NewName(const std::string& what);

  // Each returns the name of what it makes.
  std::string Add(const std::string& op_type, std::vector<std::string> inputs,
                  graph::Attributes attributes = {});
  std::string Integers(const std::vector<int64_t>& numbers);
  std::string Weight(Tensor tensor);
  std::string Cast(const std::string& input, DType dtype);
  std::string ReduceSum(const std::string& input, const std::vector<int64_t>& axes);

  // Gives `result` the name `output`.
  void Finish(const std::string& result, const std::string& output);

  std::vector<graph::Node> nodes;
  std::vector<graph::Initializer> initializers;

 private:
  std::string stem_;
  NameSet& taken_;
  int64_t opset_;
  bool has_initializers_;
  int count_ = 0;
};

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_NODE_WRITER_H_
