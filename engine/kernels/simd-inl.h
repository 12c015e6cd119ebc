// What the SIMD kernels share. Highway includes this once for each target, so its guard toggles.
#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "engine/kernels/copy.h"
#include "engine/kernels/isa.h"
#include "engine/kernels/multiply.h"

#if defined(ENGINE_KERNELS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ENGINE_KERNELS_SIMD_INL_H_
#undef ENGINE_KERNELS_SIMD_INL_H_
#else
#define ENGINE_KERNELS_SIMD_INL_H_
#endif

// Highway's portable targets stand for Isa::kScalar, which has plain loops instead.
#undef EINLOOM_SIMD_TARGET
#define EINLOOM_SIMD_TARGET (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)

// An array of vectors stays in registers only if every loop over it is unrolled whole.
#define EINLOOM_UNROLL _Pragma("GCC unroll 16")

// The copy of `function` that was built for `isa`.
#if HWY_ARCH_X86
#define EINLOOM_FOR_ISA(isa, function)               \
  ((isa) == Isa::kAvx512 ? HWY_CHOOSE_AVX3(function) \
   : (isa) == Isa::kAvx2 ? HWY_CHOOSE_AVX2(function) \
                         : HWY_CHOOSE_SSE4(function))
#else
#define EINLOOM_FOR_ISA(isa, function) (static_cast<void>(isa), HWY_CHOOSE_NEON(function))
#endif

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr Isa kIsa = HWY_TARGET == HWY_AVX3   ? Isa::kAvx512
                            : HWY_TARGET == HWY_AVX2 ? Isa::kAvx2
                            : HWY_TARGET == HWY_NEON ? Isa::kNeon
                                                     : Isa::kBaseline;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr int kLanes = VectorBytes(kIsa) / sizeof(T);

// The lanes [first, end) of a vector. Loads and stores through it touch no others.
template <typename T>
class LaneRange {
 public:
  HWY_INLINE LaneRange(int first, int end)
      : mask_(hn::AndNot(hn::FirstN(Tag<T>(), first), hn::FirstN(Tag<T>(), end))),
        first_(first),
        count_(end - first) {}

  HWY_INLINE Vec<T> Keep(Vec<T> value, Vec<T> others) const {
    return hn::IfThenElse(mask_, value, others);
  }

  HWY_INLINE Vec<T> Load(const T* from) const {
    if constexpr (kIsa < Isa::kAvx2) {
      T lanes[kLanes<T>] = {};
      std::memcpy(lanes + first_, from + first_, count_ * sizeof(T));
      return hn::LoadU(Tag<T>(), lanes);
    } else {
      return hn::MaskedLoad(mask_, Tag<T>(), from);
    }
  }

  HWY_INLINE void Store(Vec<T> value, T* to) const {
    if constexpr (kIsa < Isa::kAvx2) {
      T lanes[kLanes<T>];
      hn::StoreU(value, Tag<T>(), lanes);
      std::memcpy(to + first_, lanes + first_, count_ * sizeof(T));
    } else if constexpr (kIsa == Isa::kAvx2) {
      StoreInPieces(value, to);
    } else {
      hn::BlendedStore(value, mask_, Tag<T>(), to);
    }
  }

 private:
  // AVX2's masked store takes 18 cycles on AMD's CPUs.
  HWY_INLINE void StoreInPieces(Vec<T> value, T* to) const {
    alignas(HWY_MAX_BYTES) T lanes[kLanes<T>];
    hn::Store(value, Tag<T>(), lanes);
    const auto ends = [&]<int kPiece>() __attribute__((always_inline)) {
      std::memcpy(to + first_, lanes + first_, kPiece * sizeof(T));
      std::memcpy(to + first_ + count_ - kPiece, lanes + first_ + count_ - kPiece,
                  kPiece * sizeof(T));
    };
    if (count_ >= kLanes<T> / 2) {
      ends.template operator()<kLanes<T> / 2>();
    } else if (count_ >= 2) {
      ends.template operator()<2>();
    } else if (count_ == 1) {
      to[first_] = lanes[first_];
    }
  }

  hn::Mask<Tag<T>> mask_;
  int first_;
  int count_;
};

// All the lanes, with the interface of LaneRange.
template <typename T>
struct AllLanes {
  static HWY_INLINE Vec<T> Keep(Vec<T> value, Vec<T> /*others*/) { return value; }
  static HWY_INLINE Vec<T> Load(const T* from) { return hn::LoadU(Tag<T>(), from); }
  static HWY_INLINE void Store(Vec<T> value, T* to) { hn::StoreU(value, Tag<T>(), to); }
};

// For aligned stores that go past the caches.
template <typename T>
struct StreamedLanes : AllLanes<T> {
  static HWY_INLINE void Store(Vec<T> value, T* to) { hn::Stream(value, Tag<T>(), to); }
};

template <typename T>
HWY_INLINE bool IsWhole(const Slot& slot) {
  return slot.end - slot.first == kLanes<T>;
}

// A copy moves its data as these, whose loads and shuffles keep all bits.
using Word = float;
inline constexpr int kWords = kLanes<Word>;

// The two kinds of destination that a copy has.
template <typename Stores>
struct Strided {
  using Whole = Stores;

  HWY_INLINE Word* At(int64_t offset) const { return first + offset; }

  Word* first;
};

struct InPanels {
  using Whole = AllLanes<Word>;

  HWY_INLINE InPanels(Word* to, const Panels& panels)
      : first(to),
        starts(panels.starts.data()),
        mask((int64_t{1} << panels.row_shift) - 1),
        row_shift(panels.row_shift),
        row_words(panels.row_words) {}

  HWY_INLINE Word* At(int64_t offset) const {
    const auto in_row = static_cast<uint64_t>(offset & mask);
    return first + starts[in_row / kWords] + in_row % kWords + (offset >> row_shift) * row_words;
  }

  Word* first;
  const int64_t* starts;
  int64_t mask;
  int row_shift;
  int64_t row_words;
};

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#endif  // ENGINE_KERNELS_SIMD_INL_H_
