// What a launch is given, and a block's view of the one run that it works for.
#pragma once

#include "instructions.cuh"
// Written by program.py: the constants, the kernel's grid, and each `Level` with its tilings.
#include "plan.cuh"

using Word = unsigned long long;

constexpr int LANES = 32;
constexpr int THREADS = WARPS * LANES;
constexpr int BAND = 16;  // channels in a product

constexpr int ceil_div(int count, int size) { return (count + size - 1) / size; }

inline int lane() { return threadIdx.x % LANES; }
inline int warp() { return threadIdx.x / LANES; }

inline float from_bfloats(unsigned pair, int which) {
  return __uint_as_float(which ? pair & 0xffff0000 : pair << 16);
}

// So many values that are read and written at once.
template <class Value, int COUNT>
struct alignas(sizeof(Value) * COUNT) Pack {
  Value at[COUNT];
};

using Floats = Pack<float, 4>;

inline void operator+=(Floats& sum, Floats term) {
#pragma unroll
  for (int i = 0; i < 4; i++) sum.at[i] += term.at[i];
}

struct Key {
  Word low, high;

  // Words 4 * index to 4 * index + 3 of NumPy's Philox under this key.
  Pack<Word, 4> words(Word index) const {
    constexpr Word FIRST = 0xd2e7470ee14c6c93, SECOND = 0xca5a826395121157;
    Pack<Word, 4> state = {index + 1, 0, 0, 0};
#pragma unroll
    for (int round = 0; round < 10; round++) {
      const auto [a, b, c, d] = state.at;
      state = {__umul64hi(SECOND, c) ^ b ^ (low + round * 0x9e3779b97f4a7c15), SECOND * c,
               __umul64hi(FIRST, a) ^ d ^ (high + round * 0xbb67ae8584caa73b), FIRST * a};
    }
    return state;
  }
};

struct Run {
  const unsigned char* pixels;
  const void* targets;
  const int* order;
  const float* rates;
  const Pack<float, 2>* boosts;  // undo the start from zero of Adam's mean, and of its root
  Word steps;
  Key draws, noise;
};

struct Call {
  const Run* runs;
  float* weights;
  const float* anchors;
  double* losses;
  unsigned char* memory;
  const int* clock;  // the step at which a replay of the graph starts
  int ahead;         // of the clock
  int shift, flip;
  float warp, mean_pull, square_pull, dropout, temperature, weight_decay, epsilon, proximal;
};

struct Shard {
  const Call& call;
  size_t index;
  int step;

  const Run& run() const { return call.runs[index]; }

  template <class Value>
  Value* weights(int first) const {
    return reinterpret_cast<Value*>(call.weights + index * PARAMETERS + first);
  }

  template <class Value>
  Value* memory(size_t offset) const {
    return reinterpret_cast<Value*>(call.memory + index * MEMORY_BYTES + offset);
  }
};

// Shared memory starts with four numbers for each channel, and the rest is each kernel's own.
// A gap after every eight keeps the threads of different octets in different banks.
template <class Entry>
Entry& in_table(unsigned channel) {
  return reinterpret_cast<Entry*>(shared_memory)[channel + channel / 8];
}

template <class Value>
Value* room() {
  return reinterpret_cast<Value*>(shared_memory + TABLE_UNITS);
}

inline void clear_shared_memory() {
#pragma unroll
  for (int first = 0; first < UNITS; first += THREADS) {
    if (first + THREADS <= UNITS || threadIdx.x < UNITS - first) {
      shared_memory[first + threadIdx.x] = {};
    }
  }
}
