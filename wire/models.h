// The messages of models, and a model's files as a stream of chunks.
#ifndef WIRE_MODELS_H_
#define WIRE_MODELS_H_

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "einloom/v1/model.pb.h"
#include "engine/api/loaded_model.h"
#include "engine/api/optimized_model.h"
#include "engine/core/memory_budget.h"
#include "wire/messages.h"

namespace einloom::wire {

// These leave the handle to the caller.
EINLOOM_MESSAGE(ModelSignature, v1::LoadResponse);
EINLOOM_MESSAGE(RunRequest, v1::RunRequest);

EINLOOM_MESSAGE(RunResult, v1::RunResponse);
EINLOOM_MESSAGE(RewriteOptions, v1::OptimizeRequest::Options);
EINLOOM_MESSAGE(EinsumReport, v1::EinsumReport);

void Carry(Codec& codec, NamedTensor& ours, v1::NamedTensor& theirs);

struct ModelFile {
  std::string name;
  std::vector<graph::Bytes> pieces;  // End to end.
};

// For messages. The ONNX file has an empty name.
std::string NameOfFile(const std::string& name);

// In the order of sending. Throws if one is missing, so that no stream is started in vain.
std::vector<ModelFile> FilesOf(const ModelSource& source);

// Of a model that the engine made. It knows its external data as `data_location`.
std::vector<ModelFile> FilesOf(const OptimizedModel& model, const std::string& data_location);

// The `data_location` of a request, checked, or the default if it is empty.
std::string DecodeLocation(const std::string& data_location);

// Returns false as soon as `write` does.
bool WriteChunks(std::span<const ModelFile> files,
                 const std::function<bool(const v1::LoadRequest&)>& write);

// The same for a stream whose messages each have a `piece`.
template <typename Message>
bool WritePieces(std::span<const ModelFile> files,
                 const std::function<bool(const Message&)>& write) {
  Message message;
  return WriteChunks(files, [&](const v1::LoadRequest& piece) {
    *message.mutable_piece() = piece;
    return write(message);
  });
}

// Puts together the files that a stream's chunks hold. Each is charged before it is allocated, and
// for as long as a weight points into it.
class ModelAssembler {
 public:
  explicit ModelAssembler(MemoryBudget& budget) : budget_(budget) {}

  void Add(const v1::LoadRequest& chunk);
  bool empty() const { return files_.empty(); }
  // Throws if bytes are missing.
  ModelSource Finish();
  // The same for a model that the engine made, which it reads.
  OptimizedModel FinishWritten();

 private:
  void Begin(const v1::LoadRequest::File& file);
  void CheckComplete() const;

  MemoryBudget& budget_;
  std::map<std::string, graph::Bytes> files_;
  std::string name_;          // Of the latest file.
  std::span<char> unfilled_;  // The rest of it.
};

}  // namespace einloom::wire

#endif  // WIRE_MODELS_H_
