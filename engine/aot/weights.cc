#include "engine/aot/weights.h"

#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <cstring>

#include "base/call_scope.h"

namespace einloom::aot {

size_t Weights::Hash::operator()(std::string_view bytes) const {
  constexpr size_t kHashedBytes = 4096;
  const size_t count = std::min(bytes.size(), kHashedBytes);
  const std::hash<std::string_view> hash;
  return bytes.size() + hash(bytes.substr(0, count)) + 3 * hash(bytes.substr(bytes.size() - count));
}

int64_t Weights::Add(std::string_view bytes) {
  Poll();
  const auto [entry, is_new] = positions_.try_emplace(bytes, bytes_);
  if (is_new) bytes_ += RoundUp(std::ssize(bytes), kAlignment);
  return entry->second;
}

int64_t Weights::Add(const Tensor& tensor) {
  const auto [begin, end] = ReachOf(tensor);
  if (begin == end) return 0;
  return Add(std::string_view(static_cast<const char*>(tensor.data) + begin, end - begin)) - begin;
}

Weights::Block Weights::Finish(MemoryBudget* budget) const {
  constexpr uint64_t kMark = 0x776d6f6f6c6e6965;  // "einloomw"
  const Tensor block = AllocateTensor(DType::kUint8, {bytes_}, budget);
  auto* start = static_cast<uint8_t*>(block.data);
  std::fill_n(start, kAlignment, 0);
  for (const auto& [bytes, position] : positions_) {
    Poll(std::ssize(bytes));
    std::fill(std::ranges::copy(bytes, start + position).out,
              start + position + RoundUp(std::ssize(bytes), kAlignment), 0);
  }
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits({start, static_cast<size_t>(bytes_)});
  const Stamp stamp = {kMark, static_cast<uint64_t>(bytes_), hash.low64, hash.high64};
  std::memcpy(start, stamp.data(), sizeof stamp);
  return {{{static_cast<const char*>(block.data), static_cast<size_t>(bytes_)}, block.owner},
          stamp};
}

}  // namespace einloom::aot
