// Each LaneOp, as the tiles take it. Highway includes this once for each target, so its guard
// toggles.
//
// An operation gathers a vector of results in kSums sums. For each of those, Broadcast makes a
// factor of one element of A, or Spread of a vector of them, and MulAdd adds its products with B.
// The sums start as Zero. Finish gives alpha times the results, and AddOld adds beta times C.
#if defined(ENGINE_KERNELS_LANE_OPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ENGINE_KERNELS_LANE_OPS_INL_H_
#undef ENGINE_KERNELS_LANE_OPS_INL_H_
#else
#define ENGINE_KERNELS_LANE_OPS_INL_H_
#endif

#include <cfenv>
#include <limits>

#include "engine/core/semiring.h"
#include "engine/kernels/simd-inl.h"

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {

// An Epilogue, ready for vectors of T.
template <typename T>
struct Finisher {
  explicit HWY_INLINE Finisher(const Epilogue& epilogue)
      : alpha(static_cast<T>(epilogue.alpha)),
        beta(static_cast<T>(epilogue.beta)),
        streams(epilogue.streams) {
    if constexpr (std::is_floating_point_v<T>) {
      const T sign_a = epilogue.conjugate_a ? -1 : 1;
      const T sign_b = epilogue.conjugate_b ? -1 : 1;
      const Tag<T> d;
      real_scale = hn::OddEven(hn::Set(d, alpha * sign_b), hn::Set(d, alpha));
      imag_scale = hn::OddEven(hn::Set(d, alpha * sign_a), hn::Set(d, -alpha * sign_a * sign_b));
    }
  }

  Vec<T> real_scale = hn::Zero(Tag<T>());
  Vec<T> imag_scale = hn::Zero(Tag<T>());
  T alpha;
  T beta;
  bool streams;
};

template <typename Lane>
struct OneSum {
  using T = Lane;
  static constexpr int kSums = 1;
  static constexpr bool kIsComplex = false;
  static constexpr bool kSkipsNans = false;

  static HWY_INLINE Vec<T> Zero() { return hn::Zero(Tag<T>()); }
  static HWY_INLINE Vec<T> Broadcast(const T* a, int /*sum*/) {
    T word;  // It may have been written as another type.
    std::memcpy(&word, a, sizeof(T));
    return hn::Set(Tag<T>(), word);
  }
  static HWY_INLINE Vec<T> Spread(Vec<T> a, int /*sum*/) { return a; }
  static HWY_INLINE Vec<T> Finish(const Vec<T>* sums, const Finisher<T>& finisher) {
    if constexpr (std::is_integral_v<T>) {
      return sums[0];
    } else {
      return hn::Mul(sums[0], hn::Set(Tag<T>(), finisher.alpha));
    }
  }
  // For a beta other than 0.
  static HWY_INLINE Vec<T> AddOld(Vec<T> old, [[maybe_unused]] T beta, Vec<T> product) {
    if constexpr (std::is_integral_v<T>) {
      return hn::Add(old, product);
    } else {
      return hn::MulAdd(old, hn::Set(Tag<T>(), beta), product);
    }
  }
  static HWY_INLINE void UpdateWithSum(Vec<T> lanes, T beta, T* to) {
    const T sum = hn::GetLane(hn::SumOfLanes(Tag<T>(), lanes));
    *to = beta == 0 ? sum : sum + beta * *to;
  }
};

template <typename Op, typename Lanes, typename T = typename Op::T>
HWY_INLINE void Update(Vec<T> product, const Lanes& lanes, T beta, T* to) {
  if (beta != 0) product = Op::AddOld(lanes.Load(to), beta, product);
  lanes.Store(product, to);
}

template <typename T>
struct RealOp : OneSum<T> {
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int /*sum*/) {
    return hn::MulAdd(a, b, total);
  }
};

