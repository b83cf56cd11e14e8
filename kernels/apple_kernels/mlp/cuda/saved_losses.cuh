// Between two legs of a run, each thread's sum of losses lies at the end of its block's state.
#pragma once

#include "memory.cuh"

constexpr int LOSSES_STATE = THREADS * sizeof(double) / sizeof(StoredTile);

__device__ inline double& saved_loss(const Run& run) {
  StoredTile* end = run.state + (block_rank() + 1) * STATE_TILES;
  return reinterpret_cast<double*>(end)[int(threadIdx.x) - THREADS];
}

__device__ inline void take_up_losses(Board& board) {
  if (!has_row_tile()) return;
  board.losses[warp()][lane()] = board.run.taken > 0 ? saved_loss(board.run) : 0;
}

__device__ inline void hand_in_losses(const Board& board) {
  if (has_row_tile()) saved_loss(board.run) = board.losses[warp()][lane()];
}
