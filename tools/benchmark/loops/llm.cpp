// The loops of llm.py in float32, for g++ to do its best with. The benchmark gives the sizes as
// macros, since einloom knows them too. Each function takes its arguments, and then its result.
#include <algorithm>
#include <cmath>

extern "C" void Rope(const float (*__restrict x)[HEADS][LENGTH][WIDTH],
                     const float (*__restrict cos)[WIDTH / 2],
                     const float (*__restrict sin)[WIDTH / 2],
                     float (*__restrict y)[HEADS][LENGTH][WIDTH]) {
  constexpr int kHalf = WIDTH / 2;
#pragma omp parallel for collapse(2)
  for (int b = 0; b < BATCH; ++b) {
    for (int h = 0; h < HEADS; ++h) {
      for (int s = 0; s < LENGTH; ++s) {
        for (int i = 0; i < kHalf; ++i) {
          const float lo = x[b][h][s][i];
          const float hi = x[b][h][s][i + kHalf];
          y[b][h][s][i] = lo * cos[s][i] - hi * sin[s][i];
          y[b][h][s][i + kHalf] = hi * cos[s][i] + lo * sin[s][i];
        }
      }
    }
  }
}

extern "C" void Attention(const float (*__restrict q)[HEADS][LENGTH][WIDTH],
                          const float (*__restrict k)[HEADS][LENGTH][WIDTH],
                          const float (*__restrict v)[HEADS][LENGTH][WIDTH],
                          float (*__restrict o)[HEADS][LENGTH][WIDTH]) {
  const float scale = 1 / std::sqrt(float{WIDTH});
#pragma omp parallel for collapse(2)
  for (int b = 0; b < BATCH; ++b) {
    for (int h = 0; h < HEADS; ++h) {
      for (int i = 0; i < LENGTH; ++i) {
        float top = -1e30F;  // -ffast-math has no infinities.
        float total = 0;
        std::fill_n(o[b][h][i], WIDTH, 0.0F);
        for (int j = 0; j < (CAUSAL ? i + 1 : LENGTH); ++j) {
          float s = 0;
          for (int d = 0; d < WIDTH; ++d) s += q[b][h][i][d] * k[b][h][j][d];
          s *= scale;
          const float new_top = std::max(top, s);
          const float shrink = std::exp(top - new_top);
          const float p = std::exp(s - new_top);
          total = total * shrink + p;
          for (int d = 0; d < WIDTH; ++d)
            o[b][h][i][d] = o[b][h][i][d] * shrink + p * v[b][h][j][d];
          top = new_top;
        }
        for (int d = 0; d < WIDTH; ++d) o[b][h][i][d] /= total;
      }
    }
  }
}

extern "C" void Scan(const float (*__restrict u)[LENGTH][WIDTH],
                     const float (*__restrict dt)[LENGTH][WIDTH],
                     const float (*__restrict a)[STATES],
                     const float (*__restrict bm)[LENGTH][STATES],
                     const float (*__restrict cm)[LENGTH][STATES],
                     float (*__restrict y)[LENGTH][WIDTH]) {
#pragma omp parallel for collapse(2)
  for (int b = 0; b < BATCH; ++b) {
    for (int d = 0; d < WIDTH; ++d) {
      float state[STATES] = {};
      for (int t = 0; t < LENGTH; ++t) {
        float out = 0;
        for (int n = 0; n < STATES; ++n) {
          const float decay = std::exp(dt[b][t][d] * a[d][n]);
          state[n] = decay * state[n] + dt[b][t][d] * bm[b][t][n] * u[b][t][d];
          out += state[n] * cm[b][t][n];
        }
        y[b][t][d] = out;
      }
    }
  }
}
