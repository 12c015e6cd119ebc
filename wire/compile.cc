#include "wire/compile.h"

#include <algorithm>
#include <array>
#include <utility>

#include "wire/tensors.h"

namespace einloom::wire {
// Inline, so that the templates of codec.h find these too.
inline namespace {

void Carry(Codec& codec, CodeFormat& ours, v1::CodeFormat& theirs) {
  constexpr std::array kFormats = {
      std::pair(CodeFormat::kObject, v1::CODE_FORMAT_OBJECT),
      std::pair(CodeFormat::kObject, v1::CODE_FORMAT_UNSPECIFIED),
      std::pair(CodeFormat::kSharedLibrary, v1::CODE_FORMAT_SHARED_LIBRARY)};
  CarryEnum(codec, kFormats, ours, theirs);
}

void Carry(Codec& codec, aot::Einsum& ours, v1::CompileRequest::Einsum& theirs) {
  CarryEinsum(codec, ours, theirs);
  EINLOOM_SAME(operands);
}

std::span<char> Allocate(int64_t count, graph::Bytes& bytes, MemoryBudget& budget) {
  const Tensor tensor = AllocateTensor(DType::kUint8, {count}, &budget);
  const std::span all(static_cast<char*>(tensor.data), static_cast<size_t>(count));
  bytes = {{all.data(), all.size()}, tensor.owner};
  return all;
}

void Fill(std::span<char>& left, const std::string& chunk) {
  if (chunk.size() > left.size())
    throw Error(ErrorCode::kInternal, "the daemon sent more code than it announced");
  std::ranges::copy(chunk, left.begin());
  left = left.subspan(chunk.size());
}

}  // namespace

void Carry(Codec& codec, CompileRequest& ours, v1::CompileRequest::Options& theirs) {
  EINLOOM_SAME(einsum);
  EINLOOM_SAME(op);
  EINLOOM_FIELD(ours.settings.name, name);
  EINLOOM_FIELD(ours.settings.cpu, cpu);
  EINLOOM_FIELD(ours.settings.format, format);
  EINLOOM_FIELD(ours.settings.separate_weights, separate_weights);
  EINLOOM_FIELD(ours.settings.dims, dims);
}

bool WriteCode(const CompiledCode& code,
               const std::function<bool(const v1::CompileResponse&)>& write) {
  v1::CompileResponse part;
  v1::CompileResponse::Result& result = *part.mutable_result();
  result.set_name(code.name);
  result.set_cpu(code.cpu);
  result.set_header(code.header);
  result.set_code_bytes(std::ssize(code.code.view));
  result.set_weights_bytes(std::ssize(code.weights.view));
  if (!write(part)) return false;
  for (const graph::Bytes* file : {&code.code, &code.weights}) {
    for (size_t start = 0; start < file->view.size(); start += kChunkBytes) {
      *(file == &code.code ? part.mutable_code() : part.mutable_weights()) =
          file->view.substr(start, kChunkBytes);
      if (!write(part)) return false;
    }
  }
  return true;
}

void CodeAssembler::Add(const v1::CompileResponse& part) {
  if (part.has_result()) {
    const v1::CompileResponse::Result& result = part.result();
    code_ = {result.name(), result.cpu(), result.header()};
    code_left_ = Allocate(result.code_bytes(), code_.code, budget_);
    weights_left_ = Allocate(result.weights_bytes(), code_.weights, budget_);
  }
  Fill(code_left_, part.code());
  Fill(weights_left_, part.weights());
}

CompiledCode CodeAssembler::Finish() {
  if (code_.code.view.empty() || !code_left_.empty() || !weights_left_.empty())
    throw Error(ErrorCode::kInternal, "the daemon sent less code than it announced");
  return std::move(code_);
}

}  // namespace einloom::wire
