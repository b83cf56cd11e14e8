// The last layer, as [middle unit, output]. Every block has all of it, and takes the same steps.
#pragma once

#include "loss.cuh"
#include "memory.cuh"
#include "paired_rectifier.cuh"
#include "update.cuh"

class SpreadLast {
 public:
  __device__ SpreadLast(Board& board, StoredTile* state)
      : board(board), parameters(board.last_layer.with(state)) {
    if (keeps_tile()) take_up(parameters, kept_tile(), place(MIDDLE), board.run);
    if (keeps_bias()) take_up(parameters, BIAS, bias_place(TILE), board.run);
  }

  __device__ void publish() const {
    if (!keeps_tile()) return;
    board.desk(warp()).last_weights.write(rounded(parameters.weight(kept_tile())));
  }

  // From the middle units' values, once they have come, to the errors of the outputs.
  __device__ void forward(Pass pass) const {
    if (!has_row_tile()) return;
    Loss loss(board.agenda, pass.real_rows(board.run));
    Tile outputs = parameters.weight(BIAS);
    Operand weights[MIDDLE_TILES];
#pragma unroll
    for (int m = 0; m < MIDDLE_TILES; m++) {
      weights[m] = board.desk_of_tile(m).last_weights.read_transposed();
    }
    board.values_inbox.wait(pass.index);
#pragma unroll
    for (int m = 0; m < MIDDLE_TILES; m++) {
      add_product(outputs, board.desk_of_tile(m).values[warp()].read(), weights[m]);
    }
    loss.observe(outputs, 0);
    board.desk(warp()).output_errors.write(rounded(loss.errors(outputs, 0)));
    board.losses[warp()][lane()] += loss.sum;
  }

  // Puts the kept tile's errors in the place of its values, and updates the layer.
  __device__ void backward(const Optimizer& optimizer) {
    Operand by_output[ROW_TILES];
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      by_output[r] = board.desk(r).output_errors.read_transposed();
    }
    if (keeps_tile()) backward_kept(optimizer, by_output);
    if (keeps_bias()) update_bias(parameters, BIAS, optimizer, by_output);
  }

  __device__ void finish() const {
    const bool writes = block_rank() == 0;
    if (keeps_tile()) hand_in(parameters, kept_tile(), place(writes ? MIDDLE : 0));
    if (keeps_bias()) hand_in(parameters, BIAS, bias_place(writes));
  }

 private:
  static constexpr int BIAS = MIDDLE_TILES;

  __device__ static bool keeps_bias() { return warp() == keeper_of(BIAS); }

  __device__ Place place(int units) const {
    return {{board.run.weights + LAST_START, units, OUTPUTS, OUTPUTS, 1}, kept_tile() * TILE, 0};
  }

  __device__ Place bias_place(int repeats) const {
    return {{board.run.weights + LAST_START + MIDDLE * OUTPUTS, repeats, OUTPUTS, 0, 1}, 0, 0};
  }

  __device__ void backward_kept(const Optimizer& optimizer, const Operand (&by_output)[ROW_TILES]) {
    Desk& desk = board.desk(warp());
    const Operand weights = desk.last_weights.read();
    Operand values[ROW_TILES];
    Tile errors[ROW_TILES] = {}, sums = {};
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      values[r] = desk.values[r].read();
      add_product(errors[r], board.desk(r).output_errors.read(), weights);
    }
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) add_product(sums, transposed(values[r]), by_output[r]);
    __syncwarp();
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) desk.errors[r].write(where_active(errors[r], values[r]));
    update(parameters, kept_tile(), optimizer, sums);
  }

  Board& board;
  LastRoom::Kept parameters;
};
