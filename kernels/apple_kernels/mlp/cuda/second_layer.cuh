// A block's part of the second layer: its units by all outputs, as [unit, output].
//
// The blocks add up their shares of the outputs in the order of their ranks. So each has the same
// outputs and errors, and keeps its own copy of the bias, repeated in every row of a tile.
#pragma once

#include "cluster.cuh"
#include "loss.cuh"
#include "memory.cuh"
#ifdef PUSHES
#include "paired_rectifier.cuh"
#endif

constexpr int SECOND_LAYER_STATE = SECOND_LAYER_PARAMETERS * PLANES;

class SecondLayer {
 public:
  __device__ SecondLayer(Board& board, StoredTile* state)
      : board(board), parameters(board.second_layer, state) {
#ifdef RESUMES
#ifdef PUSHES
    board.exchange.open();
#endif
    for (int o = 0; owns_tile() && o < OUTPUT_TILES; o++) {
      take_up(parameters, index(o, owned_tile()), place(o, TILE), board.run);
    }
#else
    if (has_row_tile()) board.losses[warp()][lane()] = 0;
    if (!owns_tile()) return;
    for (int o = 0; o < OUTPUT_TILES; o++) {
      const Tile weight = owned_tile() == BIAS ? bias(TILE).read(0, o * TILE)
                                               : matrix().read(first_unit(owned_tile()), o * TILE);
      parameters.write(index(o, owned_tile()), {weight});
    }
#endif
  }

  // From the shares of the hidden units' sums on the board to their errors on the board, updating
  // this layer on the way. Every thread of the cluster must call it.
  __device__ void forward_and_backward(Pass pass, const Optimizer& optimizer) {
    Loss loss(board.agenda, pass.real_rows(board.run));
#ifdef PUSHES
    // The warps that keep the agenda are idle here, so it is moved on here too.
    const Agenda::Note note = board.agenda.fetch(board.run, pass.next());
#endif
    Operand hidden[UNIT_TILES] = {};
    if (has_row_tile()) activate(hidden);

    // Many outputs are computed twice, not kept, so that their number is not bound by memory.
    if (OUTPUT_TILES > 1) {
      for (int o = 0; o < OUTPUT_TILES; o++) {
        const Tile outputs = forward(hidden, o);
        if (has_row_tile()) loss.observe(outputs, o * TILE);
      }
    }

    Tile hidden_errors[UNIT_TILES] = {};
    for (int o = 0; o < OUTPUT_TILES; o++) {
      const Tile outputs = forward(hidden, o);
      if (has_row_tile()) {
        if (OUTPUT_TILES == 1) loss.observe(outputs, 0);
        backward(hidden_errors, rounded(loss.errors(outputs, o * TILE)), o);
        if (o == OUTPUT_TILES - 1) post_hidden_errors(hidden_errors, hidden);
      }
      __syncthreads();
#ifdef PUSHES
      board.agenda.post(board.run, pass.next(), note);
#endif
      if (owns_tile()) descend(optimizer, o);
    }
    if (has_row_tile()) board.losses[warp()][lane()] += loss.sum;
  }

  __device__ void finish() const {
#ifdef RESUMES
    for (int o = 0; owns_tile() && o < OUTPUT_TILES; o++) {
      hand_in(parameters, index(o, owned_tile()), place(o, block_rank() == 0));
    }
#else
    if (!owns_tile()) return;
    for (int o = 0; o < OUTPUT_TILES; o++) {
      const Tile weight = parameters.weight(index(o, owned_tile()));
      if (owned_tile() != BIAS) {
        matrix().write(first_unit(owned_tile()), o * TILE, weight);
      } else if (block_rank() == 0) {
        bias(1).write(0, o * TILE, weight);
      }
    }
#endif
  }

 private:
  static constexpr int BIAS = UNIT_TILES;

  // The last warps update this layer, since they have the least of the first.
  __device__ static int owned_tile() { return WARPS - 1 - warp(); }
  __device__ static bool owns_tile() { return owned_tile() < SECOND_LAYER_TILES; }
  __device__ static int index(int o, int tile) { return o * SECOND_LAYER_TILES + tile; }

  __device__ float* start() const { return board.run.weights + (INPUTS + 1LL) * HIDDEN; }
  __device__ Matrix matrix() const { return {start(), HIDDEN, OUTPUTS, OUTPUTS, 1}; }

