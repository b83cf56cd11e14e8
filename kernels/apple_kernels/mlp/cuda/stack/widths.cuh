// The shape of the stack: the layers above the first, in a run that is deep or private.
//
// The top units are those that the last layer reads, and each block owns TOP_TILES tiles of them.
// Layout.py also writes DEPTH, MIDDLE (the second hidden layer's width, or 0) and TOP_TILES.
#pragma once

#include "tile.cuh"

constexpr int MIDDLE_TILES = ceil_div(MIDDLE, TILE);
constexpr int TOP = MIDDLE > 0 ? MIDDLE : HIDDEN;
constexpr int TOP_BLOCKS = ceil_div(TOP, TOP_TILES * TILE);
// Those whose errors a block needs: all middle units, or else its own hidden ones.
constexpr int SEEN_TILES = MIDDLE > 0 ? MIDDLE_TILES : TOP_TILES;

// Where each layer starts in the flat weights. Its bias follows its matrix.
constexpr long long MIDDLE_START = (INPUTS + 1LL) * HIDDEN;
constexpr long long LAST_START = MIDDLE_START + (HIDDEN + 1LL) * MIDDLE;

constexpr int MIDDLE_PARAMETERS = MIDDLE > 0 ? MIDDLE_TILES * UNIT_TILES + TOP_TILES : 0;
constexpr int LAST_PARAMETERS = DEPTH > 0 ? OUTPUT_TILES * (TOP_TILES + 1) : 0;

// Of this block's tile of top units, among all of them.
__device__ inline int top_tile(int t) { return block_rank() * TOP_TILES + t; }

// The warps keep the stack's weights in turn from the last, which has the least other work.
__device__ inline int keeper_of(int tile) { return WARPS - 1 - tile % WARPS; }
__device__ inline int first_kept() { return WARPS - 1 - warp(); }

// Where a tile of weights lies in its matrix.
struct Place {
  Matrix matrix;
  int top, left;

  __device__ Tile read() const { return matrix.read(top, left); }
  __device__ void write(const Tile& tile) const { matrix.write(top, left, tile); }
};
