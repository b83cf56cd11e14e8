// Matrix products, dense and sparse. Each sum is one chain of fused multiply-adds in the order of
// its index, and a zero leaves a chain as it was. So the two give the same bits, however tiled.

#pragma once
#include "vector.h"

// Rows begin `stride` floats apart, and are padded with zeros to whole vectors.
typedef struct {
  float *cells;
  int64_t stride;
} Matrix;

// A left operand, of which only single cells are read. So it can be a transpose at no cost.
typedef struct {
  const float *cells;
  int64_t row_step, column_step;
} Factors;

// The cells of a row that are not zero.
typedef struct {
  float *values;
  int32_t *places;
  int64_t count;
} List;

// A column of a matrix, with a bit set for each cell that is not zero. A word has those of 32 rows.
typedef struct {
  Matrix cells;
  const uint32_t *words;
  int64_t word_step, word_pairs;
} Column;

INLINE uint64_t marks_of(Column column, int64_t pair) {
  const uint32_t *low = column.words + 2 * pair * column.word_step;
  return *low | (uint64_t)low[column.word_step] << 32;
}

INLINE float *row_of(Matrix matrix, int64_t row) { return matrix.cells + row * matrix.stride; }

INLINE Matrix from_row(Matrix matrix, int64_t row) {
  return (Matrix){row_of(matrix, row), matrix.stride};
}

INLINE Matrix from_column(Matrix matrix, int64_t column) {
  return (Matrix){matrix.cells + column, matrix.stride};
}

// A skipped zero would have turned -0 into 0.
INLINE Floats without_negative_zero(Floats sums) { return sums + 0.0f; }

// AVX2 has 16 registers, and the others 32.
#define TILE_VECTORS (LANES == 8 ? 2 : 4)
// A block of the left operand stays in the second cache, and a strip of the right in the first.
#define BLOCK_ROWS 192
#define BLOCK_DEPTH 144

INLINE void multiply_strip(Matrix out, Factors left, Matrix right, int64_t rows, int64_t depth,
                           int goes_on, const int tile_rows, const int vectors) {
  for (int64_t first = 0; first < rows; first += tile_rows) {
    Floats sums[8][TILE_VECTORS];
    const float *factors[8];
    UNROLL for (int r = 0; r < tile_rows; r++) {
      factors[r] = left.cells + MIN(first + r, rows - 1) * left.row_step;
      const float *row = row_of(out, MIN(first + r, rows - 1));
      UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = goes_on ? AT(row + v * LANES) : all(0);
    }
    for (int64_t k = 0; k < depth; k++) {
      Floats terms[TILE_VECTORS];
      UNROLL for (int v = 0; v < vectors; v++) terms[v] = AT(row_of(right, k) + v * LANES);
      UNROLL for (int r = 0; r < tile_rows; r++) {
        Floats factor = all(factors[r][k * left.column_step]);
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = fused(factor, terms[v], sums[r][v]);
      }
    }
    UNROLL for (int r = 0; r < tile_rows; r++) {
      float *row = row_of(out, MIN(first + r, rows - 1));
      UNROLL for (int v = 0; v < vectors; v++)
        AT(row + v * LANES) = without_negative_zero(sums[r][v]);
    }
  }
}

static void multiply_block(Matrix out, Factors left, Matrix right, int64_t rows, int64_t depth,
                           int64_t width, int goes_on) {
  int64_t at = 0;
  for (; at + TILE_VECTORS * LANES <= width; at += TILE_VECTORS * LANES)
    multiply_strip(from_column(out, at), left, from_column(right, at), rows, depth, goes_on, 6,
                   TILE_VECTORS);
  for (; at < width; at += LANES)
    multiply_strip(from_column(out, at), left, from_column(right, at), rows, depth, goes_on, 8, 1);
}

// out [rows, width] = left [rows, depth] times right [depth, width]
static void multiply(Matrix out, Factors left, Matrix right, int64_t rows, int64_t depth,
                     int64_t width) {
  for (int64_t row = 0; row < rows; row += BLOCK_ROWS)
    for (int64_t k = 0; k < depth; k += BLOCK_DEPTH) {
      Factors block = left;
      block.cells += row * left.row_step + k * left.column_step;
      multiply_block(from_row(out, row), block, from_row(right, k), MIN(BLOCK_ROWS, rows - row),
                     MIN(BLOCK_DEPTH, depth - k), width, k > 0);
    }
}

INLINE void add_row(Floats *sums, float factor, const float *row, const int vectors) {
  UNROLL for (int v = 0; v < vectors; v++)
    sums[v] = fused(all(factor), AT(row + v * LANES), sums[v]);
}

INLINE void combine_strip(float *out, List list, Column column, Matrix matrix, const int vectors) {
  Floats sums[8];
  UNROLL for (int v = 0; v < vectors; v++) sums[v] = all(0);
  for (int64_t i = 0; i < list.count; i++)
    add_row(sums, list.values[i], row_of(matrix, list.places[i]), vectors);
  for (int64_t pair = 0; pair < column.word_pairs; pair++)
    for (uint64_t marks = marks_of(column, pair); marks; marks &= marks - 1) {
      int64_t row = 64 * pair + __builtin_ctzll(marks);
      add_row(sums, *row_of(column.cells, row), row_of(matrix, row), vectors);
    }
  UNROLL for (int v = 0; v < vectors; v++) AT(out + v * LANES) = without_negative_zero(sums[v]);
}

// out [width] = a sparse vector times the matrix. Of the list and the column, one is empty.
INLINE void combine(float *out, List list, Column column, Matrix matrix, int64_t width) {
  int64_t at = 0;
  for (; at + 8 * LANES <= width; at += 8 * LANES)
    combine_strip(out + at, list, column, from_column(matrix, at), 8);
  for (; at + 4 * LANES <= width; at += 4 * LANES)
    combine_strip(out + at, list, column, from_column(matrix, at), 4);
  for (; at < width; at += LANES) combine_strip(out + at, list, column, from_column(matrix, at), 1);
}

static void transpose(Matrix out, Matrix matrix, int64_t rows, int64_t columns) {
  for (int64_t first = 0; first < rows; first += 16)
    for (int64_t column = 0; column < columns; column++)
      for (int64_t row = first; row < MIN(first + 16, rows); row++)
        row_of(out, column)[row] = row_of(matrix, row)[column];
}
