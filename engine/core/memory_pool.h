// Aligned memory for tensors and workspaces. Large blocks come from the kernel, in huge pages
// where it allows, and are kept in a capped, process-wide pool when freed: faulting a block in
// costs more than most contractions that fill it. Thread-safe.
#ifndef ENGINE_CORE_MEMORY_POOL_H_
#define ENGINE_CORE_MEMORY_POOL_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/export.h"

namespace einloom {

inline constexpr int64_t kCacheLineBytes = 64;

// Uninitialised bytes, aligned to a cache line.
class PooledBuffer {
 public:
  PooledBuffer() = default;
  // Throws Error (kResourceExhausted) if the system has no memory left.
  explicit PooledBuffer(int64_t bytes);
  PooledBuffer(PooledBuffer&& other) noexcept { *this = std::move(other); }
  PooledBuffer& operator=(PooledBuffer&& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~PooledBuffer();

  std::byte* data() const {
    return block_ + (-reinterpret_cast<intptr_t>(block_) & (kCacheLineBytes - 1));
  }

 private:
  std::byte* block_ = nullptr;
  int64_t capacity_ = 0;
};

// The bytes that the pool holds for reuse.
EINLOOM_EXPORT int64_t PooledBytes();

// The pool drops what it holds rather than let its blocks, used and free, grow past `bytes`.
void SetPoolCeiling(int64_t bytes);

// Counts memory that is mapped elsewhere towards that ceiling. Negative bytes take it off again.
void CountBesidePool(int64_t bytes);

// Gives the free blocks back to the system.
EINLOOM_EXPORT void ReleasePooledMemory();

}  // namespace einloom

#endif  // ENGINE_CORE_MEMORY_POOL_H_
