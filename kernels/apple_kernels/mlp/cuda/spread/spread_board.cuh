// What the warps of a block hand to each other in the spread stack, and who does what.
#pragma once

#include "in_place.cuh"
#include "inbox.cuh"
#include "sheet.cuh"

// A warp keeps one tile of middle units, if there is one left, and their weights in both layers.
__device__ inline int kept_tile() { return first_kept(); }
__device__ inline bool keeps_tile() { return MIDDLE_TILES == WARPS || kept_tile() < MIDDLE_TILES; }

// The block's own units in either hidden layer are up to four tiles of rows by two of units.
constexpr int GRID_ROWS = WARPS / 2;
__device__ inline int grid_row() { return warp() % GRID_ROWS; }
__device__ inline int grid_column() { return warp() / GRID_ROWS; }

__device__ inline bool is_in_grid(int columns) {
  return (ROW_TILES == GRID_ROWS || grid_row() < ROW_TILES) && (columns == 2 || grid_column() == 0);
}

static_assert(MIDDLE_TILES <= WARPS && ROW_TILES <= GRID_ROWS && OUTPUT_TILES == 1);

constexpr int SPREAD_LAST_PARAMETERS = MIDDLE_TILES + 1;
using MiddleRoom = Room<MIDDLE_PARAMETERS, 36>;
using LastRoom = Room<SPREAD_LAST_PARAMETERS, 18>;

// What a warp's share of the first layer's sums gives way to, once it has been added up.
struct Desk {
  // Of the tile that the warp keeps, as [row, unit]: first the values, then their errors.
  union {
    StoredOperand values[ROW_TILES];
    Sheet errors[ROW_TILES];
  };
  Sheet middle_weights[UNIT_TILES];
  Sheet last_weights;
  // Of the warp's tile of rows, as [row, output].
  Sheet output_errors;
};

constexpr int DESK_ROWS = ceil_div(sizeof(Desk), UNIT_TILES * sizeof(StoredOperand));

struct Board {
  // Each warp's share of the first layer's sums, as [row, unit], with room enough for its desk.
  StoredOperand hidden_shares[WARPS][DESK_ROWS][UNIT_TILES];
  // As [row, unit] and [unit, row].
  Sheet hidden[ROW_TILES][UNIT_TILES];
  StoredOperand hidden_errors[ROW_TILES][UNIT_TILES];
  // Each block's share of the sums of this block's middle units, as [row, unit].
  StoredOperand middle_shares[BLOCKS][TOP_TILES][ROW_TILES];
  MiddleRoom middle_layer;
  LastRoom last_layer;
  double losses[ROW_TILES][LANES];
  Inbox shares_inbox, values_inbox;
  Run run;
  Agenda agenda;

  __device__ Desk& desk(int w) { return reinterpret_cast<Desk&>(hidden_shares[w]); }
  __device__ Desk& desk_of_tile(int m) { return desk(keeper_of(m)); }
};
