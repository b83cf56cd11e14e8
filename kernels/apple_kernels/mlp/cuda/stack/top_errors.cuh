// The errors of the top units that a block needs, for a warp's rows, a tile of outputs at a time.
//
// Of a middle layer every block works out all. That moves far fewer bytes than fetching them from
// their owners would, and needs no barrier beyond that of the outputs.
#pragma once

#include "cluster.cuh"
#include "memory.cuh"
#include "rectifier.cuh"

class TopErrors {
 public:
  __device__ TopErrors(Board& board, const Operand (&top)[TOP_TILES]) : board(board) {
    if (!has_row_tile()) return;
    unsigned bits = 0;
#pragma unroll
    for (int t = 0; t < TOP_TILES; t++) bits |= active_bits(top[t]) << t * LANE_VALUES;
    board.active[warp()][lane()] = bits;
  }

  // `fetch` and `post` are apart, so that the loss can fill the time that the loads take.
  __device__ void fetch(int turn) {
#pragma unroll
    for (int i = 0; i < FETCHES; i++) {
      const int m = fetched_tile(i);
      if (m >= SEEN_TILES) continue;
      weights[i] = at_owner(m / TOP_TILES, board.own_last_weights[turn][m % TOP_TILES]).read();
    }
#pragma unroll
    for (int rank = 0; rank < OWNERS; rank++) {
      active[rank] = at_owner(rank, board.active[warp()][lane()]);
    }
  }

  __device__ void post() const {
#pragma unroll
    for (int i = 0; i < FETCHES; i++) {
      if (fetched_tile(i) < SEEN_TILES) board.last_weights[fetched_tile(i)].write(weights[i]);
    }
  }

  // Once every warp has posted.
  __device__ void add(const Operand& output_errors) {
#pragma unroll
    for (int m = 0; m < SEEN_TILES; m++) {
      add_product(sums[m], output_errors, board.last_weights[m].read());
    }
  }

  __device__ Operand of(int m) const {
    return where_active(sums[m], active[m / TOP_TILES] >> m % TOP_TILES * LANE_VALUES);
  }

 private:
  static constexpr int FETCHES = ceil_div(SEEN_TILES, ROW_TILES);
  static constexpr int OWNERS = ceil_div(SEEN_TILES, TOP_TILES);

  template <typename T>
  __device__ static const T& at_owner(int rank, const T& mine) {
    return MIDDLE > 0 ? in_block(rank, mine) : mine;
  }

  __device__ static int fetched_tile(int i) { return i * ROW_TILES + warp(); }

  Board& board;
  Operand weights[FETCHES] = {};
  unsigned active[OWNERS] = {};
  Tile sums[SEEN_TILES] = {};
};