  __device__ Matrix bias(int repeats) const {
    return {start() + 1LL * HIDDEN * OUTPUTS, repeats, OUTPUTS, 0, 1};
  }

#ifdef RESUMES
  __device__ Place place(int o, int bias_rows) const {
    if (owned_tile() == BIAS) return {bias(bias_rows), 0, o * TILE};
    return {matrix(), first_unit(owned_tile()), o * TILE};
  }

#endif
  __device__ void activate(Operand (&hidden)[UNIT_TILES]) const {
    const float scale = board.run.input_scale();
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      // The tensor cores widen and add in fewer instructions than the lanes would.
      Tile sums = {};
#pragma unroll
      for (int w = 0; w < smaller(WARPS, INPUT_TILES); w++) {
        add_product(sums, board.hidden_shares[w][warp()][u].read(), identity());
      }
#ifdef PUSHES
#pragma unroll
      for (float& sum : sums.at) sum *= scale;
      hidden[u] = rectified(sums);
#else
      // Unlike fmaxf, this lets a NaN through to the loss, where the caller sees it.
#pragma unroll
      for (int i = 0; i < LANE_VALUES; i++) sums.at[i] = sums.at[i] < 0 ? 0 : sums.at[i] * scale;
      hidden[u] = rounded(sums);
      board.hidden[warp()][u].write(transposed(hidden[u]));
#endif
    }
  }

  __device__ Tile forward(const Operand (&hidden)[UNIT_TILES], int o) {
#ifdef PUSHES
    if (!has_row_tile()) return {};
    Tile share = {};
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      add_product(share, hidden[u], transposed(rounded(parameters.weight(index(o, u)))));
    }
    board.exchange.send(exchanges, rounded(share));
    // While the shares are on their way.
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) board.hidden[warp()][u].write(transposed(hidden[u]));
    return board.exchange.with_all_shares(exchanges++, parameters.weight(index(o, BIAS)));
#else
    StoredTile* shares = board.output_shares[exchanges++ % 2];
    if (has_row_tile()) {
      Tile share = {};
#pragma unroll
      for (int u = 0; u < UNIT_TILES; u++) {
        add_product(share, hidden[u], transposed(rounded(parameters.weight(index(o, u)))));
      }
      shares[warp()].write(share);
    }
    sync_cluster_shared_memory();
    if (!has_row_tile()) return {};

    Tile outputs = parameters.weight(index(o, BIAS));
#pragma unroll 8
    for (int rank = 0; rank < BLOCKS; rank++) outputs += in_block(rank, shares[warp()]).read();
    return outputs;
#endif
  }

  __device__ void backward(Tile (&hidden_errors)[UNIT_TILES], const Operand& errors, int o) const {
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      add_product(hidden_errors[u], errors, rounded(parameters.weight(index(o, u))));
    }
    board.output_errors[warp()].write(transposed(errors));
  }

  __device__ void post_hidden_errors(Tile (&errors)[UNIT_TILES],
                                     const Operand (&hidden)[UNIT_TILES]) const {
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
#ifdef PUSHES
      board.hidden_errors[warp()][u].write(transposed(where_active(errors[u], hidden[u])));
#else
      const Tile activations = widened(hidden[u]);
#pragma unroll
      for (int i = 0; i < LANE_VALUES; i++) {
        if (activations.at[i] == 0) errors[u].at[i] = 0;
      }
      board.hidden_errors[warp()][u].write(transposed(rounded(errors[u])));
#endif
    }
  }

  __device__ void descend(const Optimizer& optimizer, int o) {
    const int tile = owned_tile();
    Parameter parameter = parameters.read(index(o, tile));
    Tile sums = {};
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      const Operand hidden = tile == BIAS ? ones() : board.hidden[r][tile].read();
      add_product(sums, hidden, board.output_errors[r].read());
    }
    optimizer.descend(parameter, sums, 1, tile == BIAS ? 0 : TILE);
    parameters.write(index(o, tile), parameter);
  }

  Board& board;
  Parameters<SECOND_LAYER_PARAMETERS, 0, SECOND_LAYER_NEAR_PLANES> parameters;
  unsigned exchanges = 0;
};
