#include "engine/core/lasting_memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/fork.h"
#include "engine/core/memory_budget.h"
#include "engine/core/memory_pool.h"

namespace einloom {
namespace {

constexpr int64_t kLeastBytes = 64 << 10;  // Below this, a page would be too much to round up to.
constexpr int64_t kStretchBytes = 64 << 20;

// Cuts whole pages off a stretch of addresses. Null if the system has no more.
std::byte* TakePages(int64_t bytes) {
  static std::mutex mutex;  // Guards the other two.
  static std::byte* next = nullptr;
  static int64_t left = 0;
  const DelayFork delay;
  const std::lock_guard lock(mutex);
  if (bytes > left) {
    const int64_t size = std::max(bytes, kStretchBytes);
    void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    madvise(mapped, size, MADV_HUGEPAGE);
    if (left > 0) munmap(next, left);
    next = static_cast<std::byte*>(mapped);
    left = size;
  }
  left -= bytes;
  return std::exchange(next, next + bytes);
}

struct Pages {
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (data == nullptr) return;
    munmap(data, bytes);
    CountBesidePool(-bytes);
  }

  Reservation reservation;
  std::byte* data = nullptr;
  int64_t bytes = 0;
};

}  // namespace

Tensor AllocateLastingTensor(DType dtype, Shape shape, MemoryBudget* budget) {
  const int64_t bytes = ByteSize(dtype, shape);
  if (bytes >= kLeastBytes && bytes < INT64_MAX / 2) {
    auto pages = std::make_shared<Pages>();
    if (budget != nullptr) pages->reservation = budget->Reserve(bytes, "a tensor");
    pages->bytes = RoundUp(bytes, sysconf(_SC_PAGESIZE));
    pages->data = TakePages(pages->bytes);
    if (pages->data != nullptr) {
      CountBesidePool(pages->bytes);
      Tensor tensor = BorrowTensor(dtype, std::move(shape), pages->data);
      tensor.owner = std::move(pages);
      return tensor;
    }
  }
  return AllocateTensor(dtype, std::move(shape), budget);
}

void ReturnUnusedMemory() {
  ReleasePooledMemory();
  malloc_trim(0);
}

}  // namespace einloom
