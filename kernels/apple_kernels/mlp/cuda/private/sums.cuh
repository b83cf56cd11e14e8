// What the layers keep in a private run, in the place of optimizer.cuh.
//
// Through a step they need their weights only as operands, and only add up clipped gradients. The
// weights themselves and Adam's moments stay in global memory, for descent.cuh.
#pragma once

#include "private_run.cuh"

constexpr int PLANES = 2;  // the sum, then the rounded weights

struct Parameter {
  Tile sum;
};

// The first HELD planes are in registers. Other rounded weights are in shared memory if NEAR.
template <int COUNT, int HELD, int NEAR>
class Parameters {
 public:
  __device__ Parameters(StoredOperand* near, StoredTile* far) : near(near), far(far) {}

  __device__ Operand weight(int index) const {
    if constexpr (HELD > 1) return weights[index];
    return stored_weight(index).read();
  }

  __device__ void set_weight(int index, const Operand& weight) {
    if constexpr (HELD > 1) {
      weights[index] = weight;
    } else {
      stored_weight(index).write(weight);
    }
  }

  __device__ Parameter read(int index) const {
    if constexpr (HELD > 0) return sums[index];
    return {far[index * PLANES].read()};
  }

  __device__ void write(int index, const Parameter& parameter) {
    if constexpr (HELD > 0) {
      sums[index] = parameter;
    } else {
      far[index * PLANES].write(parameter.sum);
    }
  }

 private:
  __device__ StoredOperand& stored_weight(int index) const {
    return NEAR ? near[index] : reinterpret_cast<StoredOperand&>(far[index * PLANES + 1]);
  }

  Parameter sums[HELD > 0 ? COUNT : 1];
  Operand weights[HELD > 1 ? COUNT : 1];
  StoredOperand* near;
  StoredTile* far;
};

// Shared memory for COUNT parameters, if they fit MOST tiles.
template <int COUNT, int MOST>
struct Room {
  static constexpr bool FITS = COUNT * PLANES <= MOST;
  using Kept = Parameters<COUNT, 0, 0>;

  __device__ Kept with(StoredTile* far) { return {nullptr, FITS ? tiles : far}; }

  StoredTile tiles[larger(FITS * COUNT * PLANES, 1)];
};

struct Optimizer {
  __device__ void descend(Parameter& parameter, const Tile& sums, float scale, int) const {
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) parameter.sum.at[i] += sums.at[i] * scale;
  }
};

__device__ inline const Operand& rounded(const Operand& operand) { return operand; }

// Weights arrive in the place of their sums, so that a layer's loads can all overlap.
template <typename Kept>
__device__ inline void begin(Kept& parameters, int index) {
  parameters.set_weight(index, rounded(parameters.read(index).sum));
  parameters.write(index, {});
}

template <typename Kept>
__device__ inline void take_up(Kept& parameters, int index, const Place& place, const Run&) {
  parameters.write(index, {place.read()});
  begin(parameters, index);
}

template <typename Kept>
__device__ inline void hand_in(const Kept& parameters, int index, Place place) {
  place.matrix.values += 1LL * (SUMS - WEIGHTS) * PADDED_SIZE;
  place.write(parameters.read(index).sum);
}
