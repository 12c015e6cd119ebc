// An ONNX model as the engine takes it, and as it is held for running, whether in this process or
// in a daemon. The daemon and the client library translate these to and from model.proto.
#ifndef ENGINE_API_LOADED_MODEL_H_
#define ENGINE_API_LOADED_MODEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/export.h"
#include "engine/graph/graph.h"
#include "engine/graph/model.h"
#include "engine/graph/onnx_file.h"
#include "engine/model/model_requests.h"

namespace einloom {

// Weights are used where they lie if their bytes have an owner, and are copied otherwise.
struct ModelSource {
  graph::Bytes file;
  graph::ExternalData external;  // May be empty if the model has none.
};

// Reads the model at `path` into memory, and finds external data in its folder and nowhere else.
EINLOOM_EXPORT ModelSource OpenModel(const std::string& path);

// The names that loading asks `source.external` for.
EINLOOM_EXPORT std::vector<std::string> ExternalFilesOf(const ModelSource& source);

// The model as plain data, whatever its operators. Weights that are copied are charged to `budget`.
EINLOOM_EXPORT graph::Model ReadModel(const ModelSource& source, MemoryBudget* budget);

struct ModelSignature {
  std::vector<graph::TensorInfo> inputs;  // Those that have no default.
  std::vector<graph::TensorInfo> outputs;
};

struct RunRequest {
  std::vector<NamedTensor> inputs;
  ModelOptions options;
  int64_t repeat = 0;  // How many more times to run it, for timing.
};

struct RunResult {
  ModelResult best;          // That of the best of the repeats, or else of the only run.
  double seconds = 0;        // How long that run took.
  double first_seconds = 0;  // The first run, which compiles if the inputs' shapes are new.
  // What the engine compiled, and read from the store, during the runs. Other requests that run at
  // the same time add to both.
  int64_t kernels_compiled = 0;
  int64_t kernels_loaded = 0;
};

// Thread-safe. It must not outlive the Engine or the Service that loaded it.
class LoadedModel {
 public:
  virtual ~LoadedModel() = default;

  virtual const ModelSignature& signature() const = 0;
  // With no deadline it gets the engine's default one, since a Loop or a body may never end.
  virtual RunResult Run(const RunRequest& request, const CallContext& context) const = 0;
  // Does ahead of the first run what it can of that run's compiling, under the same deadline. For a
  // daemon's model that is nothing.
  virtual void Prepare(const CallContext& /*context*/) const {}
};

struct KeptModel {
  std::shared_ptr<const LoadedModel> loaded;
  graph::Model read;  // From which its file can be written again. The two share their weights.
};

}  // namespace einloom

#endif  // ENGINE_API_LOADED_MODEL_H_
