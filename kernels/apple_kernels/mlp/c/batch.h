// From the rows of a run to the values of its first layer.

#pragma once
#include "problem.h"

INLINE int64_t row_bytes(const Problem *problem) {
  return problem->layers->inputs * (problem->pixels ? 1 : 4);
}

INLINE const uint8_t *input_row(const Problem *problem, int64_t position) {
  int64_t row = problem->order[MIN(position, problem->length - 1)];
  return (const uint8_t *)problem->inputs + row * row_bytes(problem);
}

// Rows come in a random order, which the processor cannot foresee.
INLINE void ask_for(const Problem *problem, int64_t position, int64_t from, int64_t bytes) {
  const uint8_t *row = input_row(problem, position);
  for (int64_t at = from; at < MIN(from + bytes, row_bytes(problem) + 63); at += 64)
    __builtin_prefetch(row + at, 0, 2);
}

static void read_row(const Problem *problem, int64_t position, float *restrict out) {
  int64_t inputs = problem->layers->inputs;
  const uint8_t *restrict row = input_row(problem, position);
  if (problem->pixels)
    for (int64_t i = 0; i < inputs; i++) out[i] = row[i] * (1.0f / 255);
  else
    memcpy(out, row, row_bytes(problem));
  out[inputs] = 1;
}

// Lists what is not zero in each row of the batch, and marks it in each column.
static void list_batch(const Problem *problem, int64_t start, int64_t size) {
  const Layer layer = *problem->layers;
  memset(problem->marks, 0, (size + 63) / 64 * 2 * layer.values.stride * sizeof(uint32_t));
  for (int64_t b = 0; b < size; b++) {
    float *dense = row_of(layer.values, b);
    read_row(problem, start + b, dense);
    List row = list_of(problem->rows, b);
    uint32_t *words = problem->marks + b / 32 * layer.values.stride;
    int count = 0;
    for (int64_t at = 0; at <= layer.inputs; at += LANES) {
      Floats lanes = AT(dense + at);
      count += pack_nonzero(lanes, at, row.values + count, row.places + count);
      INTS_AT(words + at) |= (lanes != 0) & (int32_t)(1u << b % 32);
    }
    problem->rows.counts[b] = count;
  }
}
