// A warp's part of the first layer: the block's units by the warp's inputs, as [unit, input].
#pragma once

#include "memory.cuh"

constexpr int FIRST_LAYER_STATE = WARPS * WARP_PARAMETERS * PLANES;

class FirstLayer {
 public:
  __device__ FirstLayer(Shared& shared, StoredTile* state)
      : board(shared.board),
        gather(board.run, board.agenda, shared.rings[warp()]),
        parameters(shared.first_layer + warp() * WARP_PARAMETERS * NEAR_PLANES,
                   state + warp() * WARP_PARAMETERS * PLANES) {
#pragma unroll UNROLLED
    for (int turn = 0; turn < TILES_PER_WARP; turn++) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
#ifdef RESUMES
        const Place place = {matrix(), first_unit(u), input_tile(turn) * TILE};
        take_up(parameters, turn * UNIT_TILES + u, place, board.run);
#else
        const Tile weight = matrix().read(first_unit(u), input_tile(turn) * TILE);
        parameters.write(turn * UNIT_TILES + u, {weight});
#endif
      }
    }
#ifdef PRIVATE
#pragma unroll UNROLLED * UNIT_TILES
    for (int index = 0; index < WARP_PARAMETERS; index++) begin(parameters, index);
#endif
  }

  // Puts this warp's share of the hidden units' sums on the board.
  __device__ void forward(Pass pass) {
    Tile sums[ROW_TILES][UNIT_TILES] = {};
#pragma unroll UNROLLED
    for (int turn = 0; turn < TILES_PER_WARP; turn++) {
      if (has_input_tile(turn)) add_strip(sums, turn);
      gather.end_forward(pass, turn);
    }
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
        board.hidden_shares[warp()][r][u].write(rounded(sums[r][u]));
      }
    }
  }

  // Descends along the hidden units' errors on the board.
  __device__ void backward(Pass pass, const Optimizer& optimizer) {
    Operand errors[ROW_TILES][UNIT_TILES];
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) errors[r][u] = board.hidden_errors[r][u].read();
    }
    const float scale = board.run.input_scale();
#ifdef PACKS
    Turn coming = read(0);
#endif
#pragma unroll UNROLLED
    for (int turn = 0; turn < TILES_PER_WARP; turn++) {
#ifdef PACKS
      // The moments take longer to come than a turn's products, so they are read a turn early.
      Turn present = coming;
      if (turn + 1 < TILES_PER_WARP && has_input_tile(turn + 1)) coming = read(turn + 1);
      if (has_input_tile(turn)) descend(present.tiles, optimizer, errors, scale, turn);
#else
      if (has_input_tile(turn)) descend(optimizer, errors, scale, turn);
#endif
      gather.end_backward(pass, turn);
    }
  }

  __device__ void finish() const {
    gather.drain();
#pragma unroll UNROLLED
    for (int turn = 0; turn < TILES_PER_WARP; turn++) {
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
#ifdef HANDS_IN
        const Place place = {matrix(), first_unit(u), input_tile(turn) * TILE};
        hand_in(parameters, turn * UNIT_TILES + u, place);
#else
        const Tile weight = parameters.weight(turn * UNIT_TILES + u);
        matrix().write(first_unit(u), input_tile(turn) * TILE, weight);
#endif
      }
    }
  }

 private:
  static constexpr bool KEEPS_PASS = Gather<SLOTS>::KEEPS_PASS;
  // Registers, and waits for copies, can be indexed only by constants.
  static constexpr int UNROLLED = HELD_PLANES > 0 || KEEPS_PASS ? TILES_PER_WARP : 1;

  // In the arena the bias follows the matrix, just where one more input's weights would be.
  __device__ Matrix matrix() const { return {board.run.weights, HIDDEN, INPUTS + 1, 1, HIDDEN}; }

  __device__ void add_strip(Tile (&sums)[ROW_TILES][UNIT_TILES], int turn) const {
    Operand weights[UNIT_TILES];
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      weights[u] = rounded(parameters.weight(turn * UNIT_TILES + u));
    }
    const Strip& strip = gather.start_forward(turn);
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      const Operand inputs = strip.tiles[r].read();
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) add_product(sums[r][u], inputs, weights[u]);
    }
  }

#ifdef PACKS
  struct Turn {
    Parameter tiles[UNIT_TILES];
  };

  __device__ Turn read(int turn) const {
    Turn found;
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) found.tiles[u] = parameters.read(turn * UNIT_TILES + u);
    return found;
  }

  __device__ void descend(Parameter (&current)[UNIT_TILES], const Optimizer& optimizer,
                          const Operand (&errors)[ROW_TILES][UNIT_TILES], float scale, int turn) {
#else
  __device__ void descend(const Optimizer& optimizer,
                          const Operand (&errors)[ROW_TILES][UNIT_TILES], float scale, int turn) {
    // Read first, so that planes in memory arrive while the products run.
    Parameter current[UNIT_TILES];
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) current[u] = parameters.read(turn * UNIT_TILES + u);

#endif
    Tile sums[UNIT_TILES] = {};
    const Strip& strip = gather.start_backward();
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      const Operand inputs = strip.tiles[r].read_transposed();
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) add_product(sums[u], errors[r][u], inputs);
    }

#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      optimizer.descend(current[u], sums[u], scale, INPUTS - input_tile(turn) * TILE);
      parameters.write(turn * UNIT_TILES + u, current[u]);
    }
  }

  Board& board;
  Gather<SLOTS> gather;
  Parameters<WARP_PARAMETERS, HELD_PLANES, NEAR_PLANES> parameters;
};
