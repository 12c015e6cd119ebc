// Cuts the loops of a long sum into blocks. A running sum loses each term's low bits once it is
// much larger than they are, so a kernel sums one block at a time, and adds the blocks in double
// precision. The error then depends on the length of a block, and not on that of the sum.
#ifndef ENGINE_STEPS_SUM_BLOCKS_H_
#define ENGINE_STEPS_SUM_BLOCKS_H_

#include <cstdint>
#include <functional>

#include "engine/value/control_flow.h"

namespace einloom {

// In which the blocks of a real or complex sum are added.
constexpr DType TotalType(DType dtype) {
  return IsComplex(dtype) ? DType::kComplex128 : DType::kFloat64;
}

// The default cuts nothing.
struct SumBlocks {
  // Writes one of the sum's nested loops, each round of which adds `terms_in_round` terms. Of such
  // a nest just one loop is cut, if any is. An `unroll` of 0 leaves that to the code generator.
  void For(int64_t rounds, int64_t terms_in_round, int unroll,
           const std::function<void(const value::Scalar&)>& body) const {
    const auto run = [&](const value::Range& range) {
      value::For(unroll > 0 ? range.Unroll(unroll) : range, body);
    };
    const int64_t most_rounds = most_terms / terms_in_round;
    // A loop within this one is cut, or else one around it.
    if (most_rounds == 0 || rounds <= most_rounds) return run(value::Range(rounds));
    value::For(value::Range(0, rounds, most_rounds).Unroll(1), [&](const value::Scalar& first) {
      const value::Scalar end = first + most_rounds;
      run(value::Range(first, rounds % most_rounds == 0 ? end : Min(end, rounds)));
      end_block();
    });
  }

  int64_t most_terms = INT64_MAX;
  std::function<void()> end_block;  // Moves the running sums into their totals.
};

}  // namespace einloom

#endif  // ENGINE_STEPS_SUM_BLOCKS_H_