// The sums are re(a) * b and im(a) * b, so that the inner loop is that of real numbers. When they
// are joined, conjugation is a matter of signs.
template <typename T>
struct ComplexOp : RealOp<T> {
  static constexpr int kSums = 2;
  static constexpr bool kIsComplex = true;

  static HWY_INLINE Vec<T> Broadcast(const T* a, int sum) { return hn::Set(Tag<T>(), a[sum]); }
  static HWY_INLINE Vec<T> Spread(Vec<T> a, int sum) {
    return sum == 0 ? hn::DupEven(a) : hn::DupOdd(a);
  }
  static HWY_INLINE Vec<T> Finish(const Vec<T>* sums, const Finisher<T>& finisher) {
    return hn::MulAdd(hn::Reverse2(Tag<T>(), sums[1]), finisher.imag_scale,
                      hn::Mul(sums[0], finisher.real_scale));
  }
};

// Max-plus or min-plus. To carry a NaN into a sum would take a third instruction for each term. So
// the sums skip such terms, which raises FE_INVALID, and KeepingNans then mends the block.
template <typename T, Semiring kSemiring>
struct TropicalOp : OneSum<T> {
  static constexpr bool kSkipsNans = true;
  static constexpr bool kIsMax = kSemiring == Semiring::kMaxPlus;

  // It is `total` if either is NaN.
  static HWY_INLINE Vec<T> Better(Vec<T> term, Vec<T> total) {
#if HWY_ARCH_X86
    return kIsMax ? hn::Max(term, total) : hn::Min(term, total);
#else
    return hn::IfThenElse(kIsMax ? hn::Gt(term, total) : hn::Lt(term, total), term, total);
#endif
  }

  static HWY_INLINE Vec<T> Zero() { return hn::Set(Tag<T>(), static_cast<T>(ZeroOf(kSemiring))); }
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int /*sum*/) {
    return Better(hn::Add(a, b), total);
  }
  static HWY_INLINE Vec<T> Finish(const Vec<T>* sums, const Finisher<T>& /*finisher*/) {
    return sums[0];
  }
  static HWY_INLINE Vec<T> AddOld(Vec<T> old, T /*beta*/, Vec<T> product) {
    return Better(product, old);
  }
  static HWY_INLINE void UpdateWithSum(Vec<T> lanes, T beta, T* to) {
    const Tag<T> d;
    const Vec<T> best = kIsMax ? hn::MaxOfLanes(d, lanes) : hn::MinOfLanes(d, lanes);
    *to = hn::GetLane(beta == 0 ? best : Better(best, hn::Set(d, *to)));
  }
};

// Writes NaN to each element of C that has a term a + b that is NaN.
template <typename T, KernelForm kForm>
HWY_NOINLINE void MarkNans(const BlockTables& block, const T* a, const T* b, T* c) {
  const Tag<T> d;
  const auto mark = [&](const Offsets& at, const Slot& slot) {
    auto nans = hn::FirstN(d, 0);
    for (const Offsets& k : block.depth) {
      const T* down = a + at.a + slot.at.a + k.a;
      const Vec<T> term =
          hn::Add(kForm == KernelForm::kBroadcast ? hn::Set(d, *down) : hn::LoadU(d, down),
                  hn::LoadU(d, b + at.b + slot.at.b + k.b));
      nans = hn::Or(nans, hn::IsNaN(term));
    }
    if (hn::AllFalse(d, nans)) return;
    T marks[kLanes<T>];
    hn::StoreU(hn::IfThenElseZero(nans, hn::Set(d, T{1})), d, marks);
    for (int lane = slot.first; lane < slot.end; ++lane) {
      if (marks[lane] != 0)
        c[at.c + slot.at.c + (kForm == KernelForm::kDot ? 0 : lane)] =
            std::numeric_limits<T>::quiet_NaN();
    }
  };
  for (const Offsets& batch : block.batch) {
    for (const Offsets& row : block.rows) {
      for (const Offsets& column : block.columns) {
        const Offsets at = {batch.a + row.a, batch.b + column.b, batch.c + row.c + column.c};
        for (const Slot& slot : block.slots) mark(at, slot);
      }
    }
  }
}

