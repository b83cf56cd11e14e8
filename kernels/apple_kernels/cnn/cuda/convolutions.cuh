// A level's three products: forward, to the gradient of its inputs, and to that of its weights.
#pragma once

#include "patch.cuh"

// The first level multiplies whole pixel values, which bfloat16 holds exactly.
template <int N>
constexpr float INPUT_SCALE = N ? 1.f : 1.f / 255;

// A lane's two channels in a band, counted in pairs.
inline int own_pair(int band) { return band * (BAND / 2) + lane() / 4; }

// Writes the pooled values, and sums their moments.
template <int N>
void forward(const Shard& shard, int block) {
  using L = Level<N>;
  using T = typename L::Forward;
  const Tile<L, T> tile(block % T::TILES);
  const int band = tile.band(block / T::TILES);
  Convolution<L, T> convolution(shard.memory<uint4>(L::OPERANDS), band);
  if constexpr (N > 0) fill_channel_table<Norm, Level<N - 1>>(shard);
  stage_inputs(shard, tile, 0);
  float sums[T::QUADS][2][4] = {}, moments[2][2] = {};
  convolution.add_to(sums);

#pragma unroll
  for (int turn = 0; turn < T::QUADS; turn++) {
    const Spot window = tile.window(turn);
    if (!window.within(L::ROWS, L::COLUMNS)) continue;
    const bool wide = L::WIDTH % 2 == 0 || window.x < L::COLUMNS - 1;
    const bool tall = L::HEIGHT % 2 == 0 || window.y < L::ROWS - 1;
    float largest[2];
    unsigned places[2] = {};
#pragma unroll
    for (int channel = 0; channel < 2; channel++) {
      float& best = largest[channel] = sums[turn][0][2 * channel];
#pragma unroll
      for (int place = 1; place < 4; place++) {
        const float value = sums[turn][place / 2][2 * channel + place % 2];
        if ((place % 2 == 0 || wide) && (place / 2 == 0 || tall) && value > best) {
          best = value, places[channel] = place;
        }
      }
      best = rounded_for_pooling(best * INPUT_SCALE<N>);
      moments[channel][0] += best;
      moments[channel][1] += best * best;
    }
    const int at = window.index(L::ROWS, L::COLUMNS) * (L::CHANNELS / 2) + own_pair(band);
    shard.memory<unsigned>(L::POOLED)[at] =
        to_halves(largest[0], largest[1]) & ~PLACES | places[0] | places[1] << 16;
  }
  add_to_totals<T>(shard.memory<Totals>(L::MOMENTS) + band * BAND, moments,
                   1 / MOMENT_UNIT / L::WINDOWS);
}

// Writes the slopes of the level before, and sums them.
template <int N>
void backward(const Shard& shard, int block) {
  using L = Level<N>;
  using Before = Level<N - 1>;
  using T = typename L::Backward;
  const Tile<L, T> tile(block % T::TILES);
  const int band = tile.band(block / T::TILES), pair = own_pair(band);
  Convolution<L, T> convolution(shard.memory<uint4>(L::TURNED_OPERANDS), band);
  const Norm norms[2] = {Norm::of<Before>(shard, 2 * pair), Norm::of<Before>(shard, 2 * pair + 1)};
  fill_channel_table<NormBack, L>(shard);
  stage_gradients(shard, tile);

  // The lane's pair of channels at a pixel, or -1.
  const auto index = [&](int turn, int place) {
    const Spot window = tile.window(turn);
    const Spot pixel = {window.image, 2 * window.y + place / 2, 2 * window.x + place % 2};
    const int at = pixel.index(L::HEIGHT, L::WIDTH) * (L::INPUTS / 2) + pair;
    return pixel.within(L::HEIGHT, L::WIDTH) ? at : -1;
  };
  unsigned pooled[4 * T::QUADS];
#pragma unroll
  for (int i = 0; i < 4 * T::QUADS; i++) {
    pooled[i] = shard.memory<unsigned>(Before::POOLED)[max(index(i / 4, i % 4), 0)];
  }
  float sums[T::QUADS][2][4] = {}, totals[2][2] = {};
  convolution.add_to(sums);
#pragma unroll
  for (int i = 0; i < 4 * T::QUADS; i++) {
    const int turn = i / 4, place = i % 4, at = index(turn, place);
    float slopes[2];
#pragma unroll
    for (int channel = 0; channel < 2; channel++) {
      const float value = from_pooled(pooled[i], channel);
      const bool passes = at >= 0 && norms[channel].activation(value) > 0;
      slopes[channel] = passes ? sums[turn][place / 2][2 * channel + place % 2] : 0;
      totals[channel][0] += slopes[channel];
      totals[channel][1] += slopes[channel] * norms[channel].standardised(value);
    }
    if (at >= 0) shard.memory<unsigned>(Before::SLOPES)[at] = to_bfloats(slopes[0], slopes[1]);
  }
  add_to_totals<T>(shard.memory<Totals>(Before::SLOPE_SUMS) + band * BAND, totals, 1 / SLOPE_UNIT);
}

