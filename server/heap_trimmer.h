// Keeps what the process has freed from staying resident. glibc gives the system only the top of
// each heap, so what loading and compiling leave between live blocks would stay for good.
#ifndef SERVER_HEAP_TRIMMER_H_
#define SERVER_HEAP_TRIMMER_H_

#include <atomic>
#include <cstdint>

#include "engine/core/memory_budget.h"

namespace einloom {

// Bounds the number of heaps and the free memory at the top of each. Call it before any thread is
// started.
void LimitHeaps();

// Thread-safe.
class HeapTrimmer {
 public:
  // `budget` must outlive it.
  explicit HeapTrimmer(const MemoryBudget& budget) : budget_(budget) {}

  // Gives free memory back, if more is resident than the budget accounts for.
  void Sweep();

 private:
  int64_t UnchargedBytes() const;

  const MemoryBudget& budget_;
  std::atomic<int64_t> least_uncharged_ = 0;  // Since the last trim.
};

}  // namespace einloom

#endif  // SERVER_HEAP_TRIMMER_H_
