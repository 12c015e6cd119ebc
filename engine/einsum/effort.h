// Counts a search's work, and gives it its random numbers. A search that stops by this count, and
// not by a clock, finds the same plan on a busy machine as on an idle one.
#ifndef ENGINE_EINSUM_EFFORT_H_
#define ENGINE_EINSUM_EFFORT_H_

#include <cstdint>
#include <functional>
#include <random>
#include <utility>

namespace einloom {

// A unit of work is about a nanosecond.
inline constexpr double kWorkPerSecond = 1e9;

class Effort {
 public:
  // `poll` is called about every millisecond. It may throw.
  explicit Effort(std::function<void()> poll) : poll_(std::move(poll)) {}

  void Spend(int64_t work) {
    spent_ += work;
    if (spent_ < next_poll_) return;
    next_poll_ = spent_ + kPollInterval;
    poll_();
  }

  int64_t spent() const { return spent_; }

 private:
  static constexpr int64_t kPollInterval = 1'000'000;

  std::function<void()> poll_;
  int64_t spent_ = 0;
  int64_t next_poll_ = kPollInterval;
};

// The standard fixes this generator's sequence, but not what its distributions make of it.
using Random = std::mt19937_64;

// Strictly between 0 and 1.
inline double Uniform(Random& random) {
  return (static_cast<double>(random() >> 12) + 0.5) * 0x1p-52;
}

}  // namespace einloom

#endif  // ENGINE_EINSUM_EFFORT_H_
