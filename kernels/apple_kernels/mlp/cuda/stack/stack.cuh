// The layers above the first: from the shares of its sums on the board to its errors on the board.
//
// Warp i takes the i-th tile of the pass's rows up through the layers and down again, in registers.
#pragma once

#ifdef PRIVATE
#include "clipping.cuh"
#else
#include "unclipped.cuh"
#endif
#include "last_layer.cuh"
#ifdef DEEP
#include "middle_layer.cuh"
#endif

constexpr int LAYERS_STATE = (LAST_PARAMETERS + MIDDLE_PARAMETERS) * PLANES;
#ifdef PRIVATE
constexpr int STACK_STATE = LAYERS_STATE;
#else
constexpr int STACK_STATE = LAYERS_STATE + THREADS * sizeof(double) / sizeof(StoredTile);
#endif

class Stack {
 public:
  __device__ Stack(Board& board, StoredTile* state)
      : board(board),
#ifdef DEEP
        middle(board, state + LAST_PARAMETERS * PLANES),
#endif
        last(board, state) {
#ifndef PRIVATE
    if (has_row_tile()) board.losses[warp()][lane()] = board.run.taken > 0 ? saved_loss() : 0;
#endif
  }

  // Every thread of the cluster must call it.
  __device__ void forward_and_backward(Pass pass, const Optimizer& optimizer) {
    Loss loss(board.agenda, pass.real_rows(board.run));
    Clipping clipping(board);
    Operand hidden[UNIT_TILES] = {}, errors[UNIT_TILES] = {};
    if (has_row_tile()) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) hidden[u] = rectified(board.hidden_sums(u));
    }

#ifdef DEEP
    Operand top[TOP_TILES] = {}, top_errors[MIDDLE_TILES] = {};
    middle.forward(hidden, top);
    last.forward_and_backward(top, top_errors, loss, optimizer, clipping);
    middle.backward(hidden, top_errors, errors, clipping);
#else
    const auto& top = hidden;
    last.forward_and_backward(top, errors, loss, optimizer, clipping);
#endif
    clipping.settle(errors);
    __syncthreads();

#ifdef DEEP
    middle.descend(optimizer, clipping);
#endif
#ifdef PRIVATE
    last.descend(top, loss, clipping);
#else
    if (has_row_tile()) board.losses[warp()][lane()] += loss.sum;
#endif
  }

  __device__ void finish() const {
#ifdef DEEP
    middle.finish();
#endif
    last.finish();
#ifndef PRIVATE
    if (has_row_tile()) saved_loss() = board.losses[warp()][lane()];
#endif
  }

 private:
#ifndef PRIVATE
  // At the end of the block's state.
  __device__ double& saved_loss() const {
    StoredTile* end = board.run.state + (block_rank() + 1) * STATE_TILES;
    return reinterpret_cast<double*>(end)[int(threadIdx.x) - THREADS];
  }

#endif
  Board& board;
#ifdef DEEP
  MiddleLayer middle;
#endif
  LastLayer last;
};
