// Compile mode. A body is compiled in stages, each for all sizes that meet its conditions. A stage
// ends where the rest depends on elements: at the condition of an If, at a shape that is read from
// a tensor, or at a node that has to be run apart. The next stage is found, or compiled, by what
// came out. Most models are one stage.
#ifndef ENGINE_MODEL_RUNNER_H_
#define ENGINE_MODEL_RUNNER_H_

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/lru_cache.h"
#include "base/single_flight.h"
#include "engine/model/live.h"
#include "engine/model/walk.h"

namespace einloom::model {

using Lives = std::map<TensorId, Live>;

// Thread-safe.
class Runner {
 public:
  // `constants` are what the body captures that is the same in every run.
  Runner(const Body& body, std::map<TensorId, ops::Term> constants, const MemoryBudget& budget);

  // `live` has the body's other captures and its inputs. An Evaluator must be serving this thread.
  std::vector<Live> Run(Lives live, const std::vector<TensorId>& wanted, const Session& session);

  // Compiles the first stage for such inputs, whose elements are not read.
  void Prepare(const Lives& live, const std::vector<TensorId>& wanted, const Session& session);

 private:
  struct Stage;
  using StagePointer = std::shared_ptr<const Stage>;
  using Variants = std::vector<StagePointer>;  // For one key, the latest first.

  struct Found {
    StagePointer stage;
    SizeValues sizes;
  };

  Found Find(const Stage* before, const Lives& live, const std::vector<TensorId>& wanted,
             const Session& session);
  Found FindKept(const Signature& signature);
  void Keep(const std::string& key, StagePointer stage);
  StagePointer Build(const Stage* before, const Lives& live, const std::vector<TensorId>& wanted,
                     int64_t key_bytes, const Session& session);
  static void RunApart(const Stage& stage, Lives& live, const Session& session);

  const Body& body_;
  const std::map<TensorId, ops::Term> constants_;

  const int64_t most_bytes_;

  SingleFlight flights_;
  std::mutex mutex_;  // Guards what follows.
  LruCache<Variants> stages_;
  std::set<const Op*> ends_;  // Where stages have ended so far.
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_RUNNER_H_
