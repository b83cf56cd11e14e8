// The stack of a linear model, which has no layers: the first layer's units are the outputs.
#pragma once

#include "clipping.cuh"
#include "loss.cuh"

static_assert(BLOCKS == 1 && UNIT_TILES == OUTPUT_TILES);

constexpr int STACK_STATE = 0;

class Stack {
 public:
  __device__ Stack(Board& board, StoredTile*) : board(board) {}

  __device__ void forward_and_backward(Pass pass, const Optimizer&) {
    Clipping clipping(board);
    Operand errors[OUTPUT_TILES] = {};
    if (has_row_tile()) {
      Loss loss(board.agenda, pass.real_rows(board.run));
      Tile outputs[OUTPUT_TILES];
#pragma unroll
      for (int o = 0; o < OUTPUT_TILES; o++) {
        outputs[o] = board.hidden_sums(o);
        loss.observe(outputs[o], o * TILE);
      }
#pragma unroll
      for (int o = 0; o < OUTPUT_TILES; o++) errors[o] = rounded(loss.errors(outputs[o], o * TILE));
    }
    clipping.settle(errors);
    __syncthreads();
  }

  __device__ void finish() const {}

 private:
  Board& board;
};
