// What the warps of a block hand to each other, in a run that is deep or private.
#pragma once

#include "sheet.cuh"
#include "widths.cuh"
#ifdef PRIVATE
#include "private_run.cuh"
#include "sums.cuh"
#else
#include "in_place.cuh"
#endif

// Long passes leave less shared memory to the weights.
constexpr int ROOMS = ROW_TILES > 4 ? 1 : 2;
using MiddleRoom = Room<MIDDLE_PARAMETERS, 18 * ROOMS>;
using LastRoom = Room<LAST_PARAMETERS, 12 * ROOMS>;
// The middle layer borrows the room of the first layer's shares, and a wide one needs more.
constexpr int SHARE_SETS = larger(ceil_div(MIDDLE_TILES, WARPS * UNIT_TILES), 1);
// Where one exchange of outputs follows another, two places are used in turn.
constexpr int TURNS = smaller(OUTPUT_TILES, 2);

struct Board {
  // Each warp's share of the first layer's sums, as [row, unit].
  StoredOperand hidden_shares[WARPS * SHARE_SETS][ROW_TILES][UNIT_TILES];
  // As [unit, row].
  StoredOperand hidden_errors[ROW_TILES][UNIT_TILES];
  // This block's share of the outputs, as [row, output].
  Parcel output_shares[TURNS][ROW_TILES];
  // The factors of the gradients, as [row, unit] and [row, output].
  Sheet top[ROW_TILES][TOP_TILES];
  Sheet output_errors[ROW_TILES];
  // What it takes to work out the errors of this block's top units: a bit for each value that is
  // not zero, and the last layer as [unit, output]. Then those weights of all the tiles it sees.
  unsigned short active[ROW_TILES][LANES];
  Parcel own_last_weights[TURNS][TOP_TILES];
  StoredOperand last_weights[SEEN_TILES];
  LastRoom last_layer;
#ifdef DEEP
  Sheet hidden[ROW_TILES][UNIT_TILES];
  // As [middle unit, hidden unit].
  Sheet middle_weights[MIDDLE_TILES][UNIT_TILES];
  MiddleRoom middle_layer;
#endif
#ifdef PRIVATE
  // This block's share of the squared norm of each row's gradient, and what clips the whole.
  float square_shares[PASS_ROWS];
  float factors[PASS_ROWS];
  float clip;
  int drawn_by_warp[WARPS];
  Keys keys;
  PrivateRun run;
#else
  double losses[ROW_TILES][LANES];
  Run run;
#endif
  Agenda agenda;

  // The first layer's sums for this warp's tile of rows.
  __device__ Tile hidden_sums(int u) const {
    Tile sums = {};
#pragma unroll
    for (int w = 0; w < smaller(WARPS, INPUT_TILES); w++) {
      add_product(sums, hidden_shares[w][warp()][u].read(), identity());
    }
    const float scale = run.input_scale();
#pragma unroll
    for (float& sum : sums.at) sum *= scale;
    return sums;
  }

  // First for this block's share of the middle layer's sums, then for that layer's errors. The next
  // pass's shares are written there by the warp that reads those errors, so it needs no barrier.
  template <typename Stored>
  __device__ Stored& middle_tile(int r, int m) {
    const int set = m / WARPS / UNIT_TILES, u = m / WARPS % UNIT_TILES;
    return reinterpret_cast<Stored&>(hidden_shares[set * WARPS + keeper_of(m)][r][u]);
  }
};
