// Gathers and augments a step's images, as bfloat16 with a margin of zeros left and right.
#pragma once

#include "shard.cuh"

// The two shifts, the flip, the four terms of the warp, and whether to warp.
constexpr int DRAWS = 8;
constexpr int WARP_LEVELS = 1024;

inline int clamped(int value, int size) { return min(max(value, 0), size - 1); }

inline void gather(const Shard& shard, int step, int block) {
  constexpr int HEIGHT = Level<0>::HEIGHT, WIDTH = Level<0>::WIDTH;
  const Run& run = shard.run();
  const Call& call = shard.call;
  if (step >= int(run.steps)) return;
  const int image = block % BATCH;
  const Word example = Word(step) * BATCH + image;
  const size_t row = run.order[example];
  const unsigned char* const source = run.pixels + row * (HEIGHT * WIDTH * COLOURS);

  int* const draws = room<int>();
  if (const int i = threadIdx.x; i < DRAWS) {
    const auto [a, b, c, d] = run.draws.words(2 * example + i / 4).at;
    const Word draw = (i % 4 == 0 ? a : i % 4 == 1 ? b : i % 4 == 2 ? c : d) >> 2;
    const int reach = i < 2 ? call.shift : WARP_LEVELS;
    draws[i] = i == 2 || i == 7 ? int(draw % 2) : int(draw % (2 * reach + 1)) - reach;
  }
  for (int i = THREADS - 1 - threadIdx.x; i < OUTPUTS && block < BATCH; i += THREADS) {
    shard.memory<float>(TARGETS)[image * OUTPUTS + i] =
        ONE_HOT ? static_cast<const Word*>(run.targets)[row] == i
                : static_cast<const float*>(run.targets)[row * OUTPUTS + i];
  }
  __syncthreads();

  const bool flips = call.flip && draws[2];
  const float unit = draws[7] * call.warp / WARP_LEVELS;
  const float xx = draws[3] * unit, xy = draws[4] * unit;
  const float yx = draws[5] * unit, yy = draws[6] * unit;
  const int shift_y = draws[0], shift_x = draws[1];
  const auto moved = [&](int y, int x, int colour) -> float {
    y = clamped(min(y, HEIGHT - 1) + shift_y, HEIGHT), x = min(x, WIDTH - 1);
    x = clamped((flips ? WIDTH - 1 - x : x) + shift_x, WIDTH);
    return source[(y * WIDTH + x) * COLOURS + colour];
  };

  const int first = block / BATCH * GATHER_TURNS * THREADS + threadIdx.x;
  float values[GATHER_TURNS][COLOURS];
#pragma unroll
  for (int turn = 0; turn < GATHER_TURNS; turn++) {
    const int y = (first + turn * THREADS) / WIDTH, x = (first + turn * THREADS) % WIDTH;
    const float down = y - (HEIGHT - 1) / 2.f, across = x - (WIDTH - 1) / 2.f;
    const float from_x = fminf(fmaxf(x + (xx * across + xy * down), 0), WIDTH - 1);
    const float from_y = fminf(fmaxf(y + (yx * across + yy * down), 0), HEIGHT - 1);
    const int left = from_x, top = from_y;
#pragma unroll
    for (int colour = 0; colour < COLOURS; colour++) {
      const auto along = [&](int line) {
        const float start = moved(line, left, colour);
        return start + (from_x - left) * (moved(line, left + 1, colour) - start);
      };
      const float upper = along(top);
      values[turn][colour] = rintf(upper + (from_y - top) * (along(top + 1) - upper));
    }
  }
#pragma unroll
  for (int turn = 0; turn < GATHER_TURNS; turn++) {
    const int y = (first + turn * THREADS) / WIDTH, x = (first + turn * THREADS) % WIDTH;
    const int at = ((image * HEIGHT + y) * (WIDTH + 2 * MARGIN) + MARGIN + x) * COLOURS;
#pragma unroll
    for (int colour = 0; colour < COLOURS; colour++) {
      const unsigned short value = __float_as_uint(values[turn][colour]) >> 16;
      if (y < HEIGHT) shard.memory<unsigned short>(PIXELS)[at + colour] = value;
    }
  }
}
