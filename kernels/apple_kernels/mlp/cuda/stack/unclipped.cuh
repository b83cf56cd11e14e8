// What stands for clipping.cuh in a run that is not private.
#pragma once

#include "memory.cuh"

class Clipping {
 public:
  __device__ explicit Clipping(Board& board) : board(board) {}

  __device__ void add_inputs(int, const Operand&) {}
  __device__ void add_errors(int, const Operand&) {}

  __device__ void settle(const Operand (&first_errors)[UNIT_TILES]) {
    if (!has_row_tile()) return;
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      board.hidden_errors[warp()][u].write(transposed(first_errors[u]));
    }
  }

  __device__ Operand by_unit(const Sheet& errors, int) const { return errors.read_transposed(); }

 private:
  Board& board;
};
