// The structs of engine/api/loaded_model.h to and from their messages, as messages.h does for
// contractions, and a model's files as a stream of chunks.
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

using ArrayMessages = google::protobuf::RepeatedPtrField<v1::NamedTensor>;

ArrayMessages EncodeArrays(std::span<const NamedTensor> arrays, const SendTensor& send);
// An Error starts with `what` and the array's name.
std::vector<NamedTensor> DecodeArrays(std::string_view what, const ArrayMessages& messages,
                                      const FindTensor& find, MemoryBudget& budget);

// These leave the handle to the caller.
v1::LoadResponse Encode(const ModelSignature& signature);
ModelSignature Decode(const v1::LoadResponse& message);

v1::RunRequest Encode(const RunRequest& request, const SendTensor& send);
RunRequest Decode(const v1::RunRequest& message, const FindTensor& find, MemoryBudget& budget);

v1::RunResponse Encode(const RunResult& result, const SendTensors& send);
RunResult Decode(const v1::RunResponse& message, const ReceiveTensor& receive);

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
