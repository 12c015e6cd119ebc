// An ONNX model that is ready to run, any number of times and from any number of threads.
#ifndef ENGINE_MODEL_MODEL_H_
#define ENGINE_MODEL_MODEL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/model_requests.h"
#include "engine/model/services.h"

namespace einloom::model {

class Model {
 public:
  // `graph` has no calls of local functions left. Throws Error (kInvalidArgument) if it is wired
  // wrongly, or has operators that can't run, which are listed all at once. It keeps the versions
  // of the domains that it finds now. What `services` refers to must outlive it.
  // So must `inference`, which is Operator's for a graph of one node.
  Model(graph::Graph graph, const Services& services,
        const registry::Inference* inference = nullptr);
  ~Model();

  // Those that have no default.
  std::vector<graph::TensorInfo> inputs() const;
  std::vector<graph::TensorInfo> outputs() const;

  // Throws Error (kInvalidArgument) for a wrong input, naming it and what is expected, or for a
  // node that fails, naming the node.
  ModelResult Run(const std::vector<NamedTensor>& inputs, const ModelOptions& options) const;

  // Compiles it ahead of its first run, as far as that needs no elements. Open sizes are guessed,
  // for a first axis of 1 and for a larger one.
  void Prepare() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_MODEL_H_
