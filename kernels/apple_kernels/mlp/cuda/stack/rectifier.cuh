// The ReLU, forward and backward.
#pragma once

#include "tile.cuh"

// Unlike fmaxf, this lets a NaN through to the loss, where the caller sees it.
__device__ inline Operand rectified(Tile sums) {
#pragma unroll
  for (float& sum : sums.at) sum = sum < 0 ? 0 : sum;
  return rounded(sums);
}

__device__ inline Operand where_active(Tile errors, const Operand& units) {
  const Tile values = widened(units);
#pragma unroll
  for (int i = 0; i < LANE_VALUES; i++) errors.at[i] = values.at[i] == 0 ? 0 : errors.at[i];
  return rounded(errors);
}
