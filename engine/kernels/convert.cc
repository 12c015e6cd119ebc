#include "engine/kernels/convert.h"

#include <bit>

#include "engine/core/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/convert.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd-inl.h"

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {
namespace {

// Each type in memory has Load, and most have Store, for vectors of any length. Lanes are passed as
// their bits.
template <typename D, typename Stored>
HWY_INLINE hn::Vec<D> Promoted(D d, const Stored* from) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Stored, D>(), from));
}

template <typename D, typename Stored>
HWY_INLINE void StoreTruncated(D /*d*/, hn::Vec<D> lanes, Stored* to) {
  const hn::Rebind<Stored, D> narrow;
  hn::StoreU(hn::TruncateTo(narrow, lanes), narrow, to);
}

template <typename Narrow, typename Wide = uint32_t, int kTerms = 1>
struct Integers {
  using Stored = Narrow;
  using Lane = Wide;

  template <typename D>
  static HWY_INLINE hn::Vec<D> Load(D d, const Stored* from, const CastTerms& cast) {
    constexpr int kBits = 8 * sizeof(Lane) / kTerms;
    hn::Vec<D> lanes = hn::Zero(d);
    EINLOOM_UNROLL
    for (int term = 0; term < kTerms; ++term) {
      hn::Vec<D> part = Promoted(d, from + (term == 0 ? 0 : cast.planes[term]));
      if constexpr (kTerms == 1 || kBits > 8 * sizeof(Stored)) {
        part = hn::Sub(hn::Xor(part, hn::Set(d, cast.flip)), hn::Set(d, cast.less));
        if (term + 1 < kTerms) part = hn::And(part, hn::Set(d, 0xffff));
      }
      lanes = hn::Or(lanes, term == 0 ? part : hn::ShiftLeftSame(part, term * kBits));
    }
    return kTerms == 4 ? hn::Xor(lanes, hn::Set(d, cast.flip * 0x01010101U)) : lanes;
  }

  template <typename D>
  static HWY_INLINE void Store(D d, hn::Vec<D> lanes, Stored* to) {
    StoreTruncated(d, lanes, to);
  }
};

struct Bools {
  using Stored = uint8_t;
  using Lane = uint32_t;

  template <typename D>
  static HWY_INLINE hn::Vec<D> Load(D d, const Stored* from, const CastTerms& cast) {
    return hn::IfThenZeroElse(hn::Eq(Promoted(d, from), hn::Zero(d)), hn::Set(d, cast.one));
  }

  // From floats, whose sign doesn't count.
  template <typename D>
  static HWY_INLINE void Store(D d, hn::Vec<D> lanes, Stored* to) {
    StoreTruncated(d, hn::Min(hn::ShiftLeft<1>(lanes), hn::Set(d, 1)), to);
  }
};

struct BFloats {
  using Stored = uint16_t;
  using Lane = uint32_t;

  template <typename D>
  static HWY_INLINE hn::Vec<D> Load(D d, const Stored* from, const CastTerms& /*cast*/) {
    return hn::ShiftLeft<16>(Promoted(d, from));
  }

  template <typename D>
  static HWY_INLINE void Store(D d, hn::Vec<D> lanes, Stored* to) {
    const hn::Vec<D> tie_up = hn::And(hn::ShiftRight<16>(lanes), hn::Set(d, 1));
    const hn::Vec<D> rounded = hn::Add(lanes, hn::Add(tie_up, hn::Set(d, 0x7fff)));
    const auto is_nan = hn::RebindMask(d, hn::IsNaN(hn::BitCast(hn::RebindToFloat<D>(), lanes)));
    const hn::Vec<D> quiet = hn::Or(lanes, hn::Set(d, 0x00400000));
    StoreTruncated(d, hn::ShiftRight<16>(hn::IfThenElse(is_nan, quiet, rounded)), to);
  }
};

// Where the CPU doesn't convert them, Highway loses infinities and NaN, and doesn't round.
struct Halves {
  using Stored = uint16_t;
  using Lane = uint32_t;

  template <typename D>
  static HWY_INLINE hn::Vec<D> Load(D d, const Stored* from, const CastTerms& /*cast*/) {
    const hn::RebindToFloat<D> floats;
    if constexpr (kIsa < Isa::kAvx2) {
      float lanes[hn::MaxLanes(floats)];
      for (float& lane : lanes) lane = static_cast<float>(Float16::FromBits(*from++));
      return hn::BitCast(d, hn::LoadU(floats, lanes));
    } else {
      return hn::BitCast(d, Promoted(floats, reinterpret_cast<const hwy::float16_t*>(from)));
    }
  }

  template <typename D>
  static HWY_INLINE void Store(D /*d*/, hn::Vec<D> bits, Stored* to) {
    const hn::RebindToFloat<D> floats;
    if constexpr (kIsa < Isa::kAvx2) {
      float lanes[hn::MaxLanes(floats)];
      hn::StoreU(hn::BitCast(floats, bits), floats, lanes);
      for (const float lane : lanes) *to++ = Float16(lane).bits();
    } else {
      const hn::Rebind<hwy::float16_t, D> halves;
      hn::StoreU(hn::DemoteTo(halves, hn::BitCast(floats, bits)), halves,
                 reinterpret_cast<hwy::float16_t*>(to));
    }
  }
};

struct Floats {
  using Stored = float;
  using Lane = uint64_t;

  template <typename D>
  static HWY_INLINE hn::Vec<D> Load(D d, const Stored* from, const CastTerms& /*cast*/) {
    return hn::BitCast(d, Promoted(hn::RebindToFloat<D>(), from));
  }
};

