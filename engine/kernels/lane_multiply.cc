// The lanewise and dot forms, in which both operands are read as vectors. They serve steps with too
// few rows and columns for the broadcast form, and those whose batch label is innermost.
#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "engine/kernels/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/lane_multiply.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/lane_ops-inl.h"

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {
namespace {

constexpr int kVectorsSideBySide = 4;
constexpr int64_t kVectorsPerFetch = 8;  // In a loop that needs no tables.

template <typename T>
struct TileInputs {
  Finisher<T> finisher;
  const BlockTables* block;
  const T* a;
  const T* b;
  T* c;
  std::span<const Slot> slots;
  Lookahead& ahead;
  int64_t share;  // The lines to ask for with each vector of a tile.
};

// The sums of one tile.
template <typename Op, int kRows, int kColumns>
class Tile {
 public:
  using T = typename Op::T;
  static constexpr int kSums = Op::kSums;

  HWY_INLINE Tile(const TileInputs<T>& in, const Offsets* rows, const Offsets* columns)
      : depth_(in.block->depth.data()), depth_end_(depth_ + in.block->depth.size()) {
    EINLOOM_UNROLL
    for (int r = 0; r < kRows; ++r) a_[r] = in.a + rows[r].a;
    EINLOOM_UNROLL
    for (int j = 0; j < kColumns; ++j) b_[j] = in.b + columns[j].b;
  }

  HWY_INLINE void Clear() {
    EINLOOM_UNROLL
    for (auto& sum : sums_) sum = Op::Zero();
  }

  template <typename Lanes>
  HWY_INLINE void Accumulate(int64_t a, int64_t b, const Lanes& lanes) {
    const Offsets* k = depth_;
    do {
      AddTerm(a + k->a, b + k->b, lanes);
    } while (++k != depth_end_);
  }

  // The same for so many whole vectors side by side, where the depth has one element.
  HWY_INLINE void AccumulateStraight(int64_t a, int64_t b, int64_t vectors) {
    for (const int64_t end = a + vectors * kLanes<T>; a != end; a += kLanes<T>, b += kLanes<T>)
      AddTerm(a, b, AllLanes<T>());
  }

  // Alpha times the product at `index`, which counts row by row.
  HWY_INLINE Vec<T> Product(int index, const Finisher<T>& finisher) const {
    return Op::Finish(&sums_[kSums * index], finisher);
  }

 private:
  // Lanes are masked in both operands: 0 times a stray NaN would spoil the sum.
  template <typename Lanes>
  HWY_INLINE void AddTerm(int64_t a, int64_t b, const Lanes& lanes) {
    Vec<T> across[kColumns];
    EINLOOM_UNROLL
    for (int j = 0; j < kColumns; ++j)
      across[j] = lanes.Keep(hn::LoadU(Tag<T>(), b_[j] + b), Op::Zero());
    EINLOOM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec<T> down = lanes.Keep(hn::LoadU(Tag<T>(), a_[r] + a), Op::Zero());
      EINLOOM_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        EINLOOM_UNROLL
        for (int sum = 0; sum < kSums; ++sum) {
          Vec<T>& total = sums_[(r * kColumns + j) * kSums + sum];
          total = Op::MulAdd(Op::Spread(down, sum), across[j], total, sum);
        }
      }
    }
  }

  Vec<T> sums_[kRows * kColumns * kSums];
  const T* a_[kRows];
  const T* b_[kColumns];
  const Offsets* depth_;
  const Offsets* depth_end_;
};

template <typename Op, typename T = typename Op::T>
HWY_NOINLINE void UpdatePart(Vec<T> product, const Slot& slot, T beta, T* to) {
  Update<Op>(product, LaneRange<T>(slot.first, slot.end), beta, to);
}

// An elementwise product, for which a tile's tables would cost several times the arithmetic.
template <typename Op, typename T = typename Op::T>
void MultiplyStraight(const TileInputs<T>& in, const T* a, const T* b, T* c) {
  const Tag<T> d;
  const Finisher<T> finisher = in.finisher;
  for (int64_t left = in.block->straight_slots; left > 0; left -= kVectorsPerFetch) {
    in.ahead.Fetch(kVectorsPerFetch * in.share);
    for (int64_t i = std::min(left, kVectorsPerFetch); i > 0;
         --i, a += kLanes<T>, b += kLanes<T>, c += kLanes<T>) {
      Vec<T> sums[Op::kSums];
      EINLOOM_UNROLL
      for (int sum = 0; sum < Op::kSums; ++sum)
        sums[sum] = Op::MulAdd(Op::Spread(hn::LoadU(d, a), sum), hn::LoadU(d, b), Op::Zero(), sum);
      if (finisher.streams) {
        StreamedLanes<T>::Store(Op::Finish(sums, finisher), c);
      } else {
        Update<Op>(Op::Finish(sums, finisher), AllLanes<T>(), finisher.beta, c);
      }
    }
  }
}

