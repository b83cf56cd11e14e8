// The loss of a warp's tile of rows, and its gradient, one tile of outputs at a time.
#pragma once

#include "agenda.cuh"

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

class CrossEntropy {
 public:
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
    return expf(value - tops[half]) / sums[half] - (output == target.label);
  }

  __device__ float loss(float value, int half, int output, Target target) const {
    return output == target.label ? logf(sums[half]) + (tops[half] - value) : 0;
  }

 private:
  __device__ static bool counts(int i, int half, int first_output) {
    return half_of(i) == half && first_output + column_of(i) < OUTPUTS;
  }

  float tops[2] = {minus_infinity(), minus_infinity()};
  float sums[2] = {};
};

struct SquaredError {
  __device__ void observe(const Tile&, int) {}

  __device__ float error(float value, int, int, Target target) const {
    return value - target.value;
  }

  __device__ float loss(float value, int, int, Target target) const {
    return 0.5f * (value - target.value) * (value - target.value);
  }
};

template <bool CLASSIFIES>
struct Measure : CrossEntropy {};

template <>
struct Measure<false> : SquaredError {};

// The loss of one pass.
class Loss {
 public:
  __device__ Loss(const Agenda& agenda, int real_rows) : agenda(agenda), real_rows(real_rows) {}

  __device__ void observe(const Tile& outputs, int first_output) {
    measure.observe(outputs, first_output);
  }

  // The loss's derivatives by these outputs, zero for padding. Also counts their part of the loss.
  __device__ Tile errors(const Tile& outputs, int first_output) {
    Tile errors;
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) {
      const int row = warp() * TILE + row_of(i), output = first_output + column_of(i);
      const Target target = agenda.targets[row];
      const float error = measure.error(outputs.at[i], half_of(i), output, target);
      const float loss = measure.loss(outputs.at[i], half_of(i), output, target);
      const bool is_real = row < real_rows && output < OUTPUTS;
      errors.at[i] = is_real ? error : 0;
      sum += is_real ? loss : 0;
    }
    return errors;
  }

  // Over the values that this lane has held.
  float sum = 0;

 private:
  const Agenda& agenda;
  const int real_rows;
  Measure<CROSS_ENTROPY> measure;
};
