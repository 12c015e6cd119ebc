#include "engine/steps/sum_blocks.h"

namespace einloom {

using value::Range;
using value::Scalar;

void SumBlocks::For(int64_t rounds, int64_t terms_in_round, int unroll,
                    const std::function<void(const Scalar&)>& body) const {
  const auto run = [&](const Range& range) {
    value::For(unroll > 0 ? range.Unroll(unroll) : range, body);
  };
  const int64_t most_rounds = most_terms / terms_in_round;
  // A loop within this one is cut, or else one around it.
  if (most_rounds == 0 || rounds <= most_rounds) return run(Range(rounds));
  value::For(Range(0, rounds, most_rounds).Unroll(1), [&](const Scalar& first) {
    const Scalar end = first + most_rounds;
    run(Range(first, rounds % most_rounds == 0 ? end : Min(end, rounds)));
    end_block();
  });
}

}  // namespace einloom
