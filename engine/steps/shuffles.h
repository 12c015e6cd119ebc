// Work on whole vectors that the writers of products and of copies share.
#ifndef ENGINE_STEPS_SHUFFLES_H_
#define ENGINE_STEPS_SHUFFLES_H_

#include <array>
#include <vector>

#include "engine/value/scalar.h"

namespace einloom {

// The rows of a square, whose side is a power of two. An element may take several lanes.
std::vector<value::Simd> Transposed(std::vector<value::Simd> rows);

// A CPU that has no fused multiply-add would call a library for each lane of one.
value::Simd MultiplyAdd(const value::Simd& a, const value::Simd& b, const value::Simd& sum,
                        bool fuses);

// From the sums of B's interleaved parts by the real parts of A, and by the imaginary ones, as
// Finisher::Join does. `conjugate` is for A and for B.
value::Simd JoinComplex(const value::Simd& by_real, const value::Simd& by_imag,
                        std::array<bool, 2> conjugate, bool fuses);

}  // namespace einloom

#endif  // ENGINE_STEPS_SHUFFLES_H_
