// The loss of a warp's tile of rows, and its gradient, one tile of outputs at a time.
#pragma once

#include "run.cuh"

__device__ inline float minus_infinity() { return __uint_as_float(0xff800000); }

// Four neighbouring lanes hold a row of a tile.
__device__ inline float row_max(float value) {
  value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 1));
  return fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 2));
}

__device__ inline float row_sum(float value) {
  value += __shfl_xor_sync(ALL_LANES, value, 1);
  return value + __shfl_xor_sync(ALL_LANES, value, 2);
}

__device__ inline double warp_sum(double value) {
  for (int distance = 1; distance < LANES; distance *= 2) {
    value += __shfl_xor_sync(ALL_LANES, value, distance);
  }
  return value;
}

class CrossEntropy {
 public:
  using Target = long long;

  __device__ static bool accepts(Target target) { return 0 <= target && target < OUTPUTS; }

  // The softmax must see all of a row's outputs before it can give any error.
  __device__ void observe(const Tile& outputs, int first_output) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      float top = tops[half];
#pragma unroll
      for (int i = 0; i < LANE_VALUES; i++) {
        if (counts(i, half, first_output)) top = fmaxf(top, outputs.at[i]);
      }
      top = row_max(top);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < LANE_VALUES; i++) {
        if (counts(i, half, first_output)) sum += expf(outputs.at[i] - top);
      }
      sums[half] = sums[half] * expf(tops[half] - top) + row_sum(sum);
      tops[half] = top;
    }
  }

  __device__ float error(float value, int half, int output, Target target) const {
    return expf(value - tops[half]) / sums[half] - (output == int(target));
  }

  __device__ float loss(float value, int half, int output, Target target) const {
    return output == int(target) ? logf(sums[half]) + (tops[half] - value) : 0;
  }

 private:
  __device__ static bool counts(int i, int half, int first_output) {
    return half_of(i) == half && first_output + column_of(i) < OUTPUTS;
  }

  float tops[2] = {minus_infinity(), minus_infinity()};
  float sums[2] = {};
};

struct SquaredError {
  using Target = float;

  __device__ static bool accepts(Target) { return true; }
  __device__ void observe(const Tile&, int) {}
  __device__ float error(float value, int, int, Target target) const { return value - target; }

  __device__ float loss(float value, int, int, Target target) const {
    return 0.5f * (value - target) * (value - target);
  }
};

template <typename Measure>
class LossBy {
 public:
  __device__ explicit LossBy(const Run& run) : run(run) { look_up_rows({0}); }

  // Called before the first layer's sweep, which hides the time that the targets take to arrive.
  __device__ void start(Pass pass) {
    measure = {};
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const unsigned row = run.clamped(coming_rows[half]);
      out_of_range |= row != coming_rows[half];
      targets[half] = __ldg(static_cast<const Target*>(run.targets) + row);
    }
    real_rows = pass.batch_end(run) - pass.position(warp(), 0);
    look_up_rows(pass.next());
  }

  __device__ void observe(const Tile& outputs, int first_output) {
    measure.observe(outputs, first_output);
  }

  // The loss's derivatives by these outputs, zero for padding. Also counts their part of the loss.
  __device__ Tile errors(const Tile& outputs, int first_output) {
    Tile errors;
    float loss = 0;
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) {
      const int half = half_of(i), output = first_output + column_of(i);
      const float error = measure.error(outputs.at[i], half, output, targets[half]);
      const float part = measure.loss(outputs.at[i], half, output, targets[half]);
      const bool is_real = row_of(i) < real_rows && output < OUTPUTS;
      errors.at[i] = is_real ? error : 0;
      loss += is_real ? part : 0;
    }
    total += loss;
    out_of_range |= !Measure::accepts(targets[0]) || !Measure::accepts(targets[1]);
    return errors;
  }

  __device__ Report report() const { return {warp_sum(total), warp_sum(out_of_range)}; }

 private:
  using Target = typename Measure::Target;

  __device__ void look_up_rows(Pass pass) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      coming_rows[half] = run.row_at(pass.position(warp(), row_in_half(half)));
    }
  }

  const Run& run;
  Measure measure;
  Target targets[2];
  unsigned coming_rows[2];
  int real_rows;
  double total = 0;
  bool out_of_range = false;
};

template <bool CLASSIFIES>
struct Task {
  using Measure = CrossEntropy;
};

template <>
struct Task<false> {
  using Measure = SquaredError;
};

using Loss = LossBy<Task<CROSS_ENTROPY>::Measure>;
