#include "engine/model/executable.h"

#include "base/error.h"
#include "engine/core/memory_pool.h"
#include "engine/exec/place_buffers.h"

namespace einloom::model {

using Kind = Executable::Buffer::Kind;

void Executable::PlanMemory() {
  std::vector<int64_t> uses_left(buffers.size());
  for (const Kernel& kernel : kernels) {
    for (const Address& address : kernel.addresses) ++uses_left[address.buffer];
  }
  FirstFit memory;
  std::vector<bool> placed(buffers.size());
  for (const Kernel& kernel : kernels) {
    for (const Address& address : kernel.addresses) {
      Buffer& buffer = buffers[address.buffer];
      if (buffer.kind != Kind::kWorkspace || placed[address.buffer]) continue;
      buffer.position = memory.Take(buffer.bytes);
      placed[address.buffer] = true;
    }
    for (const Address& address : kernel.addresses) {
      const Buffer& buffer = buffers[address.buffer];
      if (--uses_left[address.buffer] == 0 && placed[address.buffer] && buffer.bytes > 0)
        memory.Free(buffer.position);
    }
  }
  workspace_bytes = memory.bytes();
}

int64_t Executable::ChargedBytes() const {
  int64_t bytes = workspace_bytes;
  for (const Buffer& buffer : buffers) {
    if (buffer.kind == Buffer::Kind::kOutput) bytes += std::min(buffer.bytes, INT64_MAX - bytes);
  }
  return bytes;
}

std::vector<Tensor> Executable::Run(std::span<const Tensor> inputs, const value::RunOptions& limits,
                                    std::vector<ProfileEntry>* profile) const {
  const Reservation reservation = limits.budget->Reserve(workspace_bytes, "the model's workspace");
  const PooledBuffer workspace(workspace_bytes);
  std::vector<std::byte*> starts(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    void* start = buffer.constant.data;
    if (buffer.kind == Kind::kInput) start = inputs[buffer.position].data;
    if (buffer.kind == Kind::kWorkspace) start = workspace.data() + buffer.position;
    starts[i] = static_cast<std::byte*>(start);
  }
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (const auto& [address, type] : outputs) {
    const Buffer& buffer = buffers[address.buffer];
    std::byte*& start = starts[address.buffer];
    if (buffer.kind == Kind::kOutput) {
      results.push_back(AllocateTensor(type.dtype, type.shape, limits.budget));
      start = static_cast<std::byte*>(results.back().data);
    } else {
      results.push_back(BorrowTensor(type.dtype, type.shape, start + address.offset));
      results.back().owner =
          buffer.kind == Kind::kInput ? inputs[buffer.position].owner : buffer.constant.owner;
    }
  }

  std::vector<void*> addresses;
  for (const Kernel& kernel : kernels) {
    addresses.clear();
    for (const Address& address : kernel.addresses)
      addresses.push_back(starts[address.buffer] + address.offset);
    const Stopwatch stopwatch(profile, kernel.sites);
    try {
      kernel.run(addresses, limits);
    } catch (const Error& error) {
      if (!names_nodes || kernel.sites.empty()) throw;
      throw Error(error.code(), kernel.sites[0]->description + ": " + error.what());
    }
  }
  return results;
}

Stopwatch::Stopwatch(std::vector<ProfileEntry>* profile,
                     std::span<const std::shared_ptr<const ops::Site>> sites)
    : profile_(profile) {
  if (profile == nullptr) return;
  entry_ = profile->size();
  ProfileEntry& entry = profile->emplace_back();
  for (const auto& site : sites) {
    entry.nodes.push_back(site->name);
    entry.operators.push_back(site->op_type);
  }
  start_ = std::chrono::steady_clock::now();
}

Stopwatch::~Stopwatch() {
  if (profile_ == nullptr) return;
  (*profile_)[entry_].seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace einloom::model
