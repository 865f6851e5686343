// Prints one core's f32 FLOP/s on fused multiply-adds that wait for nothing.
#include <algorithm>
#include <chrono>
#include <cstdio>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif
constexpr int CHAINS = 12;
constexpr long ROUNDS = 10'000'000;
using Vector = float __attribute__((vector_size(4 * LANES)));

int main() {
  volatile float opaque = 0.5f;
  double best = 0;
  for (int burst = 0; burst < 30; burst++) {
    Vector half = Vector{} + opaque, sums[CHAINS];
    for (Vector& sum : sums) sum = Vector{} + opaque;
    auto began = std::chrono::steady_clock::now();
    for (long round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * half + half;
    }
    for (Vector sum : sums) {
      for (int lane = 0; lane < LANES; lane++) opaque = sum[lane] / 2;
    }
    std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    best = std::max(best, 2.0 * LANES * CHAINS * ROUNDS / took.count());
  }
  std::printf("%.0f\n", best);
}
