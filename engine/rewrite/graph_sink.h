// Takes the nodes of a body on whole arrays, for a model. It knows of each tensor only what holds
// for every size of the symbolic dimensions, as InferGraph does, so the nodes serve them all.
#ifndef ENGINE_REWRITE_GRAPH_SINK_H_
#define ENGINE_REWRITE_GRAPH_SINK_H_

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/infer_sizes.h"
#include "engine/ops/arrays/evaluate.h"
#include "engine/rewrite/node_writer.h"

namespace einloom::rewrite {

class GraphSink final : public ops::arrays::NodeSink {
 public:
  using Wire = ops::arrays::Wire;
  using OnnxNode = ops::arrays::OnnxNode;

  GraphSink(int64_t opset, const model::Services& services) : opset_(opset), services_(services) {}

  // A tensor of the model, whose type and rank are known.
  Wire Input(const std::string& name, model::TensorFacts facts);

  // Writes the nodes that the results need. A result with no name, or an empty one, is left out.
  void Write(const std::vector<Wire>& results, const std::vector<std::string>& names,
             NodeWriter& writer);

  Wire Constant(Tensor tensor) override;
  std::vector<Wire> Add(const OnnxNode& node) override;
  std::optional<Tensor> Settle(const Wire& wire) override { return tensors_[wire.id].facts.value; }
  const v1::OperatorSpec& Find(const std::string& op_type, int64_t opset) override;
  int64_t opset() const override { return opset_; }
  bool ChecksSizes() const override { return false; }

 private:
  struct Known {
    model::TensorFacts facts;
    std::string name;  // Empty until it is written.
  };

  struct Step {
    OnnxNode node;
    std::vector<Wire> results;
  };

  Wire Keep(model::TensorFacts facts);
  std::vector<model::TensorFacts> Infer(const OnnxNode& node);
  std::vector<Wire> Append(const OnnxNode& node, std::vector<model::TensorFacts> results);
  Wire Cast(const Wire& wire, DType dtype);
  std::vector<bool> NeededSteps(const std::vector<int>& wanted) const;
  const std::string& NameOf(int id, NodeWriter& writer);

  int64_t opset_;
  const model::Services& services_;
  model::SizeNames names_;
  std::deque<Known> tensors_;
  std::vector<Step> steps_;
};

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_GRAPH_SINK_H_
