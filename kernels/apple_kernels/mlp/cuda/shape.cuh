// How one run is spread over a cluster. All of it follows from the problem's shape alone.
//
// A run has a cluster of BLOCKS blocks, and each block owns UNIT_TILES tiles of hidden units: their
// columns of the first layer and their rows of the second. A batch goes through in PASSES passes.
#pragma once

// Written by layout.py: INPUTS, HIDDEN, OUTPUTS, BATCH, CROSS_ENTROPY, ADAM, DECAYS, BLOCKS,
// UNIT_TILES, PASSES, WARPS, SHARED_BYTES, STAGED_WIDTH and STATE_TILES.
#include "layout.cuh"

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
constexpr int smaller(int a, int b) { return a < b ? a : b; }
constexpr int larger(int a, int b) { return a < b ? b : a; }

constexpr int TILE = 16;
constexpr int LANES = 32;
constexpr int THREADS = WARPS * LANES;
constexpr unsigned ALL_LANES = 0xffffffff;

// The first layer's bias is the weight of one more input, which is always one.
constexpr int INPUT_TILES = ceil_div(INPUTS + 1, TILE);
constexpr int TILES_PER_WARP = ceil_div(INPUT_TILES, WARPS);
constexpr int OUTPUT_TILES = ceil_div(OUTPUTS, TILE);
constexpr int ROW_TILES = ceil_div(ceil_div(BATCH, PASSES), TILE);
constexpr int PASS_ROWS = ROW_TILES * TILE;

static_assert(STAGED_WIDTH == INPUT_TILES * TILE);
static_assert(ROW_TILES <= WARPS, "each tile of a pass's rows needs a warp in the second layer");

__device__ inline int lane() { return threadIdx.x % LANES; }
__device__ inline int warp() { return threadIdx.x / LANES; }
__device__ inline int block_rank() { return blockIdx.x % BLOCKS; }

// The first hidden unit of one of this block's tiles.
__device__ inline int first_unit(int unit_tile) {
  return (block_rank() * UNIT_TILES + unit_tile) * TILE;
}

// The warps of a block take the tiles of inputs in turn, so a warp's last turn may find none.
__device__ inline int input_tile(int turn) { return turn * WARPS + warp(); }

__device__ inline bool has_input_tile(int turn) {
  return turn < INPUT_TILES / WARPS || input_tile(turn) < INPUT_TILES;
}

// In the second layer, warp i takes the i-th tile of the pass's rows.
__device__ inline bool has_row_tile() { return warp() < ROW_TILES; }
