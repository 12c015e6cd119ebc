// Counts a search's work, and gives it its random numbers. A search that stops by this count, and
// not by a clock, finds the same plan on a busy machine as on an idle one.
#ifndef ENGINE_EINSUM_EFFORT_H_
#define ENGINE_EINSUM_EFFORT_H_

#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>

namespace einloom {

// A unit of work is about a nanosecond.
inline constexpr double kWorkPerSecond = 1e9;

class Effort {
 public:
  static constexpr int64_t kPollInterval = 1'000'000;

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
  std::function<void()> poll_;
  int64_t spent_ = 0;
  int64_t next_poll_ = kPollInterval;
};

// SplitMix64. Annealing draws a number for every move, and the standard's generators are slower.
class Random {
 public:
  explicit Random(uint64_t seed = 0) : state_(seed) {}

  uint64_t operator()() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

 private:
  uint64_t state_;
};

// Strictly between 0 and 1.
inline double Uniform(Random& random) {
  return (static_cast<double>(random() >> 12) + 0.5) * 0x1p-52;
}

inline double LogUniform(Random& random, double low, double high) {
  return low * std::pow(high / low, Uniform(random));
}

}  // namespace einloom

#endif  // ENGINE_EINSUM_EFFORT_H_
