// The optimizer's step. A gradient is made and spent in registers, and never stored.
#pragma once

#include "weights.cuh"

class Optimizer {
 public:
  explicit Optimizer(const Task& task) : call(task.call), rate(__ldg(task.run.rates + task.step)) {
    if constexpr (ADAM) {
      // The bias corrections, 1 - beta^t.
      const float mean_mass = -expm1f((task.step + 1) * call.log_mean_kept);
      const float square_mass = -expm1f((task.step + 1) * call.log_square_kept);
      spread_scale = mean_mass * rsqrtf(square_mass);
      least_spread = mean_mass * call.epsilon;
    }
  }

  void descend(Parameter& own, float gradient, float decay) const {
    if constexpr (PROXIMAL) gradient += call.proximal * (own.weight - own.start);
    if constexpr (ADAM) {
      own.mean += call.mean_pull * (gradient - own.mean);
      own.square += call.square_pull * (gradient * gradient - own.square);
      gradient = own.mean / (sqrtf(own.square) * spread_scale + least_spread);
    }
    own.weight = own.weight * (1 - rate * decay) - rate * gradient;
  }

 private:
  const Call& call;
  const float rate;
  float spread_scale, least_spread;
};

// A strip of tiles, one below the other.
class Update {
 public:
  static constexpr bool LEFT_TRANSPOSED = true, RIGHT_TRANSPOSED = true;

  BatchRows left, right;

  explicit Update(const Task& task)
      : left(BatchRows::inputs(task, 0)),
        right(BatchRows::errors(task, 0)),
        task(task),
        optimizer(task),
        first(task.index / task.layer().across() * task.call.strip),
        across(task.index % task.layer().across()),
        corner(WeightTile::of(task.run, task.layer(), first, across)) {}

  int tiles() const { return min(task.call.strip, ceil_div(corner.inputs, SIDE)); }
  int steps() const { return task.bands(); }

  void start(int tile, int band) {
    left.start(band, first + tile);
    right.start(band, across);
  }

  void begin(int tile) {
    const WeightTile weights = corner.below(tile);
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      held[part] = {};  // or its registers would count as taken in every other task
      if (!weights.has(part_row(part), part_piece(part))) continue;
#pragma unroll
      for (int plane = 0; plane < PLANES; plane++) {
        const uint4* place = weights.place(part_row(part), part_piece(part), plane);
        held[part].at[plane] = plane == HIGH ? Words::read(place) : Words::read_once(place);
      }
    }
  }

  void store(int tile, const Parts& sums) {
    const WeightTile weights = corner.below(tile);
    const float scale = task.input_scale() / task.batch;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      if (!weights.has(part_row(part), part_piece(part))) continue;
      Planes moved;
#pragma unroll
      for (int i = 0; i < PIECE; i++) {
        Parameter parameter = held[part].get(i);
        optimizer.descend(parameter, sums[part].at[i] * scale, task.call.weight_decay);
        moved.set(i, parameter);
      }
#pragma unroll
      for (int plane = 0; plane < MOVING_PLANES; plane++) {
        uint4* place = weights.place(part_row(part), part_piece(part), plane);
        plane == HIGH ? moved.at[plane].write(place) : moved.at[plane].write_once(place);
      }
    }
  }

 private:
  const Task& task;
  const Optimizer optimizer;
  const int first, across;
  const WeightTile corner;
  Planes held[PARTS];
};

// A thread for each of GROUP biases.
inline void update_biases(const Task& task) {
  const Optimizer optimizer(task);
  const int output = task.index * GROUP + threadIdx.x, units = task.call.units;
  task.wait();
  if (output >= task.layer().outputs) return;

  float* own = task.run.biases + task.layer().first_unit + output;
  Parameter bias = {__ldcg(own), __ldcg(own + units), __ldcg(own + 2 * units), own[3 * units]};
  float sum = 0;
  for (int band = 0; band < task.bands(); band++) {
    const uint4* first = task.place(task.run.errors, task.depth, band * SIDE, 0);
    const unsigned short* errors = reinterpret_cast<const unsigned short*>(first) + output;
    unsigned column[SIDE];
#pragma unroll
    for (int row = 0; row < SIDE; row++) column[row] = __ldcg(errors + row * units);
#pragma unroll
    for (int row = 0; row < SIDE; row++) {
      if (band * SIDE + row < task.batch) sum += __uint_as_float(column[row] << 16);
    }
  }
  optimizer.descend(bias, sum / task.batch, 0);
  own[0] = bias.weight, own[units] = bias.mean, own[2 * units] = bias.square;
}
