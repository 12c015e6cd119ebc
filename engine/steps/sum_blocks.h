// Cuts the loops of a long sum into blocks. A running sum loses each term's low bits once it is
// much larger than they are, so a kernel sums one block at a time, and adds the blocks in double
// precision. The error then depends on the length of a block, and not on that of the sum.
#ifndef ENGINE_STEPS_SUM_BLOCKS_H_
#define ENGINE_STEPS_SUM_BLOCKS_H_

#include <cstdint>
#include <functional>

#include "engine/steps/kernel_sizes.h"
#include "engine/value/control_flow.h"

namespace einloom {

// In which the blocks of a real or complex sum are added.
constexpr DType TotalType(DType dtype) {
  return IsComplex(dtype) ? DType::kComplex128 : DType::kFloat64;
}

// The default cuts nothing.
struct SumBlocks {
  // Writes one of the sum's nested loops, each round of which adds `terms_in_round` terms. Of such
  // a nest just one loop is cut, if any is, and an open one always may be. An `unroll` of 0 leaves
  // that to the code generator.
  void For(const Size& rounds, const Size& terms_in_round, int unroll, KernelSizes& sizes,
           const std::function<void(const value::Scalar&)>& body) const {
    const auto run = [&](const value::Range& range) {
      value::For(unroll > 0 ? range.Unroll(unroll) : range, body);
    };
    const value::Scalar count = sizes(rounds);
    const int64_t most_rounds =
        end_block && terms_in_round.IsFixed() ? most_terms / terms_in_round.example() : 0;
    // A loop within this one is cut, or else one around it.
    if (most_rounds == 0 || (rounds.IsFixed() && rounds <= most_rounds))
      return run(value::Range(count));
    value::For(value::Range(0, count, most_rounds).Unroll(1), [&](const value::Scalar& first) {
      const value::Scalar end = first + most_rounds;
      run(value::Range(first, Exactly(rounds, most_rounds) ? end : Min(end, count)));
      end_block();
    });
  }

  int64_t most_terms = INT64_MAX;
  std::function<void()> end_block;  // Moves the running sums into their totals.
};

}  // namespace einloom

#endif  // ENGINE_STEPS_SUM_BLOCKS_H_