// Writes one share of the weights' gradient, for one band of inputs, in the weights' own order.
template <int N>
void weight_gradient(const Shard& shard, int block) {
  using L = Level<N>;
  using T = typename L::Weights;
  using Own = Tile<L, T>;
  constexpr int DEPTH = L::INPUTS / BAND;
  const int share = block % L::SHARES, input_band = block / L::SHARES % DEPTH;
  const int group = block / (L::SHARES * DEPTH), pair = own_pair(Own::band(group));
  const NormBack backs[2] = {NormBack::of<L>(shard, 2 * pair),
                             NormBack::of<L>(shard, 2 * pair + 1)};
  if constexpr (N > 0) fill_channel_table<Norm, Level<N - 1>>(shard);

  float sums[L::TAPS][2][4] = {};
#pragma unroll 1
  for (int index = share; index < T::TILES; index += L::SHARES) {
    const Own tile(index);
    // A lane's window is just its part of a product's left side, so gradients skip the patch.
    unsigned pooled[T::QUADS], slopes[T::QUADS], there = 0;
#pragma unroll
    for (int turn = 0; turn < T::QUADS; turn++) {
      const Spot window = tile.window(turn);
      const bool within = window.within(L::ROWS, L::COLUMNS);
      const int at = (within ? window.index(L::ROWS, L::COLUMNS) : 0) * (L::CHANNELS / 2) + pair;
      slopes[turn] = shard.memory<unsigned>(L::SLOPES)[at];
      pooled[turn] = shard.memory<unsigned>(L::POOLED)[at];
      there |= within << turn;
    }
    stage_inputs(shard, tile, 2 * input_band);
#pragma unroll
    for (int turn = 0; turn < T::QUADS; turn++) {
      const unsigned both = to_bfloats(backs[0](slopes[turn], pooled[turn], 0),
                                       backs[1](slopes[turn], pooled[turn], 1));
      const unsigned gradients = there >> turn & 1 ? both : 0;
      const auto at = [&](int place) { return if_from(place, pooled[turn], gradients); };
      const uint4 left = {__byte_perm(at(0), at(1), 0x5410), __byte_perm(at(0), at(1), 0x7632),
                          __byte_perm(at(2), at(3), 0x5410), __byte_perm(at(2), at(3), 0x7632)};
#pragma unroll
      for (int across = 0; across < L::TAPS_ACROSS; across++) {
        const auto seen = Own::template column<true>(turn, 0, across);
#pragma unroll
        for (int i = 0; i < L::TAPS_DOWN * T::OCTETS; i++) {
          const int down = i / T::OCTETS, octet = i % T::OCTETS;
          multiply(sums[down * L::TAPS_ACROSS + across][octet], left, seen.at[down][octet],
                   seen.at[down + 1][octet]);
        }
      }
    }
    __syncthreads();
  }

  // The warps of a band pool their sums in the first of them.
  const auto parked = [](int thread, int i) -> Floats& {
    return room<Floats>()[i * (THREADS - T::BANDS * LANES) + thread - T::BANDS * LANES];
  };
  if (warp() >= T::BANDS) {
#pragma unroll
    for (int i = 0; i < 2 * L::TAPS; i++) {
      const auto [a, b, c, d] = sums[i / 2][i % 2];
      if (i % 2 < T::OCTETS) parked(threadIdx.x, i) = {a, b, c, d};
    }
  }
  __syncthreads();
  if (warp() >= T::BANDS) return;
  Floats* const own = shard.memory<Floats>(L::GRADIENTS) + share * (L::SIZE / 4) +
                      (Own::band(group) * DEPTH + input_band) * 2 * L::TAPS * LANES + lane();
#pragma unroll
  for (int i = 0; i < 2 * L::TAPS; i++) {
    if (i % 2 >= T::OCTETS) continue;
    const auto [a, b, c, d] = sums[i / 2][i % 2];
    Floats sum = {a, b, c, d};
#pragma unroll
    for (int other = T::BANDS; other < WARPS; other += T::BANDS) {
      sum += parked(threadIdx.x + other * LANES, i);
    }
    own[i * LANES] = sum;
  }
}
