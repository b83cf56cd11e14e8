// A block's part of the stack's last layer: all outputs by its top units, as [output, unit].
//
// Every block adds up the same shares in the same order, so all have the same errors and the same
// copy of the bias. The update comes apart from the backward sweep, since clipping lies between.
#pragma once

#include "cluster.cuh"
#include "loss.cuh"
#include "memory.cuh"
#include "rectifier.cuh"

class LastLayer {
 public:
  using Units = Operand[TOP_TILES];

  __device__ LastLayer(Board& board, StoredTile* state)
      : board(board), parameters(board.last_layer.with(state)) {
    for (int o = 0; keeps_tile() && o < OUTPUT_TILES; o++) {
      take_up(parameters, index(o, kept_tile()), place(o, TILE), board.run);
    }
  }

  // Every thread of the cluster must call this, and `descend`.
  __device__ void forward_and_backward(const Units& top, Units& top_errors, Loss& loss,
                                       Clipping& clipping) {
    for (int o = 0; MANY_OUTPUTS && o < OUTPUT_TILES; o++) {
      const Tile outputs = forward(top, o);
      if (has_row_tile()) loss.observe(outputs, o * TILE);
    }

    Tile sums[TOP_TILES] = {};
    for (int o = 0; o < OUTPUT_TILES; o++) {
      const Tile outputs = forward(top, o);
      if (!has_row_tile()) continue;
      if (!MANY_OUTPUTS) loss.observe(outputs, 0);
      const Operand errors = rounded(loss.errors(outputs, o * TILE));
#pragma unroll
      for (int t = 0; t < TOP_TILES; t++) add_product(sums[t], errors, transposed(weights(o, t)));
      clipping.add_errors(DEPTH, errors);
      if (!MANY_OUTPUTS) board.output_errors[warp()].write(errors);
    }

    if (!has_row_tile()) return;
#pragma unroll
    for (int t = 0; t < TOP_TILES; t++) {
      top_errors[t] = where_active(sums[t], top[t]);
      clipping.add_inputs(DEPTH, top[t]);
      board.top[warp()][t].write(top[t]);
    }
  }

  // The errors of many outputs are computed once more, so that memory does not bound their number.
  __device__ void descend(const Units& top, Loss loss, const Optimizer& optimizer,
                          const Clipping& clipping) {
    for (int o = 0; o < OUTPUT_TILES; o++) {
      if (MANY_OUTPUTS) {
        const Tile outputs = forward(top, o);
        if (has_row_tile()) {
          board.output_errors[warp()].write(rounded(loss.errors(outputs, o * TILE)));
        }
        __syncthreads();
      }
      if (keeps_tile()) update(o, optimizer, clipping);
    }
  }

  __device__ void finish() const {
    const int bias_rows = block_rank() == 0;
    for (int o = 0; keeps_tile() && o < OUTPUT_TILES; o++) {
      hand_in(parameters, index(o, kept_tile()), place(o, bias_rows));
    }
  }

 private:
  static constexpr bool MANY_OUTPUTS = OUTPUT_TILES > 1;
  static constexpr int BIAS = TOP_TILES;

  __device__ static int kept_tile() { return WARPS - 1 - warp(); }
  __device__ static bool keeps_tile() { return kept_tile() <= BIAS; }
  __device__ static int index(int o, int t) { return o * (TOP_TILES + 1) + t; }

  // The bias is [row, output], with the same values in each of its rows.
  __device__ Place place(int o, int bias_rows) const {
    float* start = board.run.weights + LAST_START;
    if (kept_tile() == BIAS) {
      return {{start + 1LL * TOP * OUTPUTS, bias_rows, OUTPUTS, 0, 1}, 0, o * TILE};
    }
    return {{start, OUTPUTS, TOP, 1, OUTPUTS}, o * TILE, top_tile(kept_tile()) * TILE};
  }

  __device__ Operand weights(int o, int t) const { return rounded(parameters.weight(index(o, t))); }

  __device__ Tile forward(const Units& top, int o) {
    StoredTile* shares = board.output_shares[MANY_OUTPUTS ? exchanges++ % 2 : 0];
    Tile outputs = {};
    if (has_row_tile()) {
#pragma unroll
      for (int t = 0; t < TOP_TILES; t++) add_product(outputs, top[t], weights(o, t));
      shares[warp()].write(outputs);
      outputs = widened(parameters.weight(index(o, BIAS)));
    }
    sync_cluster_shared_memory();
    if (has_row_tile()) {
#pragma unroll 8
      for (int rank = 0; rank < ceil_div(TOP, TOP_TILES * TILE); rank++) {
        outputs += in_block(rank, shares[warp()]).read();
      }
    }
    return outputs;
  }

  __device__ void update(int o, const Optimizer& optimizer, const Clipping& clipping) {
    const int t = kept_tile();
    Parameter parameter = parameters.read(index(o, t));
    Tile sums = {};
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      const Operand errors = transposed(clipping.applied(board.output_errors[r].read(), r));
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
  unsigned exchanges = 0;
};