// With one row and one column, a tile has one sum, which waits for each term and reads half a line
// at a time. So this sums kVectorsSideBySide vectors at once.
template <typename Op, typename T = typename Op::T>
void SumSideBySide(const TileInputs<T>& in, const Slot* slots, const T* a, const T* b, T* c) {
  const Tag<T> d;
  Vec<T> sums[kVectorsSideBySide][Op::kSums];
  for (auto& vector : sums) std::fill_n(vector, Op::kSums, Op::Zero());
  int64_t unasked = kVectorsSideBySide * in.share;
  const int64_t pace = (unasked + std::ssize(in.block->depth) - 1) / std::ssize(in.block->depth);
  for (const Offsets& k : in.block->depth) {
    if (unasked > 0) in.ahead.Fetch(pace);
    unasked -= pace;
    EINLOOM_UNROLL
    for (int v = 0; v < kVectorsSideBySide; ++v) {
      const Vec<T> down = hn::LoadU(d, a + k.a + slots[v].at.a);
      const Vec<T> across = hn::LoadU(d, b + k.b + slots[v].at.b);
      EINLOOM_UNROLL
      for (int sum = 0; sum < Op::kSums; ++sum)
        sums[v][sum] = Op::MulAdd(Op::Spread(down, sum), across, sums[v][sum], sum);
    }
  }
  EINLOOM_UNROLL
  for (int v = 0; v < kVectorsSideBySide; ++v) {
    const Vec<T> product = Op::Finish(sums[v], in.finisher);
    if (IsWhole<T>(slots[v])) {
      Update<Op>(product, AllLanes<T>(), in.finisher.beta, c + slots[v].at.c);
    } else {
      UpdatePart<Op>(product, slots[v], in.finisher.beta, c + slots[v].at.c);
    }
  }
}

template <typename Op, int kRows, int kColumns, typename T = typename Op::T>
void LanewiseTile(const TileInputs<T>& in, const Offsets* rows, const Offsets* columns) {
  Tile<Op, kRows, kColumns> tile(in, rows, columns);
  const Finisher<T> finisher = in.finisher;
  for (const Offsets batch : in.block->batch) {
    T* const c = in.c + batch.c;
    size_t done = 0;
    if constexpr (kRows * kColumns == 1) {
      if (in.block->straight_slots > 0 && in.slots.size() == in.block->slots.size()) {
        done = in.block->straight_slots;
        const Offsets first = in.slots[0].at;
        MultiplyStraight<Op>(in, in.a + batch.a + rows->a + first.a,
                             in.b + batch.b + columns->b + first.b,
                             c + rows->c + columns->c + first.c);
      }
      for (; !finisher.streams && done + kVectorsSideBySide <= in.slots.size();
           done += kVectorsSideBySide) {
        SumSideBySide<Op>(in, &in.slots[done], in.a + batch.a + rows->a,
                          in.b + batch.b + columns->b, c + rows->c + columns->c);
      }
    }
    for (const Slot slot : in.slots.subspan(done)) {
      in.ahead.Fetch(in.share);
      tile.Clear();
      tile.Accumulate(batch.a + slot.at.a, batch.b + slot.at.b, AllLanes<T>());
      const auto place = [&](int i) {
        return c + slot.at.c + rows[i / kColumns].c + columns[i % kColumns].c;
      };
      if (!IsWhole<T>(slot)) {
        EINLOOM_UNROLL
        for (int i = 0; i < kRows * kColumns; ++i)
          UpdatePart<Op>(tile.Product(i, finisher), slot, finisher.beta, place(i));
      } else if (finisher.streams) {
        EINLOOM_UNROLL
        for (int i = 0; i < kRows * kColumns; ++i)
          StreamedLanes<T>::Store(tile.Product(i, finisher), place(i));
      } else {
        EINLOOM_UNROLL
        for (int i = 0; i < kRows * kColumns; ++i)
          Update<Op>(tile.Product(i, finisher), AllLanes<T>(), finisher.beta, place(i));
      }
    }
  }
}

