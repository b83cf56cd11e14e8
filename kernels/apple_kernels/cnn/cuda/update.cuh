// AdamW. A thread sums the gradient of four weights, and moves them.
#pragma once

#include "convolutions.cuh"
#include "head.cuh"

constexpr int READS_AT_ONCE = 32;

// Moves the first so many of four weights, and gives all four.
template <int MOVING = 4>
Floats descend(const Shard& shard, int first, Floats gradient, bool decays) {
  const Call& call = shard.call;
  Floats* const mean_at = shard.memory<Floats>(MEANS) + first / 4;
  Floats* const square_at = shard.memory<Floats>(SQUARES) + first / 4;
  Floats weight = *shard.weights<Floats>(first), mean = *mean_at, square = *square_at;
  const auto anchor_at = reinterpret_cast<const Floats*>(call.anchors + shard.index * PARAMETERS);
  const Floats anchor = call.proximal > 0 ? anchor_at[first / 4] : weight;
  const float rate = shard.run().rates[shard.step];
  const auto [mean_boost, root_boost] = shard.run().boosts[shard.step].at;
#pragma unroll
  for (int i = 0; i < MOVING; i++) {
    const float slope = gradient.at[i] + call.proximal * (weight.at[i] - anchor.at[i]);
    mean.at[i] += call.mean_pull * (slope - mean.at[i]);
    square.at[i] += call.square_pull * (slope * slope - square.at[i]);
    if (decays) weight.at[i] -= rate * call.weight_decay * weight.at[i];
    const float root = sqrtf(square.at[i]) * root_boost + call.epsilon;
    weight.at[i] -= rate * mean_boost * mean.at[i] / root;
  }
  *mean_at = mean, *square_at = square;
  return *shard.weights<Floats>(first) = weight;
}

// Rounds four weights, of two outputs and two inputs, into the left sides of the level's products.
// A convolution's weights lie as [output band][input band][tap][input octet][lane][4].
template <int N>
void publish(const Shard& shard, int four, Floats weights) {
  using L = Level<N>;
  const int own_lane = four % LANES, octet = four / LANES % 2, matrix = four / (2 * LANES);
  const auto [a, b, c, d] = weights.at;
  shard.memory<Pairs>(L::OPERANDS)[(matrix * LANES + own_lane) * 2 + octet] = {to_bfloats(a, b),
                                                                               to_bfloats(c, d)};
  if constexpr (N > 0) {
    constexpr int DEPTH = L::INPUTS / BAND, BANDS = L::CHANNELS / BAND;
    const int tap = matrix % L::TAPS, inputs = matrix / L::TAPS % DEPTH;
    const int turned = (inputs * BANDS + matrix / (L::TAPS * DEPTH)) * L::TAPS + L::TAPS - 1 - tap;
    const int output_pair = own_lane / 4, input_pair = 4 * octet + own_lane % 4;
    const int at = (turned * LANES + 4 * input_pair + output_pair % 4) * 2 + output_pair / 4;
    shard.memory<Pairs>(L::TURNED_OPERANDS)[at] = {to_bfloats(a, c), to_bfloats(b, d)};
  }
}

// A channel's four numbers are its scale and shift, and its running mean and variance.
template <class L>
void update_norm(const Shard& shard, int channel) {
  Totals& moment_totals = shard.memory<Totals>(L::MOMENTS)[channel];
  Totals& slope_totals = shard.memory<Totals>(L::SLOPE_SUMS)[channel];
  const Moments moments(moment_totals);
  const Floats gradient = {slope_totals.at[1] * SLOPE_UNIT, slope_totals.at[0] * SLOPE_UNIT};
  Floats own = descend<2>(shard, L::NORM + 4 * channel, gradient, false);
  own.at[2] += MOMENTUM * (moments.mean - own.at[2]);
  own.at[3] += MOMENTUM * (moments.variance * (L::WINDOWS / (L::WINDOWS - 1.f)) - own.at[3]);
  shard.weights<Floats>(L::NORM)[channel] = own;
  moment_totals = slope_totals = {};
}

template <int N, bool LEARNS>
void update_level(const Shard& shard, int block) {
  using L = Level<N>;
  const int four = block * THREADS + threadIdx.x, channel = four - L::SIZE / 4;
  if (channel >= 0) {
    if (LEARNS && channel < L::CHANNELS) update_norm<L>(shard, channel);
  } else if (four / LANES % 2 >= L::Weights::OCTETS) {
    return;  // padding
  } else if (LEARNS) {
    Floats gradient = {};
#pragma unroll READS_AT_ONCE
    for (int share = 0; share < L::SHARES; share++) {
      gradient += shard.memory<Floats>(L::GRADIENTS)[share * (L::SIZE / 4) + four];
    }
#pragma unroll
    for (float& slope : gradient.at) slope *= INPUT_SCALE<N>;
    publish<N>(shard, four, descend(shard, L::KERNEL + 4 * four, gradient, true));
  } else {
    publish<N>(shard, four, shard.weights<Floats>(L::KERNEL)[four]);
  }
}

inline void update_head(const Shard& shard, int block) {
  const int item = block * THREADS + threadIdx.x, first_bias = 4 * (item - OUTPUTS * FOURS);
  const float* const errors = shard.memory<float>(ERRORS);
  Floats gradient = {};
  if (first_bias < 0) {
    // Neighbouring threads read the same activations.
    const int output = item / 4 % OUTPUTS, four = item / (4 * OUTPUTS) * 4 + item % 4;
#pragma unroll READS_AT_ONCE
    for (int image = 0; image < BATCH; image++) {
      const Floats own = shard.memory<Floats>(ACTIVATIONS)[image * FOURS + four];
#pragma unroll
      for (int i = 0; i < 4; i++) gradient.at[i] += errors[image * OUTPUTS + output] * own.at[i];
    }
    descend(shard, HEAD + output * FEATURES + 4 * four, gradient, true);
  } else if (first_bias < OUTPUTS) {
#pragma unroll READS_AT_ONCE
    for (int image = 0; image < BATCH; image++) {
#pragma unroll
      for (int i = 0; i < 4; i++) {
        if (first_bias + i < OUTPUTS) gradient.at[i] += errors[image * OUTPUTS + first_bias + i];
      }
    }
    descend(shard, BIASES + first_bias, gradient, false);
  }
}
