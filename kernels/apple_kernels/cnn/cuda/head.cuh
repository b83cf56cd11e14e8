// The dropout, the linear layer and the loss, there and back, for a few images. All is in float32.
#pragma once

#include "norm.cuh"

using Last = Level<LEVELS - 1>;
using Pairs = Pack<unsigned, 2>;

constexpr int FOURS = FEATURES / 4;

template <class Join>
float over_warp(float value, Join join) {
#pragma unroll
  for (int gap = LANES / 2; gap; gap /= 2) value = join(value, __shfl_xor_sync(~0u, value, gap));
  return value;
}

inline float warp_sum(float value) {
  return over_warp(value, [](float a, float b) { return a + b; });
}

struct Head {
  const Shard& shard;
  const int first_image;
  Floats* const features = room<Floats>();
  float* const outputs = room<float>() + HEAD_IMAGES * FEATURES;  // and then their gradients
  const float boost = 1 / (1 - shard.call.dropout);

  bool has(int image) const { return first_image + image < BATCH; }
  int index(int image, int at) const { return min(first_image + image, BATCH - 1) * FOURS + at; }
  Norm norm(int four, int i) const { return in_table<Norm>(4 * four % Last::CHANNELS + i); }

  void activate() const {
    for (int four = threadIdx.x; four < FOURS; four += THREADS) {
      Pairs pooled[HEAD_IMAGES];
#pragma unroll
      for (int image = 0; image < HEAD_IMAGES; image++) {
        pooled[image] = shard.memory<Pairs>(Last::POOLED)[index(image, four)];
      }
#pragma unroll
      for (int image = 0; image < HEAD_IMAGES; image++) {
        Floats own;
#pragma unroll
        for (int i = 0; i < 4; i++) {
          own.at[i] = norm(four, i).activation(from_pooled(pooled[image].at[i / 2], i % 2));
        }
        if (shard.call.dropout > 0) own = thinned(own, index(image, four));
        features[image * FOURS + four] = own;
        if (has(image)) shard.memory<Floats>(ACTIVATIONS)[index(image, four)] = own;
      }
    }
  }

  __noinline__ static Floats thinned(Floats own, Key key, Word index, float dropout) {
    const auto draws = key.words(index);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      own.at[i] *= unsigned(draws.at[i] >> 40) * 0x1p-24f < dropout ? 0 : 1 / (1 - dropout);
    }
    return own;
  }

  Floats thinned(Floats own, int at) const {
    const Word index = Word(shard.step) * BATCH * FOURS + at;
    return thinned(own, shard.run().noise, index, shard.call.dropout);
  }

  void answer() const {
    for (int output = warp(); output < OUTPUTS; output += WARPS) {
      const float bias = shard.weights<float>(BIASES)[output];
      float sums[HEAD_IMAGES] = {};
#pragma unroll 8
      for (int four = lane(); four < FOURS; four += LANES) {
        const Floats weights = shard.weights<Floats>(HEAD)[output * FOURS + four];
#pragma unroll
        for (int image = 0; image < HEAD_IMAGES; image++) {
          const Floats own = features[image * FOURS + four];
#pragma unroll
          for (int i = 0; i < 4; i++) sums[image] += weights.at[i] * own.at[i];
        }
      }
#pragma unroll
      for (int image = 0; image < HEAD_IMAGES; image++) {
        const float sum = warp_sum(sums[image]) + bias;
        if (lane() == 0) outputs[image * OUTPUTS + output] = sum;
      }
    }
  }

  // A warp's work for one image.
  void judge(int image) const {
    constexpr int TURNS = ceil_div(OUTPUTS, LANES);
    const float heat = shard.call.temperature;
    float* const own = outputs + image * OUTPUTS;
    const int first = (first_image + image) * OUTPUTS;
    double& total = shard.call.losses[shard.index * BATCH + first_image + image];
    const double before = total;
    float targets[TURNS], top = -3e38f, sum = 0, loss = 0;
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      targets[turn] = shard.memory<float>(TARGETS)[first + min(turn * LANES + lane(), OUTPUTS - 1)];
    }
    if constexpr (!REGRESSES) {
      for (int i = lane(); i < OUTPUTS; i += LANES) top = fmaxf(top, own[i]);
      top = over_warp(top, [](float a, float b) { return fmaxf(a, b); });
      for (int i = lane(); i < OUTPUTS; i += LANES) sum += expf((own[i] - top) / heat);
      sum = warp_sum(sum);
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const int i = turn * LANES + lane();
      if (i >= OUTPUTS) break;
      const float surprise = logf(sum) + (top - own[i]) / heat, target = targets[turn];
      const float error = REGRESSES ? own[i] - target : heat * (expf(-surprise) - target);
      loss += REGRESSES ? error * error / 2 : heat * heat * target * surprise;
      shard.memory<float>(ERRORS)[first + i] = own[i] = error / BATCH;
    }
    loss = warp_sum(loss);
    if (lane() == 0) total = before + loss;
  }

  // Leaves each feature's two sums for the normalisation in place of the first two images.
  void go_back() const {
    for (int four = threadIdx.x; four < FOURS; four += THREADS) {
      Floats slopes[HEAD_IMAGES] = {}, totals[2] = {};
      Pairs pooled[HEAD_IMAGES];
#pragma unroll
      for (int image = 0; image < HEAD_IMAGES; image++) {
        pooled[image] = shard.memory<Pairs>(Last::POOLED)[index(image, four)];
      }
#pragma unroll 10
      for (int output = 0; output < OUTPUTS; output++) {
        const Floats weights = shard.weights<Floats>(HEAD)[output * FOURS + four];
#pragma unroll
        for (int i = 0; i < 4 * HEAD_IMAGES; i++) {
          slopes[i / 4].at[i % 4] += outputs[i / 4 * OUTPUTS + output] * weights.at[i % 4];
        }
      }
#pragma unroll
      for (int image = 0; image < HEAD_IMAGES; image++) {
        if (!has(image)) continue;
        const Floats activations = features[image * FOURS + four];
        auto& own = slopes[image].at;
#pragma unroll
        for (int i = 0; i < 4; i++) {
          own[i] = activations.at[i] > 0 ? own[i] * boost : 0;
          const float value = from_pooled(pooled[image].at[i / 2], i % 2);
          totals[0].at[i] += own[i];
          totals[1].at[i] += own[i] * norm(four, i).standardised(value);
        }
        shard.memory<Pairs>(Last::SLOPES)[index(image, four)] = {to_bfloats(own[0], own[1]),
                                                                 to_bfloats(own[2], own[3])};
      }
      features[four] = totals[0], features[FOURS + four] = totals[1];
    }
  }

  void sum_slopes() const {
    for (int item = threadIdx.x; item < 2 * Last::CHANNELS; item += THREADS) {
      const int channel = item / 2, which = item % 2;
      float sum = 0;
      for (int at = channel; at < FEATURES; at += Last::CHANNELS) {
        sum += room<float>()[which * FEATURES + at];
      }
      add_to(shard.memory<Totals>(Last::SLOPE_SUMS)[channel].at[which], sum * (1 / SLOPE_UNIT));
    }
  }
};

inline void head(const Shard& shard, int block) {
  const Head own = {shard, block * HEAD_IMAGES};
  fill_channel_table<Norm, Last>(shard);
  own.activate();
  __syncthreads();
  own.answer();
  __syncthreads();
  if (warp() < HEAD_IMAGES && own.has(warp())) own.judge(warp());
  __syncthreads();
  own.go_back();
  __syncthreads();
  own.sum_slopes();
}
