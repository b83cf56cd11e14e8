// The ReLU, forward and backward.
#pragma once

#include "tile.cuh"

// Unlike fmaxf, this lets a NaN through to the loss, where the caller sees it.
__device__ inline Operand rectified(Tile sums) {
#pragma unroll
  for (float& sum : sums.at) sum = sum < 0 ? 0 : sum;
  return rounded(sums);
}

// A bit for each of the lane's values.
__device__ inline unsigned active_bits(const Operand& units) {
  const Tile values = widened(units);
  unsigned bits = 0;
#pragma unroll
  for (int i = 0; i < LANE_VALUES; i++) bits |= (values.at[i] != 0) << i;
  return bits;
}

__device__ inline Operand where_active(Tile errors, unsigned bits) {
#pragma unroll
  for (int i = 0; i < LANE_VALUES; i++) errors.at[i] = bits >> i & 1 ? errors.at[i] : 0;
  return rounded(errors);
}
