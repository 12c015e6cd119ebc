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

int64_t LoweredTerms::ChargedBytes(const SizeValues& sizes, const Places& places) const {
  int64_t bytes = places.bytes;
  for (const Program::Buffer& buffer : program.buffers) {
    if (buffer.kind == Kind::kOutput) bytes += std::min(sizes(buffer.bytes), INT64_MAX - bytes);
  }
  return bytes;
}

std::vector<Tensor> LoweredTerms::Run(std::span<const Tensor> inputs, const SizeValues& sizes,
                                      const Places& places, const value::RunOptions& limits,
                                      std::vector<ProfileEntry>* profile) const {
  const Reservation reservation = limits.budget->Reserve(places.bytes, "the model's workspace");
  const PooledBuffer memory(places.bytes);
  std::vector<const void*> starts(inputs.size());
  std::ranges::transform(inputs, starts.begin(), &Tensor::data);

  std::vector<Tensor> tensors;
  std::vector<void*> outputs;
  tensors.reserve(results.size());
  outputs.reserve(results.size());
  for (const auto& [location, type] : results) {
    const Program::Buffer& buffer = program.buffers[location.buffer];
    if (buffer.kind == Kind::kOutput) {
      tensors.push_back(AllocateTensor(type.dtype, sizes(type.shape), limits.budget));
    } else {
      const Tensor& whole = buffer.kind == Kind::kInput ? inputs[buffer.position] : buffer.constant;
      tensors.push_back(BorrowTensor(type.dtype, sizes(type.shape),
                                     static_cast<std::byte*>(whole.data) + sizes(location.offset)));
      tensors.back().owner = whole.owner;
    }
    outputs.push_back(tensors.back().data);
  }

  WorkMeter::Shared progress{*limits.call, 0};
  WorkMeter meter(progress);
  RunProgramIn(memory.data(), program,
               {starts, outputs, {}, limits.workers, limits.budget, profile, &sizes, &places},
               meter);
  return tensors;
}

}  // namespace einloom::model
