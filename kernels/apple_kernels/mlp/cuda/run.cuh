// One run as the host describes it, and the walk through its order.
#pragma once

#include "tile.cuh"

struct Report {
  double loss;          // summed over the rows of the order
  double out_of_range;  // not zero if the order names a row, or a target a class, that is not there
};

// Every field has 64 bits, and they are in the order of `_Entry` in fused.py.
struct Run {
  float* weights;
  const void* inputs;
  const void* targets;
  const int* order;
  const float* rates;
  uint4* staged;      // room for [rows, STAGED_WIDTH] bfloat16 values
  StoredTile* state;  // room for [BLOCKS, STATE_TILES]
  Report* report;
  long long rows;
  long long length;  // of the order
  long long has_pixels;
#ifdef PRIVATE
  float* squares;  // room for the squared norm of each row
#endif
#ifdef RESUMES
  long long taken;  // the steps of earlier launches, whose rows are staged and whose state is saved
#endif

  __device__ int steps() const { return (unsigned(length) + BATCH - 1) / BATCH; }

  // Pixels are staged as whole numbers, which bfloat16 holds exactly, and sums are scaled instead.
  __device__ float staged_one() const { return has_pixels ? 255.f : 1.f; }
  __device__ float input_scale() const { return has_pixels ? 1 / 255.f : 1.f; }
};

// The part of a batch that goes through the layers at once.
struct Pass {
  int index;

  __device__ int step() const { return index / PASSES; }
  __device__ bool starts_step() const { return index % PASSES == 0; }
  __device__ bool ends_step() const { return index % PASSES == PASSES - 1; }
  __device__ Pass next() const { return {index + 1}; }

  // Where its rows start in the order. Those from `batch_end` on are padding.
  __device__ int start() const { return step() * BATCH + index % PASSES * PASS_ROWS; }

  __device__ int batch_end(const Run& run) const {
    return min((step() + 1) * BATCH, int(run.length));
  }

  __device__ int batch_size(const Run& run) const { return batch_end(run) - step() * BATCH; }
  __device__ int real_rows(const Run& run) const { return batch_end(run) - start(); }
};
