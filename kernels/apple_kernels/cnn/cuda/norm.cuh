// Batch normalisation, which whoever reads a level's pooled values applies on the way.
//
// Its sums over the batch are in fixed point. Integers add up to the same in any order, so each
// block adds its share atomically, and no launch is spent on summing them.
#pragma once

#include "shard.cuh"

constexpr float NORM_EPSILON = 1e-5f, MOMENTUM = 0.1f;
constexpr float MOMENT_UNIT = 0x1p-32f, SLOPE_UNIT = 0x1p-44f;

// A pooled value is a float16 whose last two bits say which pixel of its window was the largest.
constexpr unsigned PLACES = 0x00030003;

inline float rounded_for_pooling(float value) {
  return __uint_as_float(__float_as_uint(value) + 0x4000 & ~0x7fffu);
}

inline float from_pooled(unsigned pair, int which) {
  return from_half((pair & ~PLACES) >> 16 * which);
}

// Those of a pair of values whose pooled values came from that place, and zero for the others.
inline unsigned if_from(int place, unsigned pooled, unsigned pair) {
  const unsigned right = (pooled & 0x00010001) * 0xffff, low = (pooled >> 1 & 0x00010001) * 0xffff;
  return pair & (place % 2 ? right : ~right) & (place / 2 ? low : ~low);
}

using Totals = Pack<long long, 2>;

inline void add_to(long long& total, float units) {
  atomicAdd(reinterpret_cast<Word*>(&total), Word(__float2ll_rn(units)));
}

struct Moments {
  float mean, variance;

  Moments(Totals totals) {
    const double first = totals.at[0] * double(MOMENT_UNIT);
    mean = first;
    variance = fmaxf(totals.at[1] * double(MOMENT_UNIT) - first * first, 0);
  }
};

struct alignas(16) Norm {
  float scale, shift, mean, sharpness;

  template <class L>
  static Norm of(const Shard& shard, int channel) {
    const Moments moments(shard.memory<Totals>(L::MOMENTS)[channel]);
    const Floats own = shard.weights<Floats>(L::NORM)[channel];
    const float sharpness = rsqrtf(moments.variance + NORM_EPSILON), scale = own.at[0] * sharpness;
    return {scale, fmaf(-moments.mean, scale, own.at[1]), moments.mean, sharpness};
  }

  float activation(float pooled) const { return fmaxf(fmaf(pooled, scale, shift), 0); }
  float standardised(float pooled) const { return (pooled - mean) * sharpness; }
};

// Takes a slope, the gradient at the normalisation's output, back to its input.
struct alignas(16) NormBack {
  float by_slope, by_pooled, constant;

  template <class L>
  static NormBack of(const Shard& shard, int channel) {
    const Norm norm = Norm::of<L>(shard, channel);
    const Totals totals = shard.memory<Totals>(L::SLOPE_SUMS)[channel];
    const float each = norm.scale * (-SLOPE_UNIT / L::WINDOWS);
    const float by_pooled = totals.at[1] * each * norm.sharpness;
    return {norm.scale, by_pooled, totals.at[0] * each - by_pooled * norm.mean};
  }

  float operator()(unsigned slopes, unsigned pooled, int which) const {
    return by_slope * from_bfloats(slopes, which) +
           (by_pooled * from_pooled(pooled, which) + constant);
  }
};

template <class Entry, class L>
void fill_channel_table(const Shard& shard) {
  for (int channel = threadIdx.x; channel < L::CHANNELS; channel += THREADS) {
    in_table<Entry>(channel) = Entry::template of<L>(shard, channel);
  }
  __syncthreads();
}

// Adds the block's two sums for each channel to the totals. A lane has parts of two channels'.
template <class Tiling>
void add_to_totals(Totals* of_band, float (&parts)[2][2], float factor) {
  float own = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    float sum = parts[i / 2][i % 2];
    sum += __shfl_xor_sync(~0u, sum, 1);
    sum += __shfl_xor_sync(~0u, sum, 2);
    if (lane() % 4 == i) own = sum;
  }
  float* const shares = room<float>() + 4 * Tiling::OCTETS * Tiling::PLANE;
  shares[threadIdx.x] = own;
  __syncthreads();
  if (warp() >= Tiling::BANDS) return;
#pragma unroll
  for (int other = Tiling::BANDS; other < WARPS; other += Tiling::BANDS) {
    own += shares[threadIdx.x + other * LANES];
  }
  add_to(of_band[lane() / 2].at[lane() % 2], own * factor);
}
