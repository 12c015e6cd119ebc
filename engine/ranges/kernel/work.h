// The limit on one pass over a kernel, which bounds its time and its memory.
#ifndef ENGINE_RANGES_KERNEL_WORK_H_
#define ENGINE_RANGES_KERNEL_WORK_H_

#include <cstdint>

#include "base/call_scope.h"

namespace einloom::ranges::kernel {

struct OutOfWork {};  // Ends the pass, and doesn't leave BoundKernel.

class Work {
 public:
  // A unit is about one comparison of intervals or offsets.
  static constexpr int64_t kPerValue = 32;

  void Spend(int64_t units) {
    if ((spent_ + units) / kBetweenPolls != spent_ / kBetweenPolls)
      CurrentContext().ThrowIfStopped();
    spent_ += units;
    if (spent_ > kMost) throw OutOfWork();
  }

 private:
  static constexpr int64_t kMost = 200'000 * kPerValue;
  static constexpr int64_t kBetweenPolls = 1 << 15;

  int64_t spent_ = 0;
};

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_WORK_H_
