#include "engine/steps/shuffles.h"

#include <algorithm>
#include <functional>

#include "engine/value/operators.h"
#include "engine/value/simd.h"

namespace einloom {

using value::Simd;

// Within each 16 bytes the rounds interleave two rows, which is one instruction on every CPU. Each
// later round swaps one bit of the row's number with that of the element's.
std::vector<Simd> Transposed(std::vector<Simd> rows) {
  constexpr int kLaneBytes = 16;
  const auto side = static_cast<int>(rows.size());
  const int parts = rows[0].NumLanes() / side;
  const int near =
      std::min(side, kLaneBytes / parts / static_cast<int>(ElementSize(rows[0].Type())));
  const auto shuffle = [&](int first, int second, const std::function<int(int)>& pick) {
    std::vector<int> picks(rows[0].NumLanes());
    for (int lane = 0; lane < side * parts; ++lane)
      picks[lane] = pick(lane / parts) * parts + lane % parts;
    return Shuffle(rows[first], rows[second], picks);
  };
  for (int bit = 1; bit < side; bit *= 2) {
    std::vector<Simd> next;
    next.reserve(side);
    for (int row = 0; row < side; ++row) {
      const auto interleave = [&](int i) {
        return i % 2 * side + i / near * near + row % 2 * (near / 2) + i % near / 2;
      };
      const auto swap = [&](int i) {
        return ((i & bit) != 0 ? side : 0) + (i & ~bit) + (row & bit);
      };
      const int source = row / near * near + row % near / 2;
      next.push_back(bit < near ? shuffle(source, source + near / 2, interleave)
                                : shuffle(row & ~bit, row | bit, swap));
    }
    rows.swap(next);
  }
  return rows;
}

Simd MultiplyAdd(const Simd& a, const Simd& b, const Simd& sum, bool fuses) {
  return fuses ? Fma(a, b, sum) : a * b + sum;
}

Simd JoinComplex(const Simd& by_real, const Simd& by_imag, std::array<bool, 2> conjugate,
                 bool fuses) {
  const int width = by_real.NumLanes();
  std::vector<int> crossed(width);
  for (int lane = 0; lane < width; ++lane) crossed[lane] = lane ^ 1;
  const Simd odd = (value::LaneNumbers(width) & 1) != 0;
  const auto signs = [&](int even_sign, int odd_sign) {
    return Cast(Select(odd, odd_sign, even_sign), by_real.Type());
  };
  const int a = conjugate[0] ? -1 : 1;
  const int b = conjugate[1] ? -1 : 1;
  return MultiplyAdd(Shuffle(by_imag, by_imag, crossed), signs(-a * b, a), by_real * signs(1, b),
                     fuses);
}

}  // namespace einloom
