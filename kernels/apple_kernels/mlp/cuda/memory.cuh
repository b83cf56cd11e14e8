// What a block keeps where. Registers and shared memory go first to what is used most.
#pragma once

#include "gather.cuh"
#ifdef PRIVATE
#include "sums.cuh"
#else
#include "optimizer.cuh"
#endif

// The first layer's parameters in a warp.
constexpr int WARP_PARAMETERS = TILES_PER_WARP * UNIT_TILES;

// Of a thread's 255 registers, these many can go to the forward sums and to held planes.
constexpr int TILE_REGISTERS = 176;
constexpr int SUM_REGISTERS = ROW_TILES * UNIT_TILES * LANE_VALUES;
constexpr int HELD_PLANES =
    smaller(PLANES, (TILE_REGISTERS - SUM_REGISTERS) / (WARP_PARAMETERS * LANE_VALUES));

#ifdef STACK
#ifdef SPREAD
#include "spread_board.cuh"
#else
#include "board.cuh"
#endif
#else
#ifdef RESUMES
#ifdef PUSHES
#include "exchange.cuh"
#endif
#include "in_place.cuh"

#endif
// For each tile of outputs the second layer has a tile of weights per tile of units, and a bias.
constexpr int SECOND_LAYER_TILES = UNIT_TILES + 1;
constexpr int SECOND_LAYER_PARAMETERS = OUTPUT_TILES * SECOND_LAYER_TILES;
constexpr int MOST_SECOND_LAYER_NEAR_TILES = 24;
constexpr int SECOND_LAYER_NEAR_PLANES =
    smaller(PLANES, MOST_SECOND_LAYER_NEAR_TILES / SECOND_LAYER_PARAMETERS);

// What the warps of a block hand to each other.
struct Board {
  // Each warp's share of the hidden units' sums, as [row, unit].
  StoredOperand hidden_shares[WARPS][ROW_TILES][UNIT_TILES];
#ifdef PUSHES
  Exchange exchange;
#else
  // This block's share of the outputs, as [row, output]. The two are used in turn, because another
  // block may still be reading the last one.
  StoredTile output_shares[2][ROW_TILES];
#endif
  // The factors of the gradients, as [unit, row] and [output, row].
  StoredOperand hidden[ROW_TILES][UNIT_TILES];
  StoredOperand hidden_errors[ROW_TILES][UNIT_TILES];
  StoredOperand output_errors[ROW_TILES];
  StoredTile second_layer[larger(SECOND_LAYER_PARAMETERS * SECOND_LAYER_NEAR_PLANES, 1)];
  double losses[ROW_TILES][LANES];
  Agenda agenda;
  Run run;
};
#endif

// The rest holds a whole pass of rows if it can, then planes of the first layer, then more rows.
// One tile is set aside because an array cannot be empty.
constexpr int SPARE_BYTES = SHARED_BYTES - sizeof(Board) - sizeof(StoredTile);
constexpr int SLOT_BYTES = WARPS * sizeof(Strip);
#ifdef PRIVATE
constexpr int PLANE_BYTES = WARPS * WARP_PARAMETERS * sizeof(StoredOperand);
#else
constexpr int PLANE_BYTES = WARPS * WARP_PARAMETERS * sizeof(StoredTile);
#endif
constexpr int FEWEST_SLOTS = TILES_PER_WARP <= SPARE_BYTES / SLOT_BYTES ? TILES_PER_WARP : 2;
#ifdef PRIVATE
// Only the rounded weights are ever near.
constexpr int NEAR_PLANES =
    HELD_PLANES < PLANES && FEWEST_SLOTS * SLOT_BYTES + PLANE_BYTES <= SPARE_BYTES;
#else
constexpr int NEAR_PLANES =
    smaller(PLANES - HELD_PLANES, (SPARE_BYTES - FEWEST_SLOTS * SLOT_BYTES) / PLANE_BYTES);
#endif
#ifdef PACKS
// With one pass in the ring every strip has a fixed place, which spares scarce registers.
constexpr int SLOTS =
    smaller((SPARE_BYTES - NEAR_PLANES * PLANE_BYTES) / SLOT_BYTES, TILES_PER_WARP);
#else
constexpr int SLOTS =
    smaller((SPARE_BYTES - NEAR_PLANES * PLANE_BYTES) / SLOT_BYTES, GATHER_LEAD * TILES_PER_WARP);
#endif

struct Shared {
  Strip rings[WARPS][SLOTS];
#ifdef PRIVATE
  StoredOperand first_layer[larger(WARPS * WARP_PARAMETERS * NEAR_PLANES, 1)];
#else
  StoredTile first_layer[larger(WARPS * WARP_PARAMETERS * NEAR_PLANES, 1)];
#endif
  Board board;

  // Shared memory is not cleared between launches, and this holds rows.
  __device__ void wipe() {
    uint4* pieces = reinterpret_cast<uint4*>(this);
    for (int i = threadIdx.x; i < sizeof(Shared) / sizeof(uint4); i += THREADS) pieces[i] = {};
  }
};

static_assert(SLOTS >= FEWEST_SLOTS && sizeof(Shared) <= SHARED_BYTES);