// kMultiply, and a second pass over the block if that may have skipped a NaN.
template <typename Op, KernelForm kForm, MultiplyKernel kMultiply>
void KeepingNans(const BlockTables& block, const void* a, const void* b, void* c,
                 const Epilogue& epilogue, Lookahead& ahead) {
  using T = typename Op::T;
  // Testing the flag is much faster than clearing it.
  if (std::fetestexcept(FE_INVALID) != 0) std::feclearexcept(FE_INVALID);
  kMultiply(block, a, b, c, epilogue, ahead);
  if (std::fetestexcept(FE_INVALID) != 0) {
    MarkNans<T, kForm>(block, static_cast<const T*>(a), static_cast<const T*>(b),
                       static_cast<T*>(c));
  }
}

template <typename Op, KernelForm kForm, MultiplyKernel kMultiply>
constexpr MultiplyKernel WholeKernel() {
  if constexpr (Op::kSkipsNans) {
    return &KeepingNans<Op, kForm, kMultiply>;
  } else {
    return kMultiply;
  }
}

// Adds `product`, which the instruction `multiply` makes of `a` and `b`, to `total`. It is one
// statement, since a compiler may reorder sums of integers and then run out of registers.
#undef EINLOOM_MULTIPLY_ADD
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
#define EINLOOM_MULTIPLY_ADD(multiply, add, product) \
  auto sums = total.raw;                             \
  decltype(sums) made;                               \
  asm(multiply " %3, %2, %1\n\t" add " %1, %0, %0"   \
      : "+v"(sums), "=&v"(made)                      \
      : "v"(a.raw), "v"(b.raw));                     \
  return Vec<T> { sums }
#else
#define EINLOOM_MULTIPLY_ADD(multiply, add, product) \
  return hn::BitCast(Tag<T>(), AddAs(total, product))

template <typename Total, typename Product>
HWY_INLINE Product AddAs(Total total, Product product) {
  return hn::Add(hn::BitCast(hn::DFromV<Product>(), total), product);
}
#endif

struct Int32Op : OneSum<uint32_t> {
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int /*sum*/) {
    EINLOOM_MULTIPLY_ADD("vpmulld", "vpaddd", hn::Mul(a, b));
  }
};

#if HWY_TARGET == HWY_AVX3
struct Int64Op : OneSum<uint64_t> {
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int /*sum*/) {
    EINLOOM_MULTIPLY_ADD("vpmullq", "vpaddq", );
  }
};
#else
// With no multiplication of 64 bits, one sum has the products of the low halves. The other has, in
// the halves of each lane, those of a low half with a high one.
struct Int64Op : OneSum<uint64_t> {
  static constexpr int kSums = 2;

  static HWY_INLINE Vec<uint32_t> Halves(Vec<T> value) {
    return hn::BitCast(Tag<uint32_t>(), value);
  }
  static HWY_INLINE Vec<T> Spread(Vec<T> a, int sum) {
    return sum == 0 ? a : hn::BitCast(Tag<T>(), hn::Shuffle2301(Halves(a)));
  }
  static HWY_INLINE Vec<T> Broadcast(const T* a, int sum) {
    return Spread(OneSum::Broadcast(a, sum), sum);
  }
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int sum) {
    if (sum == 0) {
      EINLOOM_MULTIPLY_ADD("vpmuludq", "vpaddq", hn::MulEven(Halves(a), Halves(b)));
    }
    EINLOOM_MULTIPLY_ADD("vpmulld", "vpaddd", hn::Mul(Halves(a), Halves(b)));
  }
  static HWY_INLINE Vec<T> Finish(const Vec<T>* sums, const Finisher<T>& /*finisher*/) {
    return hn::Add(sums[0], hn::ShiftLeft<32>(hn::Add(sums[1], hn::ShiftRight<32>(sums[1]))));
  }
};
#endif
static_assert(Int64Op::kSums == SumsOf(LaneOp::kInt64, kIsa));

