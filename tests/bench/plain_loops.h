// The Value library's rivals: plain loops, built with -O3 -march=native. They get the same help as
// a compiled kernel does, since sizes are constants and arrays don't overlap.
#ifndef TESTS_BENCH_PLAIN_LOOPS_H_
#define TESTS_BENCH_PLAIN_LOOPS_H_

namespace einloom::bench {

inline constexpr int kSignal = 1 << 16;
inline constexpr int kTaps = 15;
void PlainConvolve1D(const float* signal, const float* filter, float* result);

inline constexpr int kSide = 56;
inline constexpr int kChannels = 32;
inline constexpr int kWindow = 3;
inline constexpr int kFilters = 32;
void PlainConvolve2D(const float* signal, const float* filters, float* result);

inline constexpr int kRows = 256;
inline constexpr int kColumns = 1000;
void PlainSoftmax(const float* logits, float* result);

inline constexpr int kElements = 1 << 15;
// max(a·b + c, 0) / (1 + |a|)
void PlainChain(const float* a, const float* b, const float* c, float* result);
// x/2 · (1 + erf(x/√2))
void PlainGelu(const float* x, float* result);

}  // namespace einloom::bench

#endif  // TESTS_BENCH_PLAIN_LOOPS_H_