// Calls move(tag, index) for vectors that cover a run. With `may_overlap`, the last reaches back.
template <typename Lane, typename Move>
HWY_INLINE void CoverRun(int64_t run, bool may_overlap, const Move& move) {
  constexpr int kLength = kLanes<Lane>;
  int64_t done = 0;
  for (; done + kLength <= run; done += kLength) move(Tag<Lane>(), done);
  if (done == run) return;
  if (may_overlap && done > 0) return move(Tag<Lane>(), run - kLength);
  if constexpr (kLength > 4) {
    for (; done + 4 <= run; done += 4) move(hn::CappedTag<Lane, 4>(), done);
  }
  for (; done < run; ++done) move(hn::CappedTag<Lane, 1>(), done);
}

template <typename Type, typename Destination>
void WidenTo(const CopyProgram& program, const typename Type::Stored* from, const Destination to,
             Lookahead& ahead) {
  using Lane = typename Type::Lane;
  constexpr int64_t kLaneWords = sizeof(Lane) / sizeof(Word);
  const CastTerms cast = program.cast;
  const CopyProgram::Repeat step = program.step;
  const int64_t run = program.run;
  const bool pads = program.fills_padding && run % kLanes<Lane> != 0;
  const int64_t share = ahead.ShareOf(std::ssize(program.repeats));
  for (const CopyProgram::Repeat at : program.repeats) {
    ahead.Fetch(share);
    const auto* source = from + at.from / kLaneWords;
    const auto move = [&](auto d, int64_t element, int64_t word) __attribute__((always_inline)) {
      hn::StoreU(Type::Load(d, source + element, cast), d,
                 reinterpret_cast<Lane*>(to.At(at.to + word)));
    };
    if (program.method == CopyMethod::kElements) {
      for (int64_t i = 0; i < run; ++i)
        move(hn::CappedTag<Lane, 1>(), i * (step.from / kLaneWords), i * step.to);
      continue;
    }
    if (pads)
      AllLanes<Word>::Store(hn::Zero(Tag<Word>()), to.At(at.to + run / kLanes<Lane> * kWords));
    CoverRun<Lane>(run, !std::is_same_v<Destination, InPanels>,
                   [&](auto d, int64_t i)
                       __attribute__((always_inline)) { move(d, i, i * kLaneWords); });
  }
}

template <typename Type>
void Widen(const CopyProgram& program, const void* from, void* to, bool /*streams*/,
           Lookahead& ahead) {
  const auto* source = static_cast<const typename Type::Stored*>(from);
  auto* first = static_cast<Word*>(to);
  if (program.panels.starts.empty())
    return WidenTo<Type>(program, source, Strided<AllLanes<Word>>{first}, ahead);
  WidenTo<Type>(program, source, InPanels(first, program.panels), ahead);
}

template <typename Type>
void Narrow(const CopyProgram& program, const void* from, void* to, bool /*streams*/,
            Lookahead& ahead) {
  const CopyProgram::Repeat step = program.step;
  const int64_t run = program.run;
  const int64_t share = ahead.ShareOf(std::ssize(program.repeats));
  for (const CopyProgram::Repeat at : program.repeats) {
    ahead.Fetch(share);
    const uint32_t* source = static_cast<const uint32_t*>(from) + at.from;
    auto* destination = static_cast<typename Type::Stored*>(to) + at.to;
    const auto move = [&](auto d, int64_t lane, int64_t element) __attribute__((always_inline)) {
      Type::Store(d, hn::LoadU(d, source + lane), destination + element);
    };
    if (program.method == CopyMethod::kElements) {
      for (int64_t i = 0; i < run; ++i)
        move(hn::CappedTag<uint32_t, 1>(), i * step.from, i * step.to);
    } else {
      CoverRun<uint32_t>(run, true,
                         [&](auto d, int64_t i) __attribute__((always_inline)) { move(d, i, i); });
    }
  }
}

}  // namespace

CopyKernel WideningKernel(DType stored, DType lanes, int terms) {
  const bool is_byte = ElementSize(stored) == 1;
  if (terms == 4) return &Widen<Integers<uint8_t, uint32_t, 4>>;
  if (terms == 2)
    return is_byte ? &Widen<Integers<uint8_t, uint32_t, 2>>
                   : &Widen<Integers<uint16_t, uint32_t, 2>>;
  if (stored == DType::kBool) return &Widen<Bools>;
  if (stored == DType::kBFloat16) return &Widen<BFloats>;
  if (stored == DType::kFloat16) return &Widen<Halves>;
  if (stored == DType::kFloat32) return &Widen<Floats>;
  if (lanes == DType::kInt64) return &Widen<Integers<uint32_t, uint64_t>>;
  return is_byte ? &Widen<Integers<uint8_t>> : &Widen<Integers<uint16_t>>;
}

CopyKernel NarrowingKernel(DType stored) {
  if (stored == DType::kBool) return &Narrow<Bools>;
  if (stored == DType::kBFloat16) return &Narrow<BFloats>;
  if (stored == DType::kFloat16) return &Narrow<Halves>;
  return ElementSize(stored) == 1 ? &Narrow<Integers<uint8_t>> : &Narrow<Integers<uint16_t>>;
}

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#if HWY_ONCE
namespace einloom {

CopyKernel FindWideningKernel(Isa isa, DType stored, DType lanes, int terms) {
  return EINLOOM_FOR_ISA(isa, WideningKernel)(stored, lanes, terms);
}

CopyKernel FindNarrowingKernel(Isa isa, DType stored) {
  return EINLOOM_FOR_ISA(isa, NarrowingKernel)(stored);
}

}  // namespace einloom
#endif
