// SGD and Adam on tiles of weights, and where those tiles live between steps.
#pragma once

#ifdef PACKS
#include "moments.cuh"
#endif
#include "run.cuh"

// In the order of `_Settings` in fused.py. One minus each beta keeps more digits than the beta.
struct Settings {
  float weight_decay;
  float mean_pull;
  float square_pull;
  float epsilon;
#ifdef PROXIMAL
  float proximal;
#endif
};

// All that is kept of a tile of weights, one plane for each thing.
constexpr int WEIGHT = 0;
#ifdef PACKS
constexpr int MOMENTS = 1;
#ifdef PROXIMAL
constexpr int MOVE = 2;
constexpr int PLANES = 3 + (PASSES > 1 ? 1 : 0);
#else
constexpr int PLANES = 2 + (PASSES > 1 ? 1 : 0);
#endif
#else
constexpr int MEAN = 1;  // Adam only
constexpr int SQUARE = 2;
#ifdef PROXIMAL
constexpr int MOVE = ADAM ? 3 : 1;  // since the start, so it begins at zero as the moments do
constexpr int PLANES = MOVE + 1 + (PASSES > 1 ? 1 : 0);
#else
constexpr int PLANES = 1 + (ADAM ? 2 : 0) + (PASSES > 1 ? 1 : 0);
#endif
#endif
constexpr int BATCH_GRADIENT = PLANES - 1;  // only if a batch takes several passes

struct Parameter {
  Tile planes[PLANES];
};

// COUNT parameters, each plane as close by as there is room: the first HELD planes in registers,
// the next NEAR in shared memory, and the rest in global memory.
template <int COUNT, int HELD, int NEAR>
class Parameters {
 public:
  __device__ Parameters(StoredTile* near, StoredTile* far) : near(near), far(far) {}

  __device__ Tile weight(int index) const { return plane(index, WEIGHT); }

  __device__ Parameter read(int index) const {
    Parameter parameter;
#pragma unroll
    for (int p = 0; p < PLANES; p++) parameter.planes[p] = plane(index, p);
    return parameter;
  }

  __device__ void write(int index, const Parameter& parameter) {
#pragma unroll
    for (int p = 0; p < PLANES; p++) {
      if (p < HELD) {
        held[p][index] = parameter.planes[p];
      } else {
        stored(index, p).write(parameter.planes[p]);
      }
    }
  }
#ifdef RESUMES

  // Between launches every plane lies in global memory.
  __device__ void save(int index) const {
#pragma unroll
    for (int p = 0; p < HELD + NEAR; p++) far[index * PLANES + p].write(plane(index, p));
  }

  __device__ void restore(int index) {
    Parameter parameter;
#pragma unroll
    for (int p = 0; p < PLANES; p++) parameter.planes[p] = far[index * PLANES + p].read();
    write(index, parameter);
  }
#endif

 private:
  __device__ Tile plane(int index, int p) const {
    if (p < HELD) return held[p][index];
    return stored(index, p).read();
  }

  __device__ StoredTile& stored(int index, int p) const {
    if (p < HELD + NEAR) return near[index * NEAR + p - HELD];
    __builtin_assume(__isGlobal(far));
    return far[index * PLANES + p];
  }

  Tile held[larger(HELD, 1)][HELD > 0 ? COUNT : 1];
  StoredTile* near;
  StoredTile* far;
};

class Optimizer {
 public:
  __device__ explicit Optimizer(const Settings& settings) : settings(settings) {}

  __device__ void start(const Run& run, Pass pass, float step_rate) {
    ends_step = pass.ends_step();
    rate = step_rate;
    row_share = 1.f / pass.batch_size(run);
#ifdef PACKS
    dither = Moments::dither(run.taken + pass.step());
#endif
    if (!pass.starts_step()) return;
    mean_mass += settings.mean_pull * (1 - mean_mass);
    square_mass += settings.square_pull * (1 - square_mass);
  }

  // `scale * sums` is the gradient summed over the pass's rows. Only the tile's first `decaying`
  // columns decay: biases lie beyond them.
  __device__ void descend(Parameter& parameter, const Tile& sums, float scale, int decaying) const {
    const float kept = 1 - rate * settings.weight_decay;
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) {
      float gradient = sums.at[i] * (scale * row_share);
      if constexpr (PASSES > 1) {
        float& earlier = parameter.planes[BATCH_GRADIENT].at[i];
        gradient += earlier;
        earlier = ends_step ? 0 : gradient;
        if (!ends_step) continue;
      }
      float& weight = parameter.planes[WEIGHT].at[i];
#ifdef PROXIMAL
      const float before = weight;
      gradient += settings.proximal * parameter.planes[MOVE].at[i];
#endif
      if (DECAYS && column_of(i) < decaying) weight *= kept;
#ifdef PLAIN_STEPS
      weight -= rate * scale * row_share * sums.at[i];  // one instruction for each weight
#else
      weight -= rate * direction(parameter, i, gradient);
#endif
#ifdef PROXIMAL
      parameter.planes[MOVE].at[i] += weight - before;
#endif
    }
  }

 private:
  __device__ float direction(Parameter& parameter, int i, float gradient) const {
    if constexpr (ADAM) {
#ifdef PACKS
      float& packed = parameter.planes[MOMENTS].at[i];
      auto [mean, square] = Moments::of(packed);
#else
      float& mean = parameter.planes[MEAN].at[i];
      float& square = parameter.planes[SQUARE].at[i];
#endif
      mean += settings.mean_pull * (gradient - mean);
      square += settings.square_pull * (gradient * gradient - square);
#ifdef PACKS
      packed = Moments{mean, square}.packed(dither);
#endif
      const float spread_scale = mean_mass * rsqrtf(square_mass);
      return mean / (sqrtf(square) * spread_scale + mean_mass * settings.epsilon);
    } else {
      return gradient;
    }
  }

  const Settings& settings;
  bool ends_step = false;
  float rate = 0;
  float row_share = 0;
  // Adam's bias corrections, 1 - beta^t: the running means of a constant one.
  float mean_mass = 0;
  float square_mass = 0;
#ifdef PACKS
  unsigned dither = 0;
#endif
};
