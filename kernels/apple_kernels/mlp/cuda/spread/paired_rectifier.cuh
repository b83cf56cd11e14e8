// The ReLU, forward and backward, on two values at a time.
#pragma once

#include "tile.cuh"

// It lets a NaN through to the loss, where the caller sees it.
__device__ inline Operand rectified(const Tile& sums) {
  Operand units;
#pragma unroll
  for (int i = 0; i < LANE_PAIRS; i++) {
    asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;"
        : "=r"(units.pairs[i]) : "f"(sums.at[2 * i + 1]), "f"(sums.at[2 * i]));
  }
  return units;
}

__device__ inline Operand where_active(const Tile& errors, const Operand& units) {
  Operand kept = rounded(errors);
#pragma unroll
  for (int i = 0; i < LANE_PAIRS; i++) {
    unsigned mask;
    asm("set.neu.u32.bf16x2 %0, %1, %2;" : "=r"(mask) : "r"(units.pairs[i]), "r"(0));
    kept.pairs[i] &= mask;
  }
  return kept;
}
