// What the warps of a block hand to each other, in a run that is deep or private.
#pragma once

#include "gather.cuh"
#include "widths.cuh"
#ifdef PRIVATE
#include "private_run.cuh"
#include "sums.cuh"
#else
#include "in_place.cuh"
#endif

// An operand that can be read as it was written, or transposed.
struct Sheet : InputTile {
  __device__ void write(const Operand& x) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(address(lane() % TILE, lane() / TILE)),
                    "r"(x.pairs[0]), "r"(x.pairs[1]), "r"(x.pairs[2]), "r"(x.pairs[3]) : "memory");
  }
};

// Long passes leave less shared memory to the weights.
constexpr int ROOMS = ROW_TILES > 4 ? 1 : 2;
using MiddleRoom = Room<MIDDLE_PARAMETERS, 18 * ROOMS>;
using LastRoom = Room<LAST_PARAMETERS, 12 * ROOMS>;

struct Board {
  // Each warp's share of the first layer's sums, as [row, unit].
  StoredOperand hidden_shares[larger(WARPS, ceil_div(MIDDLE_TILES, UNIT_TILES))][ROW_TILES]
                             [UNIT_TILES];
  // As [unit, row].
  StoredOperand hidden_errors[ROW_TILES][UNIT_TILES];
  // This block's share of the outputs. Where one exchange follows another, two are used in turn.
  StoredTile output_shares[smaller(OUTPUT_TILES, 2)][ROW_TILES];
  // The factors of the gradients, as [row, unit] and [row, output].
  Sheet top[ROW_TILES][TOP_TILES];
  StoredOperand output_errors[ROW_TILES];
  LastRoom last_layer;
#ifdef DEEP
  Sheet hidden[ROW_TILES][UNIT_TILES];
  StoredOperand top_errors[ROW_TILES][TOP_TILES];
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

  // This block's share of the middle layer's sums takes the place of what the warp has just read.
  __device__ StoredOperand& middle_share(int m) {
    return hidden_shares[m / UNIT_TILES][warp()][m % UNIT_TILES];
  }
};
