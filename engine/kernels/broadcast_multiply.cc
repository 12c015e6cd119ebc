// The broadcast form: a GEMM's register tile, in every size that fits, so that an edge of a box
// wastes no arithmetic on padding rows.
#include <algorithm>
#include <array>
#include <utility>

#include "engine/kernels/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/broadcast_multiply.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd-inl.h"

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {
namespace {

constexpr int kMaxRows = 8;

template <typename T>
struct TileInputs {
  Finisher<T> finisher;
  const Offsets* depth;
  const Offsets* depth_end;
  const T* a;
  const T* b;
  T* c;
};

template <typename T, int kRows, typename Lanes>
HWY_INLINE void StoreColumn(const Vec<T> (&column)[kRows], const Lanes& lanes, const Offsets* rows,
                            T beta, T* c) {
  if (beta == 0) {
    EINLOOM_UNROLL
    for (int r = 0; r < kRows; ++r) lanes.Store(column[r], c + rows[r].c);
  } else {
    const Vec<T> scale = hn::Set(Tag<T>(), beta);
    EINLOOM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      T* to = c + rows[r].c;
      lanes.Store(hn::MulAdd(lanes.Load(to), scale, column[r]), to);
    }
  }
}

// kParts is 2 for complex numbers, and 1 otherwise.
template <typename T, int kParts, int kRows, int kVectors>
void MultiplyTile(const TileInputs<T>& in, const Offsets* rows, const Slot* slots) {
  const Tag<T> d;
  const T* a[kRows];
  const T* b[kVectors];
  Vec<T> sums[kVectors][kRows * kParts];
  EINLOOM_UNROLL
  for (int r = 0; r < kRows; ++r) a[r] = in.a + rows[r].a;
  EINLOOM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    b[v] = in.b + slots[v].at.b;
    EINLOOM_UNROLL
    for (int r = 0; r < kRows * kParts; ++r) sums[v][r] = hn::Zero(d);
  }

  const Offsets* k = in.depth;
  const Offsets* const end = in.depth_end;
  do {
    Vec<T> across[kVectors];
    EINLOOM_UNROLL
    for (int v = 0; v < kVectors; ++v) across[v] = hn::LoadU(d, b[v] + k->b);
    EINLOOM_UNROLL
    for (int r = 0; r < kRows * kParts; ++r) {
      const Vec<T> down = hn::Set(d, a[r / kParts][k->a + r % kParts]);
      EINLOOM_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v][r] = hn::MulAdd(down, across[v], sums[v][r]);
    }
  } while (++k != end);

  const T alpha = in.finisher.alpha;
  const T beta = in.finisher.beta;
  EINLOOM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Vec<T> column[kRows];
    EINLOOM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if constexpr (kParts == 2) {
        column[r] = in.finisher.Join(sums[v][2 * r], sums[v][2 * r + 1]);
      } else {
        column[r] = hn::Mul(sums[v][r], hn::Set(d, alpha));
      }
    }
    T* c = in.c + slots[v].at.c;
    if (IsWhole<T>(slots[v])) {
      StoreColumn(column, AllLanes<T>(), rows, beta, c);
    } else {
      StoreColumn(column, LaneRange<T>(slots[v].first, slots[v].end), rows, beta, c);
    }
  }
}

template <typename T>
using TileFunction = void (*)(const TileInputs<T>&, const Offsets*, const Slot*);

template <typename T, int kParts, int kRows, int kVectors>
constexpr TileFunction<T> TileIfItFits() {
  if constexpr (kRows <= MaxTileRows(kIsa, kParts == 2, kVectors)) {
    return &MultiplyTile<T, kParts, kRows, kVectors>;
  } else {
    return nullptr;
  }
}

template <typename T, int kParts, int... kIndex>
constexpr auto MakeTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{TileIfItFits<T, kParts, kIndex % kMaxRows + 1, kIndex / kMaxRows + 1>()...};
}

// Cuts `count` into the fewest parts of at most `most`, of sizes that differ by one at most: a
// last tile of one row would be bound by the latency of its few sums.
class EvenParts {
 public:
  HWY_INLINE EvenParts(size_t count, int most)
      : parts_((static_cast<int>(count) + most - 1) / most),
        size_(static_cast<int>(count) / parts_),
        larger_(static_cast<int>(count) % parts_) {}

  HWY_INLINE int parts() const { return parts_; }
  HWY_INLINE int Begin(int part) const { return part * size_ + std::min(part, larger_); }
  HWY_INLINE int Size(int part) const { return size_ + (part < larger_ ? 1 : 0); }

 private:
  int parts_;
  int size_;
  int larger_;
};

template <typename T, int kParts>
void MultiplyBox(const BoxTables& box, const void* a, const void* b, void* c,
                 const Epilogue& epilogue) {
  static constexpr auto kTiles =
      MakeTiles<T, kParts>(std::make_integer_sequence<int, kMaxRows * kMaxTileVectors>());
  const EvenParts strips(box.slots.size(), box.tile_vectors);
  const EvenParts groups(box.rows.size(), MaxTileRows(kIsa, kParts == 2, strips.Size(0)));
  TileInputs<T> in{Finisher<T>(epilogue), box.depth.data(), box.depth.data() + box.depth.size()};
  const int outer_count = box.strips_outermost ? strips.parts() : groups.parts();
  const int inner_count = box.strips_outermost ? groups.parts() : strips.parts();
  for (const Offsets& batch : box.batch) {
    in.a = static_cast<const T*>(a) + batch.a;
    in.b = static_cast<const T*>(b) + batch.b;
    in.c = static_cast<T*>(c) + batch.c;
    for (int outer = 0; outer < outer_count; ++outer) {
      for (int inner = 0; inner < inner_count; ++inner) {
        const int strip = box.strips_outermost ? outer : inner;
        const int group = box.strips_outermost ? inner : outer;
        kTiles[(strips.Size(strip) - 1) * kMaxRows + groups.Size(group) - 1](
            in, &box.rows[groups.Begin(group)], &box.slots[strips.Begin(strip)]);
      }
    }
  }
}

}  // namespace

MultiplyKernel FindBroadcastKernel(DType dtype) {
  if (dtype == DType::kFloat32) return &MultiplyBox<float, 1>;
  if (dtype == DType::kFloat64) return &MultiplyBox<double, 1>;
  return dtype == DType::kComplex64 ? &MultiplyBox<float, 2> : &MultiplyBox<double, 2>;
}

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#if HWY_ONCE
namespace einloom {

MultiplyKernel BroadcastKernel(Isa isa, DType dtype) {
  return EINLOOM_FOR_ISA(isa, FindBroadcastKernel)(dtype);
}

}  // namespace einloom
#endif
