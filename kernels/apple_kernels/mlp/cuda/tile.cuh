// 16 x 16 matrices held by a warp, and their products on the tensor cores.
//
// Sums and operands share one layout, so a result feeds the next product without leaving registers.
#pragma once

#include "shape.cuh"

constexpr int LANE_VALUES = TILE * TILE / LANES;
constexpr int LANE_PAIRS = LANE_VALUES / 2;

// In float32.
struct Tile {
  float at[LANE_VALUES];
};

// In bfloat16, two values to a word.
struct alignas(16) Operand {
  unsigned pairs[LANE_PAIRS];
};

// Where a lane's i-th value lies. A lane holds parts of two rows, one in each half of the tile.
__device__ inline int half_of(int i) { return i / 2 % 2; }
__device__ inline int row_in_half(int half) { return lane() / 4 + half * 8; }
__device__ inline int row_of(int i) { return row_in_half(half_of(i)); }
__device__ inline int column_of(int i) { return lane() % 4 * 2 + i % 2 + i / 4 * 8; }

__device__ inline void operator+=(Tile& sum, const Tile& term) {
#pragma unroll
  for (int i = 0; i < LANE_VALUES; i++) sum.at[i] += term.at[i];
}

__device__ inline unsigned rounded_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline Operand rounded(const Tile& tile) {
  Operand operand;
#pragma unroll
  for (int i = 0; i < LANE_PAIRS; i++) {
    operand.pairs[i] = rounded_pair(tile.at[2 * i], tile.at[2 * i + 1]);
  }
  return operand;
}

__device__ inline Tile widened(Operand operand) {
  Tile tile;
#pragma unroll
  for (int i = 0; i < LANE_PAIRS; i++) {
    tile.at[2 * i] = __uint_as_float(operand.pairs[i] << 16);
    tile.at[2 * i + 1] = __uint_as_float(operand.pairs[i] & 0xffff0000);
  }
  return tile;
}

__device__ inline Operand ones() {
  const unsigned pair = rounded_pair(1, 1);
  return {pair, pair, pair, pair};
}

__device__ inline Operand identity() {
  const unsigned diagonal = rounded_pair(row_of(0) == column_of(0), row_of(1) == column_of(1));
  return {diagonal, 0, 0, diagonal};
}

__device__ inline unsigned transposed_quarter(unsigned pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

__device__ inline Operand transposed(const Operand& operand) {
  return {transposed_quarter(operand.pairs[0]), transposed_quarter(operand.pairs[2]),
          transposed_quarter(operand.pairs[1]), transposed_quarter(operand.pairs[3])};
}

// sum += a times the transpose of b.
__device__ inline void add_product(Tile& sum, const Operand& a, const Operand& b) {
#pragma unroll
  for (int side = 0; side < 2; side++) {
    float* at = sum.at + 4 * side;
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(at[0]), "+f"(at[1]), "+f"(at[2]), "+f"(at[3])
        : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]),
          "r"(b.pairs[side]), "r"(b.pairs[side + 2]));
  }
}

// Tiles in memory keep the lanes' order, so that every access is wide and contiguous.
struct StoredTile {
  float4 sides[2][LANES];

  __device__ Tile read() const {
    const float4 left = sides[0][lane()], right = sides[1][lane()];
    return {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
  }

  __device__ void write(const Tile& tile) {
    sides[0][lane()] = {tile.at[0], tile.at[1], tile.at[2], tile.at[3]};
    sides[1][lane()] = {tile.at[4], tile.at[5], tile.at[6], tile.at[7]};
  }
};

struct StoredOperand {
  uint4 lanes[LANES];

  __device__ Operand read() const {
    const uint4 pairs = lanes[lane()];
    return {pairs.x, pairs.y, pairs.z, pairs.w};
  }

  __device__ void write(const Operand& operand) {
    lanes[lane()] = {operand.pairs[0], operand.pairs[1], operand.pairs[2], operand.pairs[3]};
  }
};

// A strided matrix in the arena. Beyond its edges it reads as zero and is not written.
struct Matrix {
  float* values;
  int rows, columns;
  long long row_stride, column_stride;

  __device__ Tile read(int top, int left) const {
    Tile tile;
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) {
      const int row = top + row_of(i), column = left + column_of(i);
      tile.at[i] = holds(row, column) ? at(row, column) : 0;
    }
    return tile;
  }

  __device__ void write(int top, int left, const Tile& tile) const {
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) {
      const int row = top + row_of(i), column = left + column_of(i);
      if (holds(row, column)) at(row, column) = tile.at[i];
    }
  }

  __device__ bool holds(int row, int column) const { return row < rows && column < columns; }

  __device__ float& at(int row, int column) const {
    return values[row * row_stride + column * column_stride];
  }
};
