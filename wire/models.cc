#include "wire/models.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/refuse.h"
#include "wire/domains.h"
#include "wire/tensors.h"

namespace einloom::wire {
namespace {

// Roughly what a file takes beside its name and bytes, so that empty ones can't pile up.
constexpr int64_t kFileOverheadBytes = 512;

// Every large tensor repeats the location, so its length multiplies. This is Linux's PATH_MAX.
constexpr size_t kMaxLocationBytes = 4096;

struct FileStorage {
  Reservation overhead;
  Tensor bytes;
};

v1::TensorInfo EncodeInfo(const graph::TensorInfo& info) {
  v1::TensorInfo message;
  message.set_name(CheckUtf8(info.name, "the tensor's name"));
  *message.mutable_type() = EncodeType({.dtype = info.dtype, .dims = info.dims});
  return message;
}

graph::TensorInfo DecodeInfo(const v1::TensorInfo& message) {
  registry::TensorType type = DecodeType(message.type());
  return {.name = message.name(), .dtype = type.dtype, .dims = std::move(type.dims)};
}

template <typename Field>
void EncodeNames(const std::vector<std::string>& names, Field& field) {
  for (const std::string& name : names) *field.Add() = CheckUtf8(name, "the name");
}

template <typename Field>
std::vector<std::string> DecodeNames(const Field& field) {
  return {field.begin(), field.end()};
}

}  // namespace

ArrayMessages EncodeArrays(std::span<const NamedTensor> arrays, const SendTensor& send) {
  ArrayMessages messages;
  for (const auto& [name, tensor] : arrays) {
    v1::NamedTensor& added = *messages.Add();
    added.set_name(CheckUtf8(name, "the input's name"));
    *added.mutable_tensor() = send(tensor);
  }
  return messages;
}

std::vector<NamedTensor> DecodeArrays(std::string_view what, const ArrayMessages& messages,
                                      const FindTensor& find, MemoryBudget& budget) {
  std::vector<NamedTensor> arrays;
  for (const v1::NamedTensor& array : messages) {
    const std::string field = fmt::format("{} {:?}", what, array.name());
    arrays.push_back({array.name(), DecodeField(field, array.tensor(), find, budget)});
  }
  return arrays;
}

v1::LoadResponse Encode(const ModelSignature& signature) {
  v1::LoadResponse message;
  for (const graph::TensorInfo& info : signature.inputs) *message.add_inputs() = EncodeInfo(info);
  for (const graph::TensorInfo& info : signature.outputs) *message.add_outputs() = EncodeInfo(info);
  return message;
}

ModelSignature Decode(const v1::LoadResponse& message) {
  ModelSignature signature;
  for (const v1::TensorInfo& info : message.inputs()) signature.inputs.push_back(DecodeInfo(info));
  for (const v1::TensorInfo& info : message.outputs()) {
    signature.outputs.push_back(DecodeInfo(info));
  }
  return signature;
}

v1::RunRequest Encode(const RunRequest& request, const SendTensor& send) {
  v1::RunRequest message;
  *message.mutable_inputs() = EncodeArrays(request.inputs, send);
  message.set_mode(request.options.compile ? v1::CALL_MODE_COMPILE : v1::CALL_MODE_COMPUTE);
  EncodeNames(request.options.outputs, *message.mutable_outputs());
  message.set_find_non_finite(request.options.find_non_finite);
  message.set_profile(request.options.profile);
  message.set_dump(EncodeEnum(kDumpStages, request.options.dump));
  message.set_repeat(request.repeat);
  return message;
}

RunRequest Decode(const v1::RunRequest& message, const FindTensor& find, MemoryBudget& budget) {
  const CallMode mode = DecodeEnum(kCallModes, message.mode(), "mode");
  RunRequest request{.options = {.compile = mode == CallMode::kCompile,
                                 .outputs = DecodeNames(message.outputs()),
                                 .find_non_finite = message.find_non_finite(),
                                 .profile = message.profile(),
                                 .dump = DecodeEnum(kDumpStages, message.dump(), "dump")},
                     .repeat = message.repeat()};
  request.inputs = DecodeArrays("the input", message.inputs(), find, budget);
  return request;
}

v1::RunResponse Encode(const RunResult& result, const SendTensors& send) {
  v1::RunResponse message;
  std::vector<Tensor> tensors;
  for (const auto& [name, tensor] : result.best.outputs) {
    message.add_outputs()->set_name(CheckUtf8(name, "the output's name"));
    tensors.push_back(tensor);
  }
  if (const std::optional<NonFinite>& found = result.best.first_non_finite) {
    v1::RunResponse::NonFinite& encoded = *message.mutable_first_non_finite();
    encoded.set_node(CheckUtf8(found->node, "the node's name"));
    encoded.set_op_type(CheckUtf8(found->op_type, "the operator"));
    encoded.set_tensor(CheckUtf8(found->tensor, "the tensor's name"));
  }
  for (const ProfileEntry& entry : result.best.profile) {
    v1::RunResponse::ProfileEntry& added = *message.add_profile();
    EncodeNames(entry.nodes, *added.mutable_nodes());
    EncodeNames(entry.operators, *added.mutable_operators());
    added.set_seconds(entry.seconds);
  }
  message.set_seconds(result.seconds);
  message.set_first_seconds(result.first_seconds);
  message.set_kernels_compiled(result.kernels_compiled);
  message.set_kernels_loaded(result.kernels_loaded);
  message.set_dump(CheckUtf8(result.best.dump, "the dump"));
  std::vector<v1::Tensor> sent = send(tensors);
  for (int i = 0; i < message.outputs_size(); ++i) {
    *message.mutable_outputs(i)->mutable_tensor() = std::move(sent[i]);
  }
  return message;
}

RunResult Decode(const v1::RunResponse& message, const ReceiveTensor& receive) {
  RunResult result{.best = {.dump = message.dump()},
                   .seconds = message.seconds(),
                   .first_seconds = message.first_seconds(),
                   .kernels_compiled = message.kernels_compiled(),
                   .kernels_loaded = message.kernels_loaded()};
  for (const v1::NamedTensor& output : message.outputs()) {
    result.best.outputs.push_back({output.name(), receive(output.tensor())});
  }
  if (message.has_first_non_finite()) {
    const v1::RunResponse::NonFinite& found = message.first_non_finite();
    result.best.first_non_finite = {found.node(), found.op_type(), found.tensor()};
  }
  for (const v1::RunResponse::ProfileEntry& entry : message.profile()) {
    result.best.profile.push_back(
        {DecodeNames(entry.nodes()), DecodeNames(entry.operators()), entry.seconds()});
  }
  return result;
}

std::string NameOfFile(const std::string& name) {
  return name.empty() ? "the ONNX file" : fmt::format("the data file {:?}", name);
}

std::vector<ModelFile> FilesOf(const ModelSource& source) {
  std::vector<ModelFile> files = {{"", {source.file}}};
  if (!source.external) return files;
  for (const std::string& name : ExternalFilesOf(source)) {
    files.push_back({CheckUtf8(name, "the data file's name"), {source.external(name)}});
  }
  return files;
}

std::vector<ModelFile> FilesOf(const OptimizedModel& model, const std::string& data_location) {
  const auto bytes = std::make_shared<graph::OnnxBytes>(SerializeModel(model, data_location));
  std::vector<ModelFile> files = {{"", {graph::Bytes{bytes->file, bytes}}}};
  if (!bytes->external.empty()) files.push_back({data_location, bytes->external});
  return files;
}

std::string DecodeLocation(const std::string& data_location) {
  if (data_location.size() > kMaxLocationBytes) {
    Refuse("data_location may have at most {} bytes", kMaxLocationBytes);
  }
  return data_location.empty() ? "model.onnx.data" : data_location;
}

bool WriteChunks(std::span<const ModelFile> files,
                 const std::function<bool(const v1::LoadRequest&)>& write) {
  v1::LoadRequest chunk;
  for (const auto& [name, pieces] : files) {
    int64_t bytes = 0;
    for (const graph::Bytes& piece : pieces) bytes += std::ssize(piece.view);
    chunk.mutable_file()->set_name(name);
    chunk.mutable_file()->set_bytes(bytes);
    for (const graph::Bytes& piece : pieces) {
      std::string_view rest = piece.view;
      do {
        chunk.mutable_data()->assign(rest.substr(0, kChunkBytes));
        rest.remove_prefix(chunk.data().size());
        if (!write(chunk)) return false;
        chunk.clear_file();
      } while (!rest.empty());
    }
  }
  return true;
}

void ModelAssembler::Add(const v1::LoadRequest& chunk) {
  if (chunk.has_file()) Begin(chunk.file());
  if (files_.empty()) Refuse("the first message of a stream must announce a file");
  if (chunk.data().size() > unfilled_.size()) {
    Refuse("{} has more than the {} bytes that were announced", NameOfFile(name_),
           files_.at(name_).view.size());
  }
  std::ranges::copy(chunk.data(), unfilled_.begin());
  unfilled_ = unfilled_.subspan(chunk.data().size());
}

ModelSource ModelAssembler::Finish() {
  if (files_.empty()) Refuse("the stream ended before the ONNX file");
  CheckComplete();
  graph::Bytes file = std::move(files_.extract("").mapped());
  return {std::move(file), [files = std::move(files_)](const std::string& name) {
            const auto found = files.find(name);
            if (found != files.end()) return found->second;
            Refuse("the data file {:?} is missing; send it after the model", name);
          }};
}

OptimizedModel ModelAssembler::FinishWritten() {
  const ModelSource source = Finish();
  return {ReadModel(source, &budget_), !ExternalFilesOf(source).empty()};
}

void ModelAssembler::Begin(const v1::LoadRequest::File& file) {
  CheckComplete();
  name_ = file.name();
  if (files_.empty() && !name_.empty()) Refuse("the ONNX file comes first, and has no name");
  if (files_.contains(name_)) Refuse(NameOfFile(name_) + " is sent twice");
  if (file.bytes() < 0) Refuse(NameOfFile(name_) + " can't have a negative size");
  // So that a refusal names the file. A trial reservation would give away what was admitted for it.
  budget_.CheckFits(file.bytes(), NameOfFile(name_));
  const auto storage = std::make_shared<FileStorage>(
      FileStorage{budget_.Reserve(kFileOverheadBytes + std::ssize(name_), NameOfFile(name_)),
                  AllocateTensor(DType::kUint8, {file.bytes()}, &budget_)});
  unfilled_ = {static_cast<char*>(storage->bytes.data), static_cast<size_t>(file.bytes())};
  files_[name_] = {{unfilled_.data(), unfilled_.size()}, storage};
}

void ModelAssembler::CheckComplete() const {
  if (unfilled_.empty()) return;
  Refuse("{} lacks {} of the {} bytes that were announced", NameOfFile(name_), unfilled_.size(),
         files_.at(name_).view.size());
}

}  // namespace einloom::wire
