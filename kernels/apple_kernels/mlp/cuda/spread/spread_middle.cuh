// A block's part of the layer between two hidden ones: all middle units by the block's own hidden
// units, as [middle unit, hidden unit], and the bias of the middle units that it owns.
#pragma once

#include "memory.cuh"
#include "paired_rectifier.cuh"
#include "update.cuh"

class SpreadMiddle {
 public:
  __device__ SpreadMiddle(Board& board, StoredTile* state)
      : board(board), parameters(board.middle_layer.with(state)) {
    if (!keeps_tile()) return;
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) take_up(parameters, index(u), place(u), board.run);
    if (keeps_bias()) take_up(parameters, bias_index(kept_tile()), bias_place(TILE), board.run);
  }

  __device__ static int owned_tiles() { return min(max(MIDDLE_TILES - top_tile(0), 0), TOP_TILES); }

  // This block's share of the kept tile's sums goes to the block that owns the tile.
  __device__ void send_shares() const {
    if (!keeps_tile()) return;
    Operand weights[UNIT_TILES];
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) weights[u] = rounded(parameters.weight(index(u)));
    Tile shares[ROW_TILES] = {};
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
        add_product(shares[r], board.hidden[r][u].read(), weights[u]);
      }
    }
    auto& places = board.middle_shares[block_rank()][kept_tile() % TOP_TILES];
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      board.shares_inbox.send(kept_tile() / TOP_TILES, places[r], rounded(shares[r]));
    }
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) board.desk(warp()).middle_weights[u].write(weights[u]);
  }

  // The values of the units that this block owns go to every block.
  __device__ void send_values(Pass pass) const {
    const int r = grid_row(), t = grid_column(), m = top_tile(t);
    if (!is_in_grid(TOP_TILES) || m >= MIDDLE_TILES) return;
    Tile sums = parameters.weight(bias_index(m));
    board.shares_inbox.wait(pass.index);
#pragma unroll
    for (int rank = 0; rank < BLOCKS; rank++) {
      add_product(sums, board.middle_shares[rank][t][r].read(), identity());
    }
    const Operand values = rectified(sums);
    // Each block starts with another, so that they do not all write to the same one at once.
#pragma unroll
    for (unsigned i = 1; i <= BLOCKS; i++) {
      board.values_inbox.send((block_rank() + i) % BLOCKS, board.desk_of_tile(m).values[r], values);
    }
  }

  // From the middle units' errors on the desks to the hidden units' errors on the board.
  __device__ void backward() const {
    if (!is_in_grid(UNIT_TILES)) return;
    const int r = grid_row(), u = grid_column();
    const Operand hidden = board.hidden[r][u].read();
    Tile sums = {};
#pragma unroll
    for (int m = 0; m < MIDDLE_TILES; m++) {
      const Desk& desk = board.desk_of_tile(m);
      add_product(sums, desk.errors[r].read(), desk.middle_weights[u].read_transposed());
    }
    board.hidden_errors[r][u].write(transposed(where_active(sums, hidden)));
  }

  __device__ void descend(const Optimizer& optimizer) {
    if (!keeps_tile()) return;
    Operand errors[ROW_TILES];
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) errors[r] = board.desk(warp()).errors[r].read_transposed();
    Tile sums[UNIT_TILES] = {};
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
        add_product(sums[u], errors[r], board.hidden[r][u].read_transposed());
      }
    }
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) update(parameters, index(u), optimizer, sums[u]);
    if (keeps_bias()) update_bias(parameters, bias_index(kept_tile()), optimizer, errors);
  }

  __device__ void finish() const {
    if (!keeps_tile()) return;
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) hand_in(parameters, index(u), place(u));
    if (keeps_bias()) hand_in(parameters, bias_index(kept_tile()), bias_place(1));
  }

 private:
  __device__ static bool keeps_bias() { return kept_tile() / TOP_TILES == block_rank(); }
  __device__ static int index(int u) { return kept_tile() * UNIT_TILES + u; }
  __device__ static int bias_index(int m) { return MIDDLE_TILES * UNIT_TILES + m % TOP_TILES; }

  __device__ Place place(int u) const {
    const Matrix matrix = {board.run.weights + MIDDLE_START, MIDDLE, HIDDEN, 1, MIDDLE};
    return {matrix, kept_tile() * TILE, first_unit(u)};
  }

  // A bias is repeated in every row of its tile.
  __device__ Place bias_place(int repeats) const {
    const Matrix matrix = {board.run.weights + LAST_START - MIDDLE, repeats, MIDDLE, 0, 1};
    return {matrix, 0, kept_tile() * TILE};
  }

  Board& board;
  MiddleRoom::Kept parameters;
};
