#include "wire/models.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/refuse.h"
#include "wire/domains.h"
#include "wire/tensors.h"

namespace einloom::wire {
// Inline, so that the templates of codec.h find these too.
inline namespace {

// Roughly what a file takes beside its name and bytes, so that empty ones can't pile up.
constexpr int64_t kFileOverheadBytes = 512;

// Every large tensor repeats the location, so its length multiplies. This is Linux's PATH_MAX.
constexpr size_t kMaxLocationBytes = 4096;

struct FileStorage {
  Reservation overhead;
  Tensor bytes;
};

void Carry(Codec& codec, RewriteStage& ours, v1::RewriteStage& theirs) {
  constexpr std::array kStages = {std::pair(RewriteStage::kTree, v1::REWRITE_STAGE_TREE),
                                  std::pair(RewriteStage::kLayout, v1::REWRITE_STAGE_LAYOUT),
                                  std::pair(RewriteStage::kMatMul, v1::REWRITE_STAGE_MATMUL),
                                  std::pair(RewriteStage::kMatMul, v1::REWRITE_STAGE_UNSPECIFIED)};
  CarryEnum(codec, kStages, ours, theirs);
}

void Carry(Codec& codec, graph::TensorInfo& ours, v1::ValueType& theirs) {
  EINLOOM_SAME(dtype);
  EINLOOM_FIELD(ours.dims, shape);
}

void Carry(Codec& codec, graph::TensorInfo& ours, v1::TensorInfo& theirs) {
  EINLOOM_FIELD_AS(ours.name, name, "tensor's name");
  EINLOOM_FIELD(ours, type);
}

void Carry(Codec& codec, NonFinite& ours, v1::RunResponse::NonFinite& theirs) {
  EINLOOM_SAME(node);
  EINLOOM_SAME(op_type);
  EINLOOM_SAME(tensor);
}

void Carry(Codec& codec, ProfileEntry& ours, v1::RunResponse::ProfileEntry& theirs) {
  EINLOOM_SAME(nodes);
  EINLOOM_SAME(operators);
  EINLOOM_SAME(seconds);
}

void Carry(Codec& codec, RewriteCost& ours, v1::EinsumReport::Cost& theirs) {
  EINLOOM_SAME(multiply_adds);
  EINLOOM_SAME(transposed_bytes);
}

}  // namespace

void Carry(Codec& codec, NamedTensor& ours, v1::NamedTensor& theirs) {
  const std::string_view list = codec.field;
  EINLOOM_FIELD_AS(ours.name, name, "tensor's name");
  codec.tensor = fmt::format("the {} {:?}", list, ours.name);
  EINLOOM_SAME(tensor);
}

void Carry(Codec& codec, ModelSignature& ours, v1::LoadResponse& theirs) {
  EINLOOM_SAME(inputs);
  EINLOOM_SAME(outputs);
}

void Carry(Codec& codec, RunRequest& ours, v1::RunRequest& theirs) {
  CallMode mode = ours.options.compile ? CallMode::kCompile : CallMode::kCompute;
  EINLOOM_FIELD(mode, mode);
  if (!codec.encodes) ours.options.compile = mode == CallMode::kCompile;
  EINLOOM_FIELD_AS(ours.options.outputs, outputs, "name");
  EINLOOM_FIELD(ours.options.find_non_finite, find_non_finite);
  EINLOOM_FIELD(ours.options.profile, profile);
  EINLOOM_FIELD(ours.options.dump, dump);
  EINLOOM_SAME(repeat);
  EINLOOM_FIELD_AS(ours.inputs, inputs, "input");
}

void Carry(Codec& codec, RunResult& ours, v1::RunResponse& theirs) {
  EINLOOM_FIELD(ours.best.outputs, outputs);
  EINLOOM_FIELD(ours.best.first_non_finite, first_non_finite);
  EINLOOM_FIELD(ours.best.profile, profile);
  EINLOOM_FIELD(ours.best.dump, dump);
  EINLOOM_SAME(seconds);
  EINLOOM_SAME(first_seconds);
  EINLOOM_SAME(kernels_compiled);
  EINLOOM_SAME(kernels_loaded);
}

void Carry(Codec& codec, RewriteOptions& ours, v1::OptimizeRequest::Options& theirs) {
  EINLOOM_SAME(stage);
  EINLOOM_SAME(dims);
  EINLOOM_SAME(float16_intermediates);
}

void Carry(Codec& codec, EinsumReport& ours, v1::EinsumReport& theirs) {
  EINLOOM_SAME(node);
  EINLOOM_SAME(function);
  EINLOOM_SAME(equation);
  EINLOOM_SAME(skipped);
  EINLOOM_SAME(merged_into);
  EINLOOM_SAME(before);
  EINLOOM_SAME(after);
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
