// The broadcast form: a GEMM's register tile, in every size that fits, so that an edge of a block
// wastes no arithmetic on padding rows.
#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "engine/kernels/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/broadcast_multiply.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/lane_ops-inl.h"

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {
namespace {

constexpr int kMaxRows = 8;
constexpr int64_t kLongestPace = 16;  // The end of a longer loop would be mispredicted.

template <typename T>
struct TileInputs {
  Finisher<T> finisher;
  const Offsets* depth;
  const Offsets* depth_end;
  const T* a;
  const T* b;
  T* c;
  // The tile asks for these, one after each `pace` elements of its depth.
  Lookahead::Lines ahead;
  int64_t pace = 1;
  const T* starts = nullptr;  // Of the sums of each vector, for ByteQuadsOp.
};

template <typename Op, typename T = typename Op::T>
HWY_NOINLINE void StoreRaggedTile(const Vec<T>* sums, std::span<const Offsets> rows,
                                  std::span<const Slot> slots, T beta, T* c) {
  for (size_t v = 0; v < slots.size(); ++v) {
    const auto store = [&](const auto& lanes) __attribute__((always_inline)) {
      for (size_t r = 0; r < rows.size(); ++r)
        Update<Op>(sums[r * slots.size() + v], lanes, beta, c + slots[v].at.c + rows[r].c);
    };
    IsWhole<T>(slots[v]) ? store(AllLanes<T>()) : store(LaneRange<T>(slots[v].first, slots[v].end));
  }
}

#if HWY_TARGET == HWY_AVX2
// A tropical term as a * 1 + b, which rounds as a + b does. Zen 3 compares on the units that add,
// so this leaves those free and nearly halves the time. The multiply-add overwrites its copy of
// `a`. If kLoadsAgain, no register is left to keep another, so each term loads its own.
template <bool kLoadsAgain, typename T>
HWY_INLINE Vec<T> TropicalTerm(const T* row, int64_t in_row, Vec<T> b) {
  auto down = hn::Set(Tag<T>(), row[in_row]).raw;
  // Given the element as a memory operand, GCC would add up its address in two more instructions.
  if constexpr (kLoadsAgain && sizeof(T) == 4) {
    asm volatile("vbroadcastss (%1,%2,4), %0" : "=x"(down) : "r"(row), "r"(in_row));
  } else if constexpr (kLoadsAgain) {
    asm volatile("vbroadcastsd (%1,%2,8), %0" : "=x"(down) : "r"(row), "r"(in_row));
  }
  return hn::MulAdd(Vec<T>{down}, hn::Set(Tag<T>(), T{1}), b);
}
#endif

// If kEven, the table of the depth is not needed.
template <typename Op, int kRows, int kVectors, bool kEven, typename T = typename Op::T>
void MultiplyTile(const TileInputs<T>& in, const Offsets* rows, const Slot* slots) {
  constexpr int kSums = Op::kSums;
  const Tag<T> d;
  const T* a[kRows];
  const T* b[kVectors];
  Vec<T> sums[kVectors][kRows * kSums];
  EINLOOM_UNROLL
  for (int r = 0; r < kRows; ++r) a[r] = in.a + rows[r].a;
  EINLOOM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    b[v] = in.b + slots[v].at.b;
    const Vec<T> start =
        std::is_same_v<Op, ByteQuadsOp> ? hn::LoadU(d, in.starts + v * kLanes<T>) : Op::Zero();
    EINLOOM_UNROLL
    for (int r = 0; r < kRows * kSums; ++r) sums[v][r] = start;
  }

  const auto add = [&](int64_t in_a, const auto& address_in_b) __attribute__((always_inline)) {
    Vec<T> across[kVectors];
    EINLOOM_UNROLL
    for (int v = 0; v < kVectors; ++v) across[v] = hn::LoadU(d, address_in_b(v));
    EINLOOM_UNROLL
    for (int r = 0; r < kRows * kSums; ++r) {
#if HWY_TARGET == HWY_AVX2
      if constexpr (Op::kSkipsNans) {
        // Beside the sums and B, it needs the ones, an element of A and a term.
        constexpr bool kIsFull = (kRows + 1) * kVectors + 3 > 16;
        EINLOOM_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[v][r] = Op::Better(TropicalTerm<kIsFull>(a[r], in_a, across[v]), sums[v][r]);
        }
        continue;
      }
#endif
      const Vec<T> down = Op::Broadcast(a[r / kSums] + in_a, r % kSums);
      EINLOOM_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v][r] = Op::MulAdd(down, across[v], sums[v][r], r % kSums);
    }
  };
  Lookahead::Lines ahead = in.ahead;
  if constexpr (kEven) {
    // Not unrolled: GCC then rotates the sums among the registers, and runs out of them.
    const Offsets step = in.depth[1];
    const T* strip = b[0];
    const T* const end = strip + (in.depth_end - in.depth) * step.b;
    int64_t in_a = 0;
    do {
      const T* stop = end;
      if (ahead.next != ahead.end) {
        ahead.FetchOne();
        stop = strip + in.pace * step.b;
      }
      do {
        add(in_a, [&](int v) { return strip + v * kLanes<T>; });
        in_a += step.a;
        // Or GCC would advance a pointer for each row.
        asm("" : "+r"(in_a));
        strip += step.b;
      } while (strip != stop);
    } while (strip != end);
  } else {
    const Offsets* k = in.depth;
    do {
      const Offsets* stop = in.depth_end;
      if (ahead.next != ahead.end) {
        ahead.FetchOne();
        stop = k + in.pace;
      }
      do {
        add(k->a, [&](int v) { return b[v] + k->b; });
      } while (++k != stop);
    } while (k != in.depth_end);
  }

