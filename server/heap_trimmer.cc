#include "server/heap_trimmer.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "engine/core/memory_pool.h"

namespace einloom {
namespace {

// Each call has a thread, and glibc would spread them over eight heaps for each core. Small blocks
// come from a thread's own cache, so few threads ever wait for a heap.
constexpr int kMostHeaps = 4;
// Left alone, these two grow to 32 and 64 MiB. The chunks of a stream stay below the first, so they
// are not mapped and faulted in one by one.
constexpr int kLeastMappedBytes = 4 << 20;
constexpr int kMostFreeBytesAtTop = 8 << 20;
// A trim takes milliseconds, and steady traffic would fault the same pages in again after each.
constexpr int64_t kGrowthBytes = int64_t{16} << 20;

// Without the pages of files, which the system can take back by itself. 0 if it can't be read.
int64_t AnonymousBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  int64_t file_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages >> file_pages))
    return 0;
  return (resident_pages - file_pages) * sysconf(_SC_PAGESIZE);
}

}  // namespace

void LimitHeaps() {
  mallopt(M_ARENA_MAX, kMostHeaps);
  mallopt(M_MMAP_THRESHOLD, kLeastMappedBytes);
  mallopt(M_TRIM_THRESHOLD, kMostFreeBytesAtTop);
}

int64_t HeapTrimmer::UnchargedBytes() const {
  return std::max<int64_t>(AnonymousBytes() - budget_.used() - PooledBytes(), 0);
}

void HeapTrimmer::Sweep() {
  // The pool's own ceiling leaves out what is charged but lies in the heaps.
  if (budget_.used() + PooledBytes() > budget_.limit() + kGrowthBytes &&
      AnonymousBytes() > budget_.limit() + least_uncharged_ + kGrowthBytes)
    ReleasePooledMemory();
  const int64_t uncharged = UnchargedBytes();
  if (uncharged <= least_uncharged_ + kGrowthBytes) {
    least_uncharged_ = std::min(least_uncharged_.load(), uncharged);
    return;
  }
  malloc_trim(0);
  least_uncharged_ = UnchargedBytes();
}

}  // namespace einloom
