#include "engine/core/memory_pool.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/fork.h"
#include "engine/core/machine.h"
#include "engine/core/shape.h"
#include "engine/core/shortage.h"

// GCC announces AddressSanitizer with a macro, and Clang with a feature.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define EINLOOM_ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(EINLOOM_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

namespace einloom {
namespace {

constexpr int64_t kPageBytes = 4096;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
// Below this, malloc reuses memory by itself.
constexpr int64_t kSmallestPooledBytes = int64_t{64} << 10;
constexpr size_t kMostPooledBlocks = 128;

// Whole small pages, cut from huge ones.
struct Block {
  std::byte* data = nullptr;
  int64_t bytes = 0;
  // Small and large buffers have their own memory, so that no small one parts a large block.
  bool is_for_large = false;
};

Block BlockFor(std::byte* data, int64_t bytes) { return {data, bytes, bytes >= kHugePageBytes}; }

// `bytes` are whole huge pages. Null if the system has none.
std::byte* Map(int64_t bytes) {
  constexpr int64_t kSlack = kHugePageBytes - kPageBytes;
  void* mapped =
      mmap(nullptr, bytes + kSlack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const int64_t lead = -reinterpret_cast<intptr_t>(mapped) & (kHugePageBytes - 1);
  std::byte* data = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  if (kSlack > lead) munmap(data + bytes, kSlack - lead);
  madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

void Unmap(Block block) {
  ASAN_UNPOISON_MEMORY_REGION(block.data, block.bytes);  // The addresses will be used again.
  munmap(block.data, block.bytes);
}

class Pool {
 public:
  // Never destroyed, since tensors in static storage may be freed after it would be.
  static Pool& Instance() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  // Empty if the system has no memory left.
  Block Take(int64_t bytes) {
    if (bytes > INT64_MAX / 2) return {};
    Block block = BlockFor(nullptr, RoundUp(bytes, kPageBytes));
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    block.data = Reuse(block);
    if (block.data == nullptr) {
      const int64_t whole = RoundUp(block.bytes, kHugePageBytes);
      if (block.is_for_large) DropOutgrown(whole);
      MakeRoom(whole);
      block.data = Map(whole);
      if (block.data == nullptr) return {};
      if (whole > block.bytes)
        Keep({block.data + block.bytes, whole - block.bytes, block.is_for_large});
    }
    lent_ += block.bytes;
    return block;
  }

  void Give(Block block) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    lent_ -= block.bytes;
    Keep(block);
  }

  void SetCeiling(int64_t bytes) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    ceiling_ = bytes;
  }

  void CountBeside(int64_t bytes) {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    if (bytes > 0) MakeRoom(bytes);
    beside_ += bytes;
  }

  void Clear() {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    while (!free_.empty()) DropOldest();
  }

  int64_t held() {
    const DelayFork delay;
    const std::lock_guard lock(mutex_);
    return held_;
  }

 private:
  Pool() { free_.reserve(kMostPooledBlocks); }

  void Keep(Block block) {
    if (block.bytes > cap_) return Unmap(block);
    ASAN_POISON_MEMORY_REGION(block.data, block.bytes);
    while (held_ + block.bytes > cap_ || free_.size() == kMostPooledBlocks) DropOldest();
    held_ += block.bytes;
    std::erase_if(free_, [&](const Block& other) { return Join(other, block); });
    free_.push_back(block);
  }

  // Takes the start of the shortest block that is long enough. Null if there is none.
  std::byte* Reuse(const Block& wanted) {
    // Of equal blocks, the one freed last is the likeliest to be in a cache.
    auto best = free_.end();
    for (auto block = free_.begin(); block != free_.end(); ++block) {
      const bool fits = block->bytes >= wanted.bytes && block->is_for_large == wanted.is_for_large;
      if (fits && (best == free_.end() || block->bytes <= best->bytes)) best = block;
    }
    if (best == free_.end()) return nullptr;
    std::byte* const data = std::exchange(best->data, best->data + wanted.bytes);
    best->bytes -= wanted.bytes;
    if (best->bytes == 0) free_.erase(best);
    held_ -= wanted.bytes;
    return data;
  }

  // Grows `block` over `other`, if they touch.
  static bool Join(const Block& other, Block& block) {
    const bool touch =
        other.data + other.bytes == block.data || block.data + block.bytes == other.data;
    if (!touch || other.is_for_large != block.is_for_large) return false;
    block.data = std::min(other.data, block.data);
    block.bytes += other.bytes;
    return true;
  }

  // A workspace that grows would otherwise leave a block of each of its sizes behind.
  void DropOutgrown(int64_t most) {
    std::erase_if(free_, [&](const Block& block) {
      if (!block.is_for_large || block.bytes < kHugePageBytes || block.bytes > most) return false;
      most -= block.bytes;
      held_ -= block.bytes;
      Unmap(block);
      return true;
    });
  }

  void MakeRoom(int64_t bytes) {
    while (!free_.empty() && lent_ + held_ + beside_ > ceiling_ - bytes) DropOldest();
  }

  void DropOldest() {
    Unmap(free_.front());
    held_ -= free_.front().bytes;
    free_.erase(free_.begin());
  }

  // Half of what the default memory budget leaves over.
  const int64_t cap_ = std::min(ThisMachine().memory_bytes / 10, int64_t{2} << 30);
  std::mutex mutex_;  // Guards the members below.
  std::vector<Block> free_;
  int64_t held_ = 0;
  int64_t lent_ = 0;
  int64_t beside_ = 0;
  int64_t ceiling_ = INT64_MAX;
};

}  // namespace

PooledBuffer::PooledBuffer(int64_t bytes) {
  Block block;
  if (bytes < kSmallestPooledBytes) {
    // Several times as fast as aligned_alloc, which has no per-thread cache.
    block = {static_cast<std::byte*>(std::malloc(bytes + kCacheLineBytes)), bytes};
  } else {
    block = Pool::Instance().Take(bytes);
  }
  if (block.data == nullptr) {
    ThrowShortage(Lack::kSystemMemory, fmt::format("the system has no {} of memory to give",
                                                   FormatBytes(static_cast<double>(bytes))));
  }
  block_ = block.data;
  capacity_ = block.bytes;
  // AddressSanitizer would otherwise take the padding on either side for part of the buffer.
  const int64_t padded = bytes < kSmallestPooledBytes ? bytes + kCacheLineBytes : capacity_;
  ASAN_POISON_MEMORY_REGION(block_, padded);
  ASAN_UNPOISON_MEMORY_REGION(data(), bytes);
}

PooledBuffer::~PooledBuffer() {
  if (capacity_ < kSmallestPooledBytes) {
    std::free(block_);
  } else {
    Pool::Instance().Give(BlockFor(block_, capacity_));
  }
}

int64_t PooledBytes() { return Pool::Instance().held(); }

void SetPoolCeiling(int64_t bytes) { Pool::Instance().SetCeiling(bytes); }

void CountBesidePool(int64_t bytes) { Pool::Instance().CountBeside(bytes); }

void ReleasePooledMemory() { Pool::Instance().Clear(); }

}  // namespace einloom
