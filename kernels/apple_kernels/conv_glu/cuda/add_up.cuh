// Finishes the slopes of the bias and of the weight.
#pragma once

#include "weight_slopes.cuh"

// Four neighbouring columns of [COUNT, QUADS], added up over every STRIDE-th row from `first` on.
// They are read past L1, where a kernel that has started early could find old values.
template <int COUNT, long long QUADS, int STRIDE>
float4 column_sums(const void* parts, int first, int quad) {
  const float4* own = static_cast<const float4*>(parts) + quad;
  float4 total = {};
#pragma unroll 16
  for (int trip = 0; trip < ceil_div(COUNT, STRIDE); trip++) {
    const int row = first + trip * STRIDE;
    const float4 part = row < COUNT ? __ldcg(own + row * QUADS) : float4{};
    total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
  }
  return total;
}

// A warp for every four biases, then a thread for every four weights.
extern "C" __global__ void add_up(const BackwardCall call) {
  constexpr int BIAS_QUADS = SUM_PANELS * PANEL_WIDTH / 4;
  if (const int quad = thread_index() / LANES; quad < BIAS_QUADS) {
    // The bands are from `input_slopes`, which had ended before this kernel could start.
    float4 total = column_sums<BANDS, BIAS_QUADS, LANES>(call.passed->band_sums, lane(), quad);
    for (int apart = 1; apart < LANES; apart *= 2) {
      const auto with_other = [&](float own) { return own + __shfl_xor_sync(~0u, own, apart); };
      total = {with_other(total.x), with_other(total.y), with_other(total.z), with_other(total.w)};
    }
    const int row = weight_row(4 * quad);
    if (lane() == 0 && row >= 0) reinterpret_cast<float4&>(call.bias_slopes[row]) = total;
  } else {
    take_turn();
    if (const int own = thread_index() - BIAS_QUADS * LANES; own < SPLIT_QUADS) {
      const float4 total = column_sums<SPLITS, SPLIT_QUADS, 1>(call.passed->split_sums, 0, own);
      WeightSlopes{call}.put(own, total);
    }
  }
}
