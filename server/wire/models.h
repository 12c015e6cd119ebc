// The structs of engine/loaded_model.h to and from their messages, as messages.h does for
// contractions, and a model's files as a stream of chunks.
#ifndef SERVER_WIRE_MODELS_H_
#define SERVER_WIRE_MODELS_H_

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "einloom/v1/model.pb.h"
#include "engine/core/memory_budget.h"
#include "engine/loaded_model.h"
#include "server/wire/messages.h"

namespace einloom::wire {

// These leave the handle to the caller.
v1::LoadResponse Encode(const ModelSignature& signature);
ModelSignature Decode(const v1::LoadResponse& message);

v1::RunRequest Encode(const RunRequest& request, const SendTensor& send);
RunRequest Decode(const v1::RunRequest& message, const FindTensor& find, MemoryBudget& budget);

// `send` gives a message for each of the outputs, which share one limit on what comes inline.
v1::RunResponse Encode(const RunResult& result,
                       const std::function<std::vector<v1::Tensor>(std::span<const Tensor>)>& send);
RunResult Decode(const v1::RunResponse& message,
                 const std::function<Tensor(const v1::Tensor&)>& receive);

struct ModelFile {
  std::string name;
  std::vector<graph::Bytes> pieces;  // End to end.
};

// In the order of sending. Throws if one is missing, so that no stream is started in vain.
std::vector<ModelFile> FilesOf(const ModelSource& source);

// Returns false as soon as `write` does.
bool WriteChunks(std::span<const ModelFile> files,
                 const std::function<bool(const v1::LoadRequest&)>& write);

// Puts together the files that a stream's chunks hold. Each is charged before it is allocated, and
// for as long as a weight points into it.
class ModelAssembler {
 public:
  explicit ModelAssembler(MemoryBudget& budget) : budget_(budget) {}

  void Add(const v1::LoadRequest& chunk);
  // Throws if bytes are missing.
  ModelSource Finish();

 private:
  void Begin(const v1::LoadRequest::File& file);
  void CheckComplete() const;

  MemoryBudget& budget_;
  std::map<std::string, graph::Bytes> files_;
  std::string name_;          // Of the latest file.
  std::span<char> unfilled_;  // The rest of it.
};

}  // namespace einloom::wire

#endif  // SERVER_WIRE_MODELS_H_
