#include "engine/contract/program_cache.h"

#include <utility>

namespace einloom {

std::shared_ptr<const PreparedCall> ProgramCache::Find(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto* call = calls_.Find(key);
  return call != nullptr ? *call : nullptr;
}

void ProgramCache::Insert(std::string key, std::shared_ptr<const PreparedCall> call) {
  constexpr int64_t kBytesOfStep = 4096;
  const int64_t steps = call->sliced ? call->sliced->steps : std::ssize(call->program.steps);
  const int64_t weight = 1 + steps + std::ssize(key) / kBytesOfStep;
  const std::lock_guard lock(mutex_);
  if (calls_.Find(key) == nullptr) calls_.Put(std::move(key), std::move(call), weight);
}

void ProgramCache::Clear() {
  const std::lock_guard lock(mutex_);
  calls_.Clear();
}

}  // namespace einloom
