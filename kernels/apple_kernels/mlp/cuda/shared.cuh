// A block's shared memory: what its warps hand to each other, then as many strips as fit.
#pragma once

#include "gather.cuh"
#include "optimizer.cuh"

// For each tile of outputs the second layer has a tile of weights per tile of units, and a bias.
constexpr int SECOND_LAYER_TILES = UNIT_TILES + 1;

struct Board {
  // Each warp's share of the hidden units' sums, as [row, unit].
  StoredOperand hidden_shares[WARPS][ROW_TILES][UNIT_TILES];
  // This block's share of the outputs, as [row, output]. The two are used in turn, because another
  // block may still be reading the last one.
  StoredTile output_shares[2][ROW_TILES];
  // The factors of the gradients, as [unit, row] and [output, row].
  StoredOperand hidden[ROW_TILES][UNIT_TILES];
  StoredOperand hidden_errors[ROW_TILES][UNIT_TILES];
  StoredOperand output_errors[ROW_TILES];
  // The second layer, if it has only one tile of outputs.
  StoredTile second_layer[SECOND_LAYER_TILES * PLANES];
  Report reports[ROW_TILES];
  Run run;
};

// To run more than two passes ahead gains nothing.
constexpr int SLOTS =
    smaller((SHARED_BYTES - sizeof(Board)) / (WARPS * sizeof(Strip)), 2 * TILES_PER_WARP);

struct Shared {
  Strip rings[WARPS][SLOTS];
  Board board;

  // Shared memory is not cleared between launches, and this holds rows.
  __device__ void wipe() {
    uint4* pieces = reinterpret_cast<uint4*>(this);
    for (int i = threadIdx.x; i < sizeof(Shared) / sizeof(uint4); i += THREADS) pieces[i] = {};
  }
};

static_assert(SLOTS >= 2 && sizeof(Shared) <= SHARED_BYTES);
