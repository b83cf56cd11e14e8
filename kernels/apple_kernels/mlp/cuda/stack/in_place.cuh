// The stack's weights in a run that is not private: each tile is updated where it is kept.
#pragma once

#include "optimizer.cuh"
#include "widths.cuh"

// Shared memory for as many planes of COUNT parameters as fit MOST tiles.
template <int COUNT, int MOST>
struct Room {
  static constexpr int NEAR = smaller(PLANES, MOST / COUNT);
  using Kept = Parameters<COUNT, 0, NEAR>;

  __device__ Kept with(StoredTile* far) { return {tiles, far}; }

  StoredTile tiles[larger(COUNT * NEAR, 1)];
};

template <typename Kept>
__device__ inline void take_up(Kept& parameters, int index, const Place& place, const Run& run) {
  if (run.taken > 0) {
    parameters.restore(index);
  } else {
    parameters.write(index, {place.read()});
  }
}

template <typename Kept>
__device__ inline void hand_in(const Kept& parameters, int index, const Place& place) {
  parameters.save(index);
  place.write(parameters.weight(index));
}

__device__ inline const Tile& widened(const Tile& tile) { return tile; }
