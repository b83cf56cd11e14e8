// A block's part of the stack's last layer: all outputs by its top units, as [output, unit].
//
// Every block adds up the same shares in the same order, so all have the same errors and the same
// copy of the bias.
#pragma once

#include "cluster.cuh"
#include "loss.cuh"
#include "memory.cuh"
#include "top_errors.cuh"

class LastLayer {
 public:
  using Units = Operand[TOP_TILES];

  __device__ LastLayer(Board& board, StoredTile* state)
      : board(board), parameters(board.last_layer.with(state)) {
    for (int o = 0; keeps_tile() && o < OUTPUT_TILES; o++) {
      take_up(parameters, index(o, first_kept()), place(o, TILE), board.run);
    }
  }

  // Every thread of the cluster must call it. Without privacy it also updates the layer.
  __device__ void forward_and_backward(const Units& top, Operand (&top_errors)[SEEN_TILES],
                                       Loss& loss, const Optimizer& optimizer, Clipping& clipping) {
    TopErrors seen(board, top);
#pragma unroll
    for (int t = 0; t < TOP_TILES && has_row_tile(); t++) board.top[warp()][t].write(top[t]);
    for (int o = 0; MANY_OUTPUTS && o < OUTPUT_TILES; o++) {
      post_shares(top, o);
      if (has_row_tile()) loss.observe(outputs(fetch_shares(), o), o * TILE);
    }

    for (int o = 0; o < OUTPUT_TILES; o++) {
      post_shares(top, o);
      Operand errors = {};
      if (has_row_tile()) {
        const Shares shares = fetch_shares();
        seen.fetch(turn);
        const Tile values = outputs(shares, o);
        if (!MANY_OUTPUTS) loss.observe(values, 0);
        errors = rounded(loss.errors(values, o * TILE));
        clipping.add_errors(DEPTH, errors);
        board.output_errors[warp()].write(errors);
        seen.post();
      }
      __syncthreads();
      if (has_row_tile()) seen.add(errors);
#ifndef PRIVATE
      if (keeps_tile()) update(o, optimizer, clipping);
#endif
    }

    if (!has_row_tile()) return;
#pragma unroll
    for (const Operand& units : top) clipping.add_inputs(DEPTH, units);
#pragma unroll
    for (int m = 0; m < SEEN_TILES; m++) top_errors[m] = seen.of(m);
  }

#ifdef PRIVATE
  // The errors of many outputs are computed once more, so that memory does not bound their number.
  __device__ void descend(const Units& top, Loss& loss, const Clipping& clipping) {
    for (int o = 0; o < OUTPUT_TILES; o++) {
      if (MANY_OUTPUTS) {
        post_shares(top, o);
        if (has_row_tile()) {
          const Tile errors = loss.errors(outputs(fetch_shares(), o), o * TILE);
          board.output_errors[warp()].write(rounded(errors));
        }
        __syncthreads();
      }
      if (keeps_tile()) update(o, {}, clipping);
    }
  }

#endif
  __device__ void finish() const {
    const int bias_rows = block_rank() == 0;
    for (int o = 0; keeps_tile() && o < OUTPUT_TILES; o++) {
      hand_in(parameters, index(o, first_kept()), place(o, bias_rows));
    }
  }

 private:
  static constexpr bool MANY_OUTPUTS = OUTPUT_TILES > 1;
  static constexpr int BIAS = TOP_TILES;

  struct Shares {
    Operand of[TOP_BLOCKS];
  };

  __device__ static bool keeps_tile() { return first_kept() <= BIAS; }
  __device__ static int index(int o, int t) { return o * (TOP_TILES + 1) + t; }

  // The bias is [row, output], with the same values in each of its rows.
  __device__ Place place(int o, int bias_rows) const {
    float* start = board.run.weights + LAST_START;
    if (first_kept() == BIAS) {
      return {{start + 1LL * TOP * OUTPUTS, bias_rows, OUTPUTS, 0, 1}, 0, o * TILE};
    }
    return {{start, OUTPUTS, TOP, 1, OUTPUTS}, o * TILE, top_tile(first_kept()) * TILE};
  }

  __device__ Operand weights(int o, int t) const { return rounded(parameters.weight(index(o, t))); }

  __device__ void post_shares(const Units& top, int o) {
    turn = (turn + 1) % TURNS;
    if (has_row_tile()) {
      Tile share = {};
#pragma unroll
      for (int t = 0; t < TOP_TILES; t++) add_product(share, top[t], weights(o, t));
      board.output_shares[turn][warp()].write(rounded(share));
    }
    const int t = first_kept();
    if (t < TOP_TILES) board.own_last_weights[turn][t].write(transposed(weights(o, t)));
    sync_cluster_shared_memory();
  }

  __device__ Shares fetch_shares() const {
    Shares shares;
#pragma unroll
    for (int rank = 0; rank < TOP_BLOCKS; rank++) {
      shares.of[rank] = in_block(rank, board.output_shares[turn][warp()]).read();
    }
    return shares;
  }

  __device__ Tile outputs(const Shares& shares, int o) const {
    Tile sums = widened(parameters.weight(index(o, BIAS)));
#pragma unroll
    for (const Operand& share : shares.of) add_product(sums, share, identity());
    return sums;
  }

  __device__ void update(int o, const Optimizer& optimizer, const Clipping& clipping) {
    const int t = first_kept();
    Parameter parameter = parameters.read(index(o, t));
    Tile sums = {};
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      const Operand errors = clipping.by_unit(board.output_errors[r], r);
      if (t == BIAS) {
        add_product(sums, ones(), errors);
      } else {
        add_product(sums, errors, board.top[r][t].read_transposed());
      }
    }
    optimizer.descend(parameter, sums, 1, t == BIAS ? 0 : TILE);
    parameters.write(index(o, t), parameter);
  }

  Board& board;
  LastRoom::Kept parameters;
  unsigned turn = 0;
};