#if HWY_ARCH_X86
  if constexpr (!std::is_base_of_v<RealOp<float>, Op> && !std::is_base_of_v<RealOp<double>, Op>) {
    // Or GCC would carry two copies of each sum through the loop, and most would be on the stack.
    EINLOOM_UNROLL
    for (auto& column : sums) {
      EINLOOM_UNROLL
      for (Vec<T>& sum : column) {
        auto raw = sum.raw;
        asm volatile("" : "+v"(raw));
        sum = Vec<T>{raw};
      }
    }
  }
#endif
  const T beta = in.finisher.beta;
  if (kSums == 2 || in.finisher.alpha != 1) {
    EINLOOM_UNROLL
    for (auto& column : sums) {
      EINLOOM_UNROLL
      for (int r = 0; r < kRows; ++r) column[r] = Op::Finish(&column[kSums * r], in.finisher);
    }
  }
  T* c[kVectors];
  bool whole = true;
  EINLOOM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    c[v] = in.c + slots[v].at.c;
    whole &= IsWhole<T>(slots[v]);
  }
  // Row by row, so that each cache line is finished at once.
  const auto for_each = [&](const auto& store) __attribute__((always_inline)) {
    EINLOOM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int64_t row = rows[r].c;
      EINLOOM_UNROLL
      for (int v = 0; v < kVectors; ++v) store(sums[v][r], c[v] + row);
    }
  };
  if (!whole) {
    // Out of line, or every tile would carry a copy of that code for each of its sums.
    Vec<T> copies[kRows * kVectors];
    Vec<T>* next = copies;
    for_each([&](Vec<T> sum, T* /*to*/) __attribute__((always_inline)) { *next++ = sum; });
    StoreRaggedTile<Op>(copies, {rows, kRows}, {slots, kVectors}, beta, in.c);
  } else if (in.finisher.streams) {
    for_each([](Vec<T> sum, T* to)
                 __attribute__((always_inline)) { hn::Stream(sum, Tag<T>(), to); });
  } else if (beta == 0) {
    for_each([](Vec<T> sum, T* to)
                 __attribute__((always_inline)) { hn::StoreU(sum, Tag<T>(), to); });
  } else {
    for_each([&](Vec<T> sum, T* to) __attribute__((always_inline)) {
      hn::StoreU(Op::AddOld(hn::LoadU(d, to), beta, sum), d, to);
    });
  }
}

template <typename T>
using TileFunction = void (*)(const TileInputs<T>&, const Offsets*, const Slot*);

// Only the tallest tiles do enough of the work to be worth a second copy.
template <typename Op, int kRows, int kVectors, bool kEven>
constexpr TileFunction<typename Op::T> TileIfItFits() {
  constexpr int kMostRows = MaxTileRows(kIsa, Op::kSums, kVectors);
  if constexpr (kRows <= kMostRows) {
    return &MultiplyTile<Op, kRows, kVectors, (kEven && kRows + 1 >= kMostRows)>;
  } else {
    return nullptr;
  }
}

template <typename Op, bool kEven, int... kIndex>
constexpr auto MakeTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{TileIfItFits<Op, kIndex % kMaxRows + 1, kIndex / kMaxRows + 1, kEven>()...};
}

