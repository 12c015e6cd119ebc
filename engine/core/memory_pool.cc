#include "engine/core/memory_pool.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "engine/core/error.h"
#include "engine/core/machine.h"
#include "engine/core/shape.h"

namespace einloom {
namespace {

constexpr int64_t kPageBytes = 4096;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
// Below this, malloc reuses memory by itself.
constexpr int64_t kSmallestPooledBytes = int64_t{64} << 10;
constexpr size_t kMostPooledBlocks = 64;

struct Block {
  std::byte* data = nullptr;
  int64_t bytes = 0;
};

Block Map(int64_t bytes) {
  const int64_t alignment = bytes >= kHugePageBytes / 4 ? kHugePageBytes : kPageBytes;
  if (bytes > INT64_MAX / 2) return {};
  bytes = RoundUp(bytes, alignment);
  const int64_t slack = alignment - kPageBytes;
  void* mapped =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return {};
  const int64_t lead = -reinterpret_cast<intptr_t>(mapped) & (alignment - 1);
  std::byte* data = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  if (slack > lead) munmap(data + bytes, slack - lead);
  if (alignment == kHugePageBytes) madvise(data, bytes, MADV_HUGEPAGE);
  return {data, bytes};
}

class Pool {
 public:
  // Never destroyed, since tensors in static storage may be freed after it would be.
  static Pool& Instance() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  Block Take(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    // Of equal blocks, the one freed last is the likeliest to be in a cache.
    auto best = free_.end();
    for (auto block = free_.begin(); block != free_.end(); ++block) {
      const bool fits = block->bytes >= bytes && block->bytes / 4 <= bytes;
      if (fits && (best == free_.end() || block->bytes <= best->bytes)) best = block;
    }
    if (best == free_.end()) return {};
    const Block taken = *best;
    free_.erase(best);
    held_ -= taken.bytes;
    return taken;
  }

  void Give(Block block) {
    if (block.bytes > cap_) {
      munmap(block.data, block.bytes);
      return;
    }
    const std::lock_guard lock(mutex_);
    while (held_ + block.bytes > cap_ || free_.size() == kMostPooledBlocks) DropOldest();
    free_.push_back(block);
    held_ += block.bytes;
  }

  void Clear() {
    const std::lock_guard lock(mutex_);
    while (!free_.empty()) DropOldest();
  }

  int64_t held() {
    const std::lock_guard lock(mutex_);
    return held_;
  }

 private:
  Pool() { free_.reserve(kMostPooledBlocks); }

  void DropOldest() {
    munmap(free_.front().data, free_.front().bytes);
    held_ -= free_.front().bytes;
    free_.erase(free_.begin());
  }

  // Half of what the default memory budget leaves over.
  const int64_t cap_ = std::min(ThisMachine().memory_bytes / 10, int64_t{2} << 30);
  std::mutex mutex_;  // Guards the members below.
  std::vector<Block> free_;
  int64_t held_ = 0;
};

}  // namespace

PooledBuffer::PooledBuffer(int64_t bytes) {
  Block block;
  if (bytes < kSmallestPooledBytes) {
    // Several times as fast as aligned_alloc, which has no per-thread cache.
    block = {static_cast<std::byte*>(std::malloc(bytes + kCacheLineBytes)), bytes};
  } else {
    block = Pool::Instance().Take(bytes);
    if (block.data == nullptr) block = Map(bytes);
  }
  if (block.data == nullptr) {
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("the system has no {} of memory to give",
                            FormatBytes(static_cast<double>(bytes))));
  }
  block_ = block.data;
  capacity_ = block.bytes;
}

PooledBuffer::~PooledBuffer() {
  if (capacity_ < kSmallestPooledBytes) {
    std::free(block_);
  } else {
    Pool::Instance().Give({block_, capacity_});
  }
}

int64_t PooledBytes() { return Pool::Instance().held(); }

void ReleasePooledMemory() { Pool::Instance().Clear(); }

}  // namespace einloom
