// Bounds what each row adds to the sum of gradients.
//
// In a layer, a row's gradient is the outer product of its inputs and its errors, so its norm is
// the product of theirs. Those are taken from the very bfloat16 values that are multiplied, and
// clipped errors are rounded toward zero. So no rounding can take a row past the clip.
#pragma once

#include "cluster.cuh"
#include "memory.cuh"

// The squared norms of a tile's rows lie on the diagonal of its product with itself.
struct Squares {
  __device__ static bool is_on_diagonal() { return lane() % 4 == lane() / 8; }

  __device__ void add(const Operand& rows) {
    Tile products = {};
    add_product(products, rows, rows);
    const bool odd = lane() / 4 % 2;
    halves[0] += odd ? products.at[1] : products.at[0];
    halves[1] += odd ? products.at[7] : products.at[6];
  }

  float halves[2] = {};  // of a lane on the diagonal
};

// Once, for the first layer's inputs, the bias's constant among them.
__device__ inline void measure_rows(const PrivateRun& run) {
  const long long first = (block_rank() * WARPS + warp()) * TILE, rows = run.rows;
  for (long long top = first; top < rows; top += BLOCKS * WARPS * TILE) {
    // The order of a row's values does not matter to its norm, so a lane takes four in a row.
    const auto start = [&](int half) {
      const uint4* row = run.staged + min(top + row_in_half(half), rows - 1) * ROW_PIECES;
      return reinterpret_cast<const uint2*>(row) + lane() % 4;
    };
    const uint2 *upper = start(0), *lower = start(1);
    Squares squares;
#pragma unroll 10
    for (int tile = 0; tile < INPUT_TILES; tile++) {
      const uint2 above = upper[4 * tile], below = lower[4 * tile];
      squares.add({above.x, below.x, above.y, below.y});
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const long long row = top + row_in_half(half);
      if (!Squares::is_on_diagonal() || row >= rows) continue;
      run.squares[row] = squares.halves[half] * run.input_scale() * run.input_scale();
    }
  }
}

// For one pass. Of each layer a block sees all inputs or all errors, and a part of the other.
class Clipping {
 public:
  __device__ explicit Clipping(Board& board) : board(board) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
#pragma unroll
      for (int layer = 1; layer <= DEPTH; layer++) {
        inputs[layer].halves[half] = block_rank() == 0;  // the bias's input
      }
    }
  }

  __device__ void add_inputs(int layer, const Operand& rows) { inputs[layer].add(rows); }
  __device__ void add_errors(int layer, const Operand& rows) { errors[layer].add(rows); }

  // Works out each row's factor, and puts the first layer's errors on the board, clipped. Every
  // thread of the cluster must call it.
  __device__ void settle(const Operand (&first_errors)[UNIT_TILES]) {
    if (has_row_tile()) {
#pragma unroll
      for (const Operand& rows : first_errors) add_errors(0, rows);
      if (Squares::is_on_diagonal()) post_shares();
    }
    sync_cluster_shared_memory();
    if (!has_row_tile()) return;

    const int row = warp() * TILE + lane() % TILE;
    float square = 0;
#pragma unroll
    for (int rank = 0; rank < BLOCKS; rank++) square += in_block(rank, board.square_shares[row]);
    if (lane() < TILE) board.factors[row] = factor(square);
    __syncwarp();
#pragma unroll
    for (int u = 0; u < UNIT_TILES; u++) {
      board.hidden_errors[warp()][u].write(transposed(applied(first_errors[u], warp())));
    }
  }

  // The errors of the pass's r-th tile of rows, clipped and as [unit, row].
  __device__ Operand by_unit(const Sheet& errors, int r) const {
    return transposed(applied(errors.read(), r));
  }

 private:
  // More than float32 can lose of a norm, with a term for each tile that is added to it.
  static constexpr float MARGIN = 0x1p-14f + (INPUT_TILES + OUTPUT_TILES) * 0x1p-23f;
  // More than the squares of errors that underflow, which huge inputs would make count.
  static constexpr float FLOOR = 0x1p-100f;

  __device__ Operand applied(const Operand& rows, int r) const {
    const Tile values = widened(rows);
    Operand clipped;
#pragma unroll
    for (int i = 0; i < LANE_PAIRS; i++) {
      const float factor = board.factors[r * TILE + row_of(2 * i)];
      asm("cvt.rz.bf16x2.f32 %0, %1, %2;" : "=r"(clipped.pairs[i])
          : "f"(values.at[2 * i + 1] * factor), "f"(values.at[2 * i] * factor));
    }
    return clipped;
  }

  __device__ void post_shares() const {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int row = warp() * TILE + row_in_half(half);
      float share = board.agenda.squares[row] * (errors[0].halves[half] + FLOOR);
#pragma unroll
      for (int layer = 1; layer <= DEPTH; layer++) {
        share += inputs[layer].halves[half] * (errors[layer].halves[half] + FLOOR);
      }
      board.square_shares[row] = share;
    }
  }

  // A norm that overflowed leaves the row out. Errors that are no numbers stay so.
  __device__ float factor(float square) const {
    const float room = board.clip * (1 - MARGIN) * rsqrtf(square);
    return room >= 1 ? 1 : room > 0 ? room : 0;
  }

  Board& board;
  Squares inputs[DEPTH + 1], errors[DEPTH + 1];  // the first layer's inputs are in the agenda
};