struct ShortPairsOp : OneSum<uint32_t> {
  static HWY_INLINE Vec<int32_t> SumsOfPairs(Vec<T> a, Vec<T> b) {
    const Tag<int32_t> d;
    const Tag<int16_t> shorts;
    Vec<int32_t> second = hn::Zero(d);
    const Vec<int32_t> first = hn::ReorderWidenMulAccumulate(
        d, hn::BitCast(shorts, a), hn::BitCast(shorts, b), hn::Zero(d), second);
    return hn::RearrangeToOddPlusEven(first, second);
  }
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int /*sum*/) {
    EINLOOM_MULTIPLY_ADD("vpmaddwd", "vpaddd", SumsOfPairs(a, b));
  }
};

struct ByteQuadsOp : OneSum<uint32_t> {
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int /*sum*/) {
#if HWY_TARGET == HWY_AVX3
    auto sums = total.raw;
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a.raw), "v"(b.raw));
    return Vec<T>{sums};
#else
    const Vec<int16_t> signed_b = hn::BitCast(Tag<int16_t>(), b);
    const Vec<T> bytes = hn::Set(Tag<T>(), 0x00ff00ff);
    const Vec<T> even_b = hn::BitCast(Tag<T>(), hn::ShiftRight<8>(hn::ShiftLeft<8>(signed_b)));
    total = ShortPairsOp::MulAdd(hn::And(a, bytes), even_b, total, 0);
    return ShortPairsOp::MulAdd(hn::And(hn::ShiftRight<8>(a), bytes),
                                hn::BitCast(Tag<T>(), hn::ShiftRight<8>(signed_b)), total, 0);
#endif
  }
};

struct BFloat16PairsOp : OneSum<float> {
  static HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> total, int /*sum*/) {
#if HWY_TARGET == HWY_AVX3
    auto sums = total.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a.raw), "v"(b.raw));
    return Vec<T>{sums};
#else
    const Tag<T> d;
    const Tag<uint32_t> bits;
    const Vec<T> upper = hn::BitCast(d, hn::Set(bits, 0xffff0000));
    total = hn::MulAdd(hn::And(a, upper), hn::And(b, upper), total);
    return hn::MulAdd(hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(bits, a))),
                      hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(bits, b))), total);
#endif
  }
};

// Kernel<the operation>::kFunction, for those whose words hold one term.
template <template <typename> class Kernel>
MultiplyKernel KernelOfOneTerm(LaneOp op) {
  if (op == LaneOp::kFloat32) return Kernel<RealOp<float>>::kFunction;
  if (op == LaneOp::kFloat64) return Kernel<RealOp<double>>::kFunction;
  if (op == LaneOp::kComplex64) return Kernel<ComplexOp<float>>::kFunction;
  if (op == LaneOp::kComplex128) return Kernel<ComplexOp<double>>::kFunction;
  if (op == LaneOp::kMaxPlus32) return Kernel<TropicalOp<float, Semiring::kMaxPlus>>::kFunction;
  if (op == LaneOp::kMaxPlus64) return Kernel<TropicalOp<double, Semiring::kMaxPlus>>::kFunction;
  if (op == LaneOp::kMinPlus32) return Kernel<TropicalOp<float, Semiring::kMinPlus>>::kFunction;
  if (op == LaneOp::kMinPlus64) return Kernel<TropicalOp<double, Semiring::kMinPlus>>::kFunction;
  return op == LaneOp::kInt32 ? Kernel<Int32Op>::kFunction : Kernel<Int64Op>::kFunction;
}

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#endif  // ENGINE_KERNELS_LANE_OPS_INL_H_
