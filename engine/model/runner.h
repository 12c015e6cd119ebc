// Compile mode. A body is compiled in stages, for the shapes that it meets. A stage ends where the
// rest depends on elements: at the condition of an If, at a shape that is read from a tensor, or at
// a node that has to be run apart. The next stage is found, or compiled, by what came out. Most
// models are one stage.
#ifndef ENGINE_MODEL_RUNNER_H_
#define ENGINE_MODEL_RUNNER_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/shared_cache.h"
#include "engine/model/walk.h"

namespace einloom::model {

using Tensors = std::map<TensorId, Tensor>;  // Row-major.

// Thread-safe.
class Runner {
 public:
  // `constants` are what the body captures that is the same in every run.
  Runner(const Body& body, std::map<TensorId, ops::Term> constants)
      : body_(body), constants_(std::move(constants)) {}

  // `live` has the body's other captures and its inputs. An Evaluator must be serving this thread.
  std::vector<Tensor> Run(Tensors live, const std::vector<TensorId>& wanted,
                          const Session& session);

 private:
  struct Stage;
  using StagePointer = std::shared_ptr<const Stage>;

  StagePointer Find(const Stage* before, const Tensors& live, const std::vector<TensorId>& wanted,
                    const Session& session);
  StagePointer Build(const Stage* before, const Tensors& live, const std::vector<TensorId>& wanted,
                     int64_t key_bytes, const Session& session) const;
  static void RunApart(const Stage& stage, Tensors& live, const Session& session);

  const Body& body_;
  const std::map<TensorId, ops::Term> constants_;

  static constexpr int64_t kMostStages = 256;

  SharedCache<Stage> stages_{kMostStages};
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_RUNNER_H_