template <typename Op, int kRows, int kColumns, typename T = typename Op::T>
void DotTile(const TileInputs<T>& in, const Offsets* rows, const Offsets* columns) {
  Tile<Op, kRows, kColumns> tile(in, rows, columns);
  const Finisher<T> finisher = in.finisher;
  const bool is_shallow = in.block->depth.size() == 1;
  for (const Offsets batch : in.block->batch) {
    tile.Clear();
    const int64_t straight = in.block->straight_slots;
    const int64_t pace = in.share > 0 ? kVectorsPerFetch : straight;
    for (int64_t done = 0; done < straight; done += pace) {
      const Offsets at = in.slots[done].at;
      in.ahead.Fetch(pace * in.share);
      tile.AccumulateStraight(batch.a + at.a, batch.b + at.b, std::min(pace, straight - done));
    }
    for (std::span left = in.slots.subspan(straight); !left.empty();) {
      const size_t count = in.share > 0 ? std::min<size_t>(left.size(), pace) : left.size();
      in.ahead.Fetch(pace * in.share);
      for (const Slot& slot : left.first(count)) {
        const int64_t a = batch.a + slot.at.a;
        const int64_t b = batch.b + slot.at.b;
        if (HWY_UNLIKELY(!IsWhole<T>(slot))) {
          tile.Accumulate(a, b, LaneRange<T>(slot.first, slot.end));
        } else if (is_shallow) {
          tile.AccumulateStraight(a, b, 1);
        } else {
          tile.Accumulate(a, b, AllLanes<T>());
        }
      }
      left = left.subspan(count);
    }
    EINLOOM_UNROLL
    for (int i = 0; i < kRows * kColumns; ++i) {
      T* to = in.c + batch.c + rows[i / kColumns].c + columns[i % kColumns].c;
      const Vec<T> product = tile.Product(i, finisher);
      if constexpr (Op::kIsComplex) {
        Op::UpdateWithSum(hn::OddEven(hn::Zero(Tag<T>()), product), finisher.beta, to);
        Op::UpdateWithSum(hn::OddEven(product, hn::Zero(Tag<T>())), finisher.beta, to + 1);
      } else {
        Op::UpdateWithSum(product, finisher.beta, to);
      }
    }
  }
}

// A tropical term takes two instructions, so the small tiles of two sums hide its loads too. They
// are also much quicker to compile.
template <typename Op>
constexpr int kTileSums = Op::kSkipsNans ? 2 : Op::kSums;

template <typename T>
using TileFunction = void (*)(const TileInputs<T>&, const Offsets*, const Offsets*);

template <typename Op, KernelForm kForm, int kRows, int kColumns>
constexpr TileFunction<typename Op::T> TileIfItFits() {
  if constexpr (kRows > MaxLaneTileRows(kTileSums<Op>) ||
                kColumns > MaxLaneTileColumns(kIsa, kTileSums<Op>)) {
    return nullptr;
  } else if constexpr (kForm == KernelForm::kDot) {
    return &DotTile<Op, kRows, kColumns>;
  } else {
    return &LanewiseTile<Op, kRows, kColumns>;
  }
}

constexpr int kTileHeights = 3;  // 1, 2 and 4.
constexpr int kTileWidths = 4;

template <typename Op, KernelForm kForm, int... kIndex>
constexpr auto MakeTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{
      TileIfItFits<Op, kForm, 1 << (kIndex / kTileWidths), 1 + kIndex % kTileWidths>()...};
}

template <typename Op, KernelForm kForm>
void MultiplyBlock(const BlockTables& block, const void* a, const void* b, void* c,
                   const Epilogue& epilogue, Lookahead& ahead) {
  using T = typename Op::T;
  static constexpr auto kTiles =
      MakeTiles<Op, kForm>(std::make_integer_sequence<int, kTileHeights * kTileWidths>());
  constexpr size_t kMostRows = MaxLaneTileRows(kTileSums<Op>);
  const EvenParts columns(block.columns.size(), MaxLaneTileColumns(kIsa, kTileSums<Op>));
  const size_t stops = (block.rows.size() + kMostRows - 1) / kMostRows * columns.parts() *
                       block.batch.size() * block.slots.size();
  TileInputs<T> in{Finisher<T>(epilogue),
                   &block,
                   static_cast<const T*>(a),
                   static_cast<const T*>(b),
                   static_cast<T*>(c),
                   {},
                   ahead,
                   ahead.ShareOf(static_cast<int64_t>(stops))};
  const size_t together = block.strips_outermost ? 1 : block.slots.size();
  for (size_t slot = 0; slot < block.slots.size(); slot += together) {
    in.slots = {&block.slots[slot], together};
    for (size_t row = 0; row < block.rows.size();) {
      const size_t rows = std::bit_floor(std::min(kMostRows, block.rows.size() - row));
      for (int part = 0; part < columns.parts(); ++part) {
        kTiles[rows / 2 * kTileWidths + columns.Size(part) - 1](
            in, &block.rows[row], &block.columns[columns.Begin(part)]);
      }
      row += rows;
    }
  }
}

template <typename Op>
struct Dot {
  static constexpr MultiplyKernel kFunction =
      WholeKernel<Op, KernelForm::kDot, &MultiplyBlock<Op, KernelForm::kDot>>();
};

template <typename Op>
struct Lanewise {
  static constexpr MultiplyKernel kFunction =
      WholeKernel<Op, KernelForm::kLanewise, &MultiplyBlock<Op, KernelForm::kLanewise>>();
};

}  // namespace

MultiplyKernel FindLaneKernel(LaneOp op, KernelForm form) {
  return form == KernelForm::kDot ? KernelOfOneTerm<Dot>(op) : KernelOfOneTerm<Lanewise>(op);
}

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#if HWY_ONCE
namespace einloom {

MultiplyKernel LaneKernel(Isa isa, LaneOp op, KernelForm form) {
  return EINLOOM_FOR_ISA(isa, FindLaneKernel)(op, form);
}

}  // namespace einloom
#endif
