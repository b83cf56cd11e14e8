// A block's part of the layer between two hidden ones: all middle units by the block's own hidden
// units, as [middle unit, hidden unit], and the bias of the middle units that it owns.
//
// Forward, each block adds up the cluster's shares of its own middle units. Backward, each has
// the errors of all of them.
#pragma once

#include "cluster.cuh"
#include "memory.cuh"
#include "rectifier.cuh"

class MiddleLayer {
 public:
  __device__ MiddleLayer(Board& board, StoredTile* state)
      : board(board), parameters(board.middle_layer.with(state)) {
    for (int m = first_kept(); m < MIDDLE_TILES; m += WARPS) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) take_up(parameters, index(m, u), place(m, u), board.run);
      if (owns(m)) take_up(parameters, bias_index(m), bias_place(m, TILE), board.run);
      publish(m);
    }
  }

  // Every thread of the cluster must call it.
  __device__ void forward(const Operand (&hidden)[UNIT_TILES], Operand (&top)[TOP_TILES]) {
    if (has_row_tile()) post_shares(hidden);
    sync_cluster_shared_memory();
#pragma unroll
    for (int t = 0; t < TOP_TILES; t++) {
      const int m = top_tile(t);
      if (!has_row_tile() || m >= MIDDLE_TILES) continue;
      Operand shares[BLOCKS];
#pragma unroll
      for (int rank = 0; rank < BLOCKS; rank++) {
        shares[rank] = in_block(rank, board.middle_tile<StoredOperand>(warp(), m)).read();
      }
      Tile sums = widened(parameters.weight(bias_index(m)));
#pragma unroll
      for (const Operand& share : shares) add_product(sums, share, identity());
      top[t] = rectified(sums);
    }
  }

  __device__ void backward(const Operand (&hidden)[UNIT_TILES],
                           const Operand (&top_errors)[MIDDLE_TILES], Operand (&errors)[UNIT_TILES],
                           Clipping& clipping) {
    if (!has_row_tile()) return;
    Tile sums[UNIT_TILES] = {};
#pragma unroll
    for (int m = 0; m < MIDDLE_TILES; m++) {
      clipping.add_errors(LAYER, top_errors[m]);
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
        add_product(sums[u], top_errors[m], board.middle_weights[m][u].read_transposed());
      }
    }
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      clipping.add_inputs(LAYER, hidden[u]);
      errors[u] = where_active(sums[u], active_bits(hidden[u]));
    }
#pragma unroll
    for (int m = 0; m < MIDDLE_TILES; m++) board.middle_tile<Sheet>(warp(), m).write(top_errors[m]);
  }

  __device__ void descend(const Optimizer& optimizer, const Clipping& clipping) {
    for (int m = first_kept(); m < MIDDLE_TILES; m += WARPS) {
      Tile sums[UNIT_TILES] = {}, bias_sums = {};
#pragma unroll
      for (int r = 0; r < ROW_TILES; r++) {
        const Operand by_unit = clipping.by_unit(board.middle_tile<Sheet>(r, m), r);
#pragma unroll
        for (int u = 0; u < UNIT_TILES; u++) {
          add_product(sums[u], by_unit, board.hidden[r][u].read_transposed());
        }
        add_product(bias_sums, ones(), by_unit);
      }
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) update(optimizer, index(m, u), sums[u], TILE);
      if (owns(m)) update(optimizer, bias_index(m), bias_sums, 0);
#ifndef PRIVATE
      publish(m);
#endif
    }
  }

  __device__ void finish() const {
    for (int m = first_kept(); m < MIDDLE_TILES; m += WARPS) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) hand_in(parameters, index(m, u), place(m, u));
      if (owns(m)) hand_in(parameters, bias_index(m), bias_place(m, 1));
    }
  }

 private:
  static constexpr int LAYER = 1;

  __device__ static bool owns(int m) { return m / TOP_TILES == block_rank(); }
  __device__ static int index(int m, int u) { return m * UNIT_TILES + u; }
  __device__ static int bias_index(int m) { return MIDDLE_TILES * UNIT_TILES + m % TOP_TILES; }

  __device__ Place place(int m, int u) const {
    return {{board.run.weights + MIDDLE_START, MIDDLE, HIDDEN, 1, MIDDLE}, m * TILE, first_unit(u)};
  }

  // A bias is repeated in every row of its tile.
  __device__ Place bias_place(int m, int repeats) const {
    return {{board.run.weights + LAST_START - MIDDLE, repeats, MIDDLE, 0, 1}, 0, m * TILE};
  }

  __device__ void publish(int m) const {
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      board.middle_weights[m][u].write(rounded(parameters.weight(index(m, u))));
    }
  }

  __device__ void post_shares(const Operand (&hidden)[UNIT_TILES]) {
    // A few tiles at a time: their products overlap only if no store stands between them.
    constexpr int AT_ONCE = 4;
#pragma unroll
    for (int first = 0; first < MIDDLE_TILES; first += AT_ONCE) {
      Tile shares[AT_ONCE] = {};
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
#pragma unroll
        for (int m = first; m < smaller(first + AT_ONCE, MIDDLE_TILES); m++) {
          add_product(shares[m - first], hidden[u], board.middle_weights[m][u].read());
        }
      }
#pragma unroll
      for (int m = first; m < smaller(first + AT_ONCE, MIDDLE_TILES); m++) {
        board.middle_tile<StoredOperand>(warp(), m).write(rounded(shares[m - first]));
      }
    }
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) board.hidden[warp()][u].write(hidden[u]);
  }

  __device__ void update(const Optimizer& optimizer, int index, const Tile& sums, int decaying) {
    Parameter parameter = parameters.read(index);
    optimizer.descend(parameter, sums, 1, decaying);
    parameters.write(index, parameter);
  }

  Board& board;
  MiddleRoom::Kept parameters;
};
