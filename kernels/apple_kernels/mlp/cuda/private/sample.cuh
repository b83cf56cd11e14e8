// A step's Poisson sample: the same rows, in the same order, as apple.privacy.units gives.
#pragma once

#include "memory.cuh"

// The cluster shares out the units, and sets the bit of each that is drawn.
__device__ inline void draw_units(const Board& board, const Settings& settings, long long step) {
  const int units = board.run.units;
  unsigned char* drawn = reinterpret_cast<unsigned char*>(board.run.drawn);
  const int first = block_rank() * THREADS + threadIdx.x;
  for (int i = first; i * BLOCK_WORDS < units; i += BLOCKS * THREADS) {
    const KeyStream stream(board.keys.units, step, i);
    unsigned bits = 0;
#pragma unroll
    for (int j = 0; j < BLOCK_WORDS; j++) {
      bits |= (stream.high_53_bits(j) < settings.threshold && i * BLOCK_WORDS + j < units) << j;
    }
    drawn[i] = bits;
  }
}

// Writes the drawn units in ascending order, and counts them.
__device__ inline int list_units(Board& board, int* sample) {
  const unsigned* drawn = board.run.drawn;
  const int words = ceil_div(board.run.units, 32), each = ceil_div(words, THREADS);
  const int first = threadIdx.x * each, end = min(first + each, words);
  int own = 0;
  for (int word = first; word < end; word++) own += __popc(drawn[word]);

  int through = own;
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, through, distance);
    if (lane() >= distance) through += earlier;
  }
  if (lane() == LANES - 1) board.drawn_by_warp[warp()] = through;
  __syncthreads();

  int place = through - own, count = 0;
#pragma unroll
  for (int w = 0; w < WARPS; w++) {
    if (w == warp()) place += count;
    count += board.drawn_by_warp[w];
  }
  for (int word = first; word < end; word++) {
    for (unsigned bits = drawn[word]; bits; bits &= bits - 1) {
      sample[place++] = word * 32 + __ffs(bits) - 1;
    }
  }
  __syncthreads();
  return count;
}

// Replaces each unit by one of its rows. The agenda reports the -1 of a unit with false bounds.
__device__ inline void choose_rows(const Board& board, int* sample, int count, long long step) {
  const PrivateRun& run = board.run;
  for (int first = threadIdx.x * BLOCK_WORDS; first < count; first += THREADS * BLOCK_WORDS) {
    int places[BLOCK_WORDS], sizes[BLOCK_WORDS];
#pragma unroll
    for (int j = 0; j < BLOCK_WORDS; j++) {
      const int* bounds = run.bounds + sample[min(first + j, count - 1)];
      places[j] = __ldg(bounds);
      sizes[j] = __ldg(bounds + 1) - places[j];
    }
    if (run.units < run.rows) {
      const KeyStream stream(board.keys.records, step, first / BLOCK_WORDS);
#pragma unroll
      for (int j = 0; j < BLOCK_WORDS; j++) places[j] += int(stream.uniform(j) * sizes[j]);
    }
#pragma unroll
    for (int j = 0; j < BLOCK_WORDS; j++) {
      const bool exists = sizes[j] > 0 && places[j] >= 0 && places[j] < run.rows;
      places[j] = exists ? __ldg(run.members + places[j]) : -1;
    }
#pragma unroll
    for (int j = 0; j < BLOCK_WORDS; j++) {
      if (first + j < count) sample[first + j] = places[j];
    }
  }
}

// Once the cluster has drawn, each block makes its own copy of the order.
__device__ inline void collect_sample(Board& board, long long step) {
  int* sample = board.run.samples + block_rank() * board.run.units;
  const int count = list_units(board, sample);
  choose_rows(board, sample, count, step);
  if (threadIdx.x == 0) {
    board.run.order = sample;
    board.run.length = count;
  }
}
