// The two layers above the first, with each phase spread over all warps: from the shares of the
// first layer's sums on the board to its errors on the board.
//
// No tile is sent to a place that is still in use. A block sends shares only when it has all values
// of the pass before, whose owners have thus added theirs up. It sends values only when it has all
// shares, whose senders have thus cleared their desks.
#pragma once

#include "cluster.cuh"
#include "spread_last.cuh"
#include "spread_middle.cuh"

constexpr int STACK_STATE = (SPREAD_LAST_PARAMETERS + MIDDLE_PARAMETERS) * PLANES;

class Stack {
 public:
  // Every thread of the cluster must call it.
  __device__ Stack(Board& board, StoredTile* state)
      : board(board), middle(board, state + SPREAD_LAST_PARAMETERS * PLANES), last(board, state) {
    if (threadIdx.x == 0) {
      board.shares_inbox.open();
      board.values_inbox.open();
    }
    sync_cluster();
  }

  // Every thread of the cluster must call it. It also moves the agenda on, since the warps that
  // keep that would otherwise wait for the exchanges.
  __device__ void forward_and_backward(Pass pass, const Optimizer& optimizer) {
    add_up_hidden();
    __syncthreads();
    middle.send_shares();
    last.publish();
    if (threadIdx.x == 0) {
      constexpr int COLUMN_BYTES = ROW_TILES * sizeof(StoredOperand);
      board.shares_inbox.expect(BLOCKS * middle.owned_tiles() * COLUMN_BYTES);
      board.values_inbox.expect(MIDDLE_TILES * COLUMN_BYTES);
    }
    __syncthreads();
    const Agenda::Note note = board.agenda.fetch(board.run, pass.next());
    middle.send_values(pass);
    last.forward(pass);
    __syncthreads();
    board.agenda.post(board.run, pass.next(), note);
    last.backward(optimizer);
    __syncthreads();
    middle.backward();
    __syncthreads();
    middle.descend(optimizer);
  }

  __device__ void finish() const {
    middle.finish();
    last.finish();
  }

 private:
  __device__ void add_up_hidden() const {
    if (!is_in_grid(UNIT_TILES)) return;
    const int r = grid_row(), u = grid_column();
    const float scale = board.run.input_scale();
    Tile sums = {};
#pragma unroll
    for (int w = 0; w < smaller(WARPS, INPUT_TILES); w++) {
      add_product(sums, board.hidden_shares[w][r][u].read(), identity());
    }
#pragma unroll
    for (float& sum : sums.at) sum *= scale;
    board.hidden[r][u].write(rectified(sums));
  }

  Board& board;
  SpreadMiddle middle;
  SpreadLast last;
};
