// Measures the two ceilings of the roofline, and prints them as one JSON object. It runs a thread
// on each core that it is allowed, so its caller chooses them through the affinity mask.

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <thread>
#include <vector>

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

// Enough independent sums to hide the latency of every unit, and few enough to stay in registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kChains = 24;
#else
constexpr int kChains = 12;
#endif

using Floats [[gnu::vector_size(kVectorBytes)]] = float;
using Doubles [[gnu::vector_size(kVectorBytes)]] = double;

constexpr int kSteps = 4'000'000;
constexpr size_t kLeastBytes = size_t{1} << 30;
constexpr std::chrono::milliseconds kWindow{600};

// Makes the compiler assume that `value` is read and changed.
template <typename T>
void Escape(T& value) {
  asm volatile("" : "+m"(value) : : "memory");
}

template <typename Vector>
void MultiplyAdd() {
  Vector factor = Vector{} + 0.5F;
  std::array<Vector, kChains> sums{};
  Escape(factor);
  Escape(sums);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Escape(sums);
}

template <size_t Streams>
void Read(const std::vector<Floats>& array) {
  const size_t length = array.size() / Streams;
  std::array<Floats, Streams> sums{};
  for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll 8
    for (size_t stream = 0; stream < Streams; ++stream) sums[stream] += array[stream * length + i];
  }
  Escape(sums);
}

// From the first half to the second, so that it moves as many bytes as Read.
void Copy(std::vector<Floats>& array) {
  const size_t half = array.size() / 2;
  const Floats* from = array.data();
  Floats* to = array.data() + half;
  for (size_t i = 0; i < half; ++i) {
#if defined(__AVX512F__)
    _mm512_stream_ps(reinterpret_cast<float*>(to + i), from[i]);
#elif defined(__AVX__)
    _mm256_stream_ps(reinterpret_cast<float*>(to + i), from[i]);
#elif defined(__SSE2__)
    _mm_stream_ps(reinterpret_cast<float*>(to + i), from[i]);
#else
    to[i] = from[i];
#endif
  }
  Escape(to);
}

std::vector<int> AllowedCores() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof mask, &mask);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

template <typename Work>
void RunOnEach(const std::vector<int>& cores, const Work& work) {
  std::vector<std::jthread> threads;
  threads.reserve(cores.size());
  for (size_t i = 0; i < cores.size(); ++i) {
    threads.emplace_back([&, i] {
      cpu_set_t mask{};
      CPU_SET(cores[i], &mask);
      sched_setaffinity(0, sizeof mask, &mask);
      work(i);
    });
  }
}

// Units a second over all cores, in the best round. One call of `work` does `units`.
template <typename Work>
double BestRate(const std::vector<int>& cores, double units, const Work& work) {
  using Clock = std::chrono::steady_clock;
  auto best = Clock::duration::max();
  for (const auto end = Clock::now() + kWindow; Clock::now() < end;) {
    const auto start = Clock::now();
    RunOnEach(cores, work);
    best = std::min(best, Clock::now() - start);
  }
  return units * static_cast<double>(cores.size()) / std::chrono::duration<double>(best).count();
}

template <typename Vector>
double PeakFlops(const std::vector<int>& cores) {
  constexpr size_t kLanes = kVectorBytes / sizeof(Vector{}[0]);
  return BestRate(cores, 2.0 * kLanes * kChains * kSteps, [](size_t) { MultiplyAdd<Vector>(); });
}

}  // namespace

int main() {
  const std::vector<int> cores = AllowedCores();
  const double float32 = PeakFlops<Floats>(cores);
  const double float64 = PeakFlops<Doubles>(cores);

  const size_t cache = std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 0L);
  // The odd tail keeps the streams from falling into the same sets of the caches.
  const size_t length = (std::max(kLeastBytes, 8 * cache) / cores.size() + 39'936) / kVectorBytes;
  std::vector<std::vector<Floats>> arrays(cores.size());
  RunOnEach(cores, [&](size_t i) { arrays[i].assign(length, Floats{} + 1); });
  const auto bytes = static_cast<double>(length * kVectorBytes);
  const double read = std::max({BestRate(cores, bytes, [&](size_t i) { Read<2>(arrays[i]); }),
                                BestRate(cores, bytes, [&](size_t i) { Read<4>(arrays[i]); }),
                                BestRate(cores, bytes, [&](size_t i) { Read<8>(arrays[i]); })});
  const double copy = BestRate(cores, bytes, [&](size_t i) { Copy(arrays[i]); });

  std::printf(R"({"vector_bits": %d, "float32_flops": %.4g, "float64_flops": %.4g, )"
              R"("read_bytes_per_second": %.4g, "copy_bytes_per_second": %.4g})"
              "\n",
              8 * kVectorBytes, float32, float64, read, copy);
}
