// The SIMD kernels that multiply one cache-sized block of a contraction, on one thread. They find
// elements through tables of offsets, so a class may have any number of labels, and an operand can
// be read where it lies or from a packed copy by the same code. Offsets count lanes: a complex
// element is two.
#ifndef ENGINE_KERNELS_MULTIPLY_H_
#define ENGINE_KERNELS_MULTIPLY_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "engine/kernels/isa.h"
#include "engine/kernels/lookahead.h"

namespace einloom {

// Which labels lie along a vector's lanes.
enum class KernelForm : uint8_t {
  kBroadcast,  // Labels of B and C. Elements of A are broadcast, as in a GEMM.
  kLanewise,   // Labels of A, B and C: each lane is a product of its own.
  kDot,        // Summed labels. The lanes are added up at the end.
};

// What a lane does with a word of A and a word of B. A word of kShortPairs, kByteQuads or
// kBFloat16Pairs holds several terms of the sum, and they have only the broadcast form.
enum class LaneOp : uint8_t {
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kInt32,  // Integers wrap.
  kInt64,
  kShortPairs,
  kByteQuads,  // Those of A are unsigned.
  kBFloat16Pairs,
  // In the tropical semirings. These clear the thread's FE_INVALID flag, by which they find NaNs.
  kMaxPlus32,
  kMaxPlus64,
  kMinPlus32,
  kMinPlus64,
};

// The vector registers that one vector of results takes while it is summed.
constexpr int SumsOf(LaneOp op, Isa isa) {
  const bool in_halves = op == LaneOp::kInt64 && isa != Isa::kAvx512;
  return op == LaneOp::kComplex64 || op == LaneOp::kComplex128 || in_halves ? 2 : 1;
}

struct Offsets {
  int64_t a = 0;
  int64_t b = 0;
  int64_t c = 0;
};

// One vector. All its lanes are read from A and B, but only those in [first, end) count.
struct Slot {
  Offsets at;
  int32_t first = 0;
  int32_t end = 0;
};

// C[batch + row + column + slot] = the sum over depth of
// A[batch + row + depth + slot] * B[batch + column + depth + slot]. No table is empty.
struct BlockTables {
  std::vector<Offsets> batch;
  std::vector<Offsets> rows;
  std::vector<Offsets> columns;  // In the broadcast form, only the origin.
  std::vector<Offsets> depth;
  std::vector<Slot> slots;
  // For the broadcast form: the vectors in a tile, and whether a strip of B that wide meets all the
  // rows before the next strip starts. Otherwise a tile's rows of A meet all the strips. In the
  // lanewise form, a strip is one vector.
  int tile_vectors = 1;
  bool strips_outermost = false;
  // For each strip, whether its vectors are side by side in B, and each element of the depth moves
  // A and B as the second does. Such a strip needs no table of the depth.
  std::vector<uint8_t> even_strips;
  // For the other two forms: so many of the first vectors are whole and side by side on every side
  // that has vectors, and the depth has one element.
  int64_t straight_slots = 0;
};

// C = alpha * product + beta * C. If beta is 0, C is not read. For integers and in the tropical
// semirings, alpha is 1 and beta is 0 or 1.
struct Epilogue {
  double alpha = 1;
  double beta = 0;
  bool conjugate_a = false;
  bool conjugate_b = false;
  // Whole vectors of C go past the caches. They must be aligned, and beta must be 0. The caller
  // ends with FinishStreaming.
  bool streams = false;
  bool a_is_offset = false;  // Each byte of A has had 128 added.
};

using MultiplyKernel = void (*)(const BlockTables& block, const void* a, const void* b, void* c,
                                const Epilogue& epilogue, Lookahead& ahead);

// Cuts `count` into the fewest parts of at most `most`, of sizes that differ by one at most: a
// last tile of one row would be bound by the latency of its few sums.
class EvenParts {
 public:
  EvenParts(size_t count, int most)
      : parts_((static_cast<int>(count) + most - 1) / most),
        size_(static_cast<int>(count) / parts_),
        larger_(static_cast<int>(count) % parts_) {}

  int parts() const { return parts_; }
  int Begin(int part) const { return part * size_ + std::min(part, larger_); }
  int Size(int part) const { return size_ + (part < larger_ ? 1 : 0); }

 private:
  int parts_;
  int size_;
  int larger_;
};

inline constexpr int kMaxTileVectors = 8;

// The most rows in a broadcast tile that is `vectors` wide, or 0 if there is none so wide. The
// limits are the vector registers and, at 8, the general ones that hold the rows' addresses.
constexpr int MaxTileRows(Isa isa, int sums, int vectors) {
  const bool paired = sums == 2;
  using Row = std::array<int, 4>;
  // A lone row, as in a sum down columns, takes more of each row of B in one pass.
  if (vectors > 4) return paired ? 0 : 1;
  Row rows = paired ? Row{2, 2, 0, 0} : Row{4, 4, 0, 0};
  // No operand of NEON's comes from memory, so each row's element takes a register too.
  if (isa == Isa::kNeon) rows = paired ? Row{6, 4, 3, 2} : Row{8, 8, 6, 5};
  if (isa == Isa::kAvx2) rows = paired ? Row{4, 3, 2, 1} : Row{8, 6, 4, 2};
  if (isa == Isa::kAvx512) rows = paired ? Row{6, 6, 4, 3} : Row{8, 8, 8, 6};
  return rows[vectors - 1];
}

// A tile of the other two forms has 1, 2 or 4 rows, and any number of columns, up to these.
constexpr int MaxLaneTileRows(int sums) { return sums == 2 ? 2 : 4; }
constexpr int MaxLaneTileColumns(Isa isa, int sums) {
  return VectorRegisters(isa) == 32 ? 4 : isa == Isa::kAvx2 && sums == 1 ? 3 : 2;
}

// `isa` is one that the CPU has, and not kScalar.
MultiplyKernel BroadcastKernel(Isa isa, LaneOp op);
MultiplyKernel LaneKernel(Isa isa, LaneOp op, KernelForm form);

}  // namespace einloom

#endif  // ENGINE_KERNELS_MULTIPLY_H_
