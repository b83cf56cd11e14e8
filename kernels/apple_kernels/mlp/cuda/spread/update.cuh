// A step of one tile of the spread stack's weights.
#pragma once

#include "optimizer.cuh"

template <typename Kept>
__device__ inline void update(Kept& parameters, int index, const Optimizer& optimizer,
                              const Tile& sums, int decaying = TILE) {
  Parameter parameter = parameters.read(index);
  optimizer.descend(parameter, sums, 1, decaying);
  parameters.write(index, parameter);
}

// The errors are [unit, row], and the bias is repeated in every row of its tile.
template <typename Kept>
__device__ inline void update_bias(Kept& parameters, int index, const Optimizer& optimizer,
                                   const Operand (&errors)[ROW_TILES]) {
  Tile sums = {};
#pragma unroll
  for (const Operand& of_rows : errors) add_product(sums, ones(), of_rows);
  update(parameters, index, optimizer, sums, 0);
}