// What takes the offset of A's bytes out of the sums again, for each vector of the block.
[[maybe_unused]] const uint32_t* StartsOfSums(const BlockTables& block, const uint32_t* b,
                                              bool is_offset) {
  const Tag<uint32_t> d;
  thread_local std::vector<uint32_t> starts;
  starts.assign(block.slots.size() * kLanes<uint32_t>, 0);
  if (!is_offset) return starts.data();
  const Vec<uint32_t> offset = hn::Set(d, 0x80808080);
  uint32_t* start = starts.data();
  for (const Slot& slot : block.slots) {
    Vec<uint32_t> sum = hn::Zero(d);
    for (const Offsets& k : block.depth)
      sum = hn::Sub(sum,
                    ByteQuadsOp::MulAdd(offset, hn::LoadU(d, b + slot.at.b + k.b), hn::Zero(d), 0));
    hn::StoreU(sum, d, std::exchange(start, start + kLanes<uint32_t>));
  }
  return starts.data();
}

template <typename Op>
void MultiplyBlock(const BlockTables& block, const void* a, const void* b, void* c,
                   const Epilogue& epilogue, Lookahead& ahead) {
  using T = typename Op::T;
  constexpr auto kIndices = std::make_integer_sequence<int, kMaxRows * kMaxTileVectors>();
  static constexpr std::array kTiles = {MakeTiles<Op, false>(kIndices),
                                        MakeTiles<Op, true>(kIndices)};
  const EvenParts strips(block.slots.size(), block.tile_vectors);
  const EvenParts groups(block.rows.size(), MaxTileRows(kIsa, Op::kSums, strips.Size(0)));
  TileInputs<T> in{Finisher<T>(epilogue), block.depth.data(),
                   block.depth.data() + block.depth.size()};
  const int outer_count = block.strips_outermost ? strips.parts() : groups.parts();
  const int inner_count = block.strips_outermost ? groups.parts() : strips.parts();
  // Lines are asked for evenly. In a burst, they would fill the queue of misses and stall the tile.
  const int64_t share = ahead.ShareOf(std::ssize(block.batch) * outer_count * inner_count);
  const int64_t stops = std::ssize(block.depth);
  const int64_t paced = std::min(share, stops);
  if (paced > 0) in.pace = std::min(stops / paced, kLongestPace);
  for (const Offsets& batch : block.batch) {
    in.a = static_cast<const T*>(a) + batch.a;
    in.b = static_cast<const T*>(b) + batch.b;
    in.c = static_cast<T*>(c) + batch.c;
    const T* starts = nullptr;
    if constexpr (std::is_same_v<Op, ByteQuadsOp>)
      starts = StartsOfSums(block, in.b, epilogue.a_is_offset);
    for (int outer = 0; outer < outer_count; ++outer) {
      for (int inner = 0; inner < inner_count; ++inner) {
        const int strip = block.strips_outermost ? outer : inner;
        const int group = block.strips_outermost ? inner : outer;
        if (share > 0) {
          in.ahead = ahead.Take(paced);
          ahead.Fetch(share - (in.ahead.end - in.ahead.next));
        }
        if (starts != nullptr) in.starts = starts + strips.Begin(strip) * kLanes<T>;
        const bool even = !block.even_strips.empty() && block.even_strips[strip] != 0;
        kTiles[even][(strips.Size(strip) - 1) * kMaxRows + groups.Size(group) - 1](
            in, &block.rows[groups.Begin(group)], &block.slots[strips.Begin(strip)]);
        ahead.DoDuePieces();
      }
    }
  }
}

template <typename Op>
struct Broadcasting {
  static constexpr MultiplyKernel kFunction =
      WholeKernel<Op, KernelForm::kBroadcast, &MultiplyBlock<Op>>();
};

}  // namespace

MultiplyKernel FindBroadcastKernel(LaneOp op) {
  if (op == LaneOp::kShortPairs) return &MultiplyBlock<ShortPairsOp>;
#if HWY_TARGET != HWY_AVX2
  if (op == LaneOp::kByteQuads) return &MultiplyBlock<ByteQuadsOp>;
  if (op == LaneOp::kBFloat16Pairs) return &MultiplyBlock<BFloat16PairsOp>;
#endif
  return KernelOfOneTerm<Broadcasting>(op);
}

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#if HWY_ONCE
namespace einloom {

MultiplyKernel BroadcastKernel(Isa isa, LaneOp op) {
  return EINLOOM_FOR_ISA(isa, FindBroadcastKernel)(op);
}

}  // namespace einloom
#endif
