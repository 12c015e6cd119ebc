// Gives a program the tensors of one run.
#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "engine/core/memory_pool.h"
#include "engine/exec/executor.h"
#include "engine/model/lower_terms.h"

namespace einloom::model {

using Kind = Program::Buffer::Kind;

int64_t LoweredTerms::ChargedBytes() const {
  int64_t bytes = program.bytes();
  for (const Program::Buffer& buffer : program.buffers) {
    if (buffer.kind == Kind::kOutput) bytes += std::min(buffer.bytes, INT64_MAX - bytes);
  }
  return bytes;
}

std::vector<Tensor> LoweredTerms::Run(std::span<const Tensor> inputs,
                                      const value::RunOptions& limits,
                                      std::vector<ProfileEntry>* profile) const {
  const Reservation reservation = limits.budget->Reserve(program.bytes(), "the model's workspace");
  const PooledBuffer memory(program.bytes());
  std::vector<const void*> starts(inputs.size());
  std::ranges::transform(inputs, starts.begin(), &Tensor::data);

  std::vector<Tensor> tensors;
  std::vector<void*> outputs;
  tensors.reserve(results.size());
  outputs.reserve(results.size());
  for (const auto& [location, type] : results) {
    const Program::Buffer& buffer = program.buffers[location.buffer];
    if (buffer.kind == Kind::kOutput) {
      tensors.push_back(AllocateTensor(type.dtype, type.shape, limits.budget));
    } else {
      const Tensor& whole = buffer.kind == Kind::kInput ? inputs[buffer.position] : buffer.constant;
      tensors.push_back(BorrowTensor(type.dtype, type.shape,
                                     static_cast<std::byte*>(whole.data) + location.offset));
      tensors.back().owner = whole.owner;
    }
    outputs.push_back(tensors.back().data);
  }

  WorkMeter::Shared progress{*limits.call, 0};
  WorkMeter meter(progress);
  RunProgramIn(memory.data(), program,
               {starts, outputs, {}, limits.workers, limits.budget, profile}, meter);
  return tensors;
}

}  // namespace einloom::model
