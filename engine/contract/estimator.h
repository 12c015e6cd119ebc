// Rough times of products, for the passes that compare ways to arrange them. It counts its
// searches, so that a pass stops at the same place on a busy machine as on an idle one.
#ifndef ENGINE_CONTRACT_ESTIMATOR_H_
#define ENGINE_CONTRACT_ESTIMATOR_H_

#include <map>
#include <vector>

#include "engine/contract/operation.h"

namespace einloom {

class Estimator {
 public:
  explicit Estimator(const Target& target) : target_(target) {}

  const Target& target() const { return target_; }

  // From start to end, on so many threads. Infinite if it can't keep its fixed sum.
  double Cycles(const Operation& product, const Shape& extents, int threads);

  // Lets the next pass make so many searches. Cycles goes on answering after that.
  void Allow(int64_t searches) { searches_left_ = searches; }
  bool exhausted() const { return searches_left_ <= 0; }

 private:
  const Target& target_;
  std::map<std::vector<int64_t>, double> known_;
  int64_t searches_left_ = 0;
};

// The least that it could take, from its arithmetic and its bytes alone.
double LeastCycles(const Operation& operation, const Shape& extents, const Target& target);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_ESTIMATOR_H_
