#include "tests/bench/plain_loops.h"

#include <algorithm>
#include <cmath>

namespace einloom::bench {

void PlainConvolve1D(const float* __restrict signal, const float* __restrict filter,
                     float* __restrict result) {
  for (int place = 0; place <= kSignal - kTaps; ++place) {
    float sum = 0;
    for (int tap = 0; tap < kTaps; ++tap) sum += filter[tap] * signal[place + tap];
    result[place] = sum;
  }
}

void PlainConvolve2D(const float* __restrict signal, const float* __restrict filters,
                     float* __restrict result) {
  constexpr int kPlaces = kSide - kWindow + 1;
  for (int place = 0; place < kPlaces * kPlaces; ++place) {
    const float* patch = &signal[(place / kPlaces * kSide + place % kPlaces) * kChannels];
    for (int number = 0; number < kFilters; ++number) {
      float sum = 0;
      for (int i = 0; i < kWindow; ++i) {
        for (int j = 0; j < kWindow; ++j) {
          for (int c = 0; c < kChannels; ++c) {
            sum += patch[(i * kSide + j) * kChannels + c] *
                   filters[((number * kWindow + i) * kWindow + j) * kChannels + c];
          }
        }
      }
      result[place * kFilters + number] = sum;
    }
  }
}

void PlainSoftmax(const float* __restrict logits, float* __restrict result) {
  for (int row = 0; row < kRows; ++row, logits += kColumns, result += kColumns) {
    const float largest = *std::max_element(logits, logits + kColumns);
    float sum = 0;
    for (int i = 0; i < kColumns; ++i) sum += result[i] = std::exp(logits[i] - largest);
    const float scale = 1 / sum;
    for (int i = 0; i < kColumns; ++i) result[i] *= scale;
  }
}

void PlainChain(const float* __restrict a, const float* __restrict b, const float* __restrict c,
                float* __restrict result) {
  for (int i = 0; i < kElements; ++i)
    result[i] = std::max(a[i] * b[i] + c[i], 0.0F) / (1 + std::abs(a[i]));
}

void PlainGelu(const float* __restrict x, float* __restrict result) {
  for (int i = 0; i < kElements; ++i) result[i] = x[i] * 0.5F * (1 + std::erf(x[i] * 0.70710678F));
}

}  // namespace einloom::bench
