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

constexpr int STACK_STATE = (LAST_PARAMETERS + MIDDLE_PARAMETERS) * PLANES;

class Stack {
 public:
  __device__ Stack(Board& board, StoredTile* state)
      : board(board),
#ifdef DEEP
        middle(board, state + LAST_PARAMETERS * PLANES),
#endif
        last(board, state) {}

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
  }

 private:
  Board& board;
#ifdef DEEP
  MiddleLayer middle;
#endif
  LastLayer last;
};
