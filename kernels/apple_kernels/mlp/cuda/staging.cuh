// Before its first step a run rewrites its rows once, as aligned and padded bfloat16 with the
// bias's input appended. Every later gather is then a plain copy, whatever the width and type.
#pragma once

#include "run.cuh"

// A piece is the 16 bytes that one thread moves at a time.
constexpr int PIECE_VALUES = 8;
constexpr int ROW_PIECES = STAGED_WIDTH / PIECE_VALUES;

template <typename Input>
__device__ inline uint4 staged_piece(const Input* row, int first_input, float one) {
  float values[PIECE_VALUES];
#pragma unroll
  for (int i = 0; i < PIECE_VALUES; i++) {
    const int input = first_input + i;
    const float value = __ldg(row + min(input, INPUTS - 1));
    values[i] = input < INPUTS ? value : input == INPUTS ? one : 0;
  }
  return {rounded_pair(values[0], values[1]), rounded_pair(values[2], values[3]),
          rounded_pair(values[4], values[5]), rounded_pair(values[6], values[7])};
}

template <typename Input>
__device__ inline void stage_rows_of(const Run& run) {
  const Input* inputs = static_cast<const Input*>(run.inputs);
  uint4* staged = run.staged;
  const float one = run.staged_one();
  const long long pieces = run.rows * ROW_PIECES;
#pragma unroll 4
  for (long long i = block_rank() * THREADS + threadIdx.x; i < pieces; i += BLOCKS * THREADS) {
    staged[i] = staged_piece(inputs + i / ROW_PIECES * INPUTS, i % ROW_PIECES * PIECE_VALUES, one);
  }
}

__device__ inline void stage_rows(const Run& run) {
  if (run.has_pixels) {
    stage_rows_of<unsigned char>(run);
  } else {
    stage_rows_of<float>(run);
  }
}
