// A band of the batch through one tile of a layer's outputs, and back to one tile of its inputs.
#pragma once

#include "loss.cuh"
#include "weights.cuh"

class Forward {
 public:
  static constexpr bool LEFT_TRANSPOSED = false, RIGHT_TRANSPOSED = true;

  BatchRows left;
  WeightTile right;

  explicit Forward(const Task& task)
      : Forward(task, task.index / task.layer().across(), task.index % task.layer().across()) {
    if (has_loss()) loss.read_targets();
  }

  int tiles() const { return band < task.bands(); }
  int steps() const { return task.layer().down(); }

  void start(int, int step) {
    left.start(band, step);
    right = corner.below(step);
  }

  void begin(int) {
    const float* first = task.run.biases + task.layer().first_unit + across * SIDE;
#pragma unroll
    for (int part = 0; part < PARTS; part += 2) {
      biases[part / 2] = Values::read(first + part_piece(part) * PIECE);
    }
    if (has_loss()) loss.read_totals();
  }

  void store(int, Parts& parts) const {
    const float scale = task.input_scale();
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      Values& sums = parts[part];
      sums = Values::each([&](int i) { return fmaf(sums.at[i], scale, biases[part / 2].at[i]); });
      if (!is_last()) {
        const int row = band * SIDE + part_row(part), piece = across * PIECES + part_piece(part);
        const Values values = Values::each([&](int i) { return fmaxf(sums.at[i], 0); });
        values.bfloat16().write(task.place(task.run.values, task.depth, row, piece));
      } else if (!has_loss()) {
        sums.write(logits_of(task, band, across, part));
      }
    }
    if (has_loss()) loss.finish(1, [&](int, int part) { return parts[part]; });
  }

 private:
  Forward(const Task& task, int band, int across)
      : left(BatchRows::inputs(task, band)),
        task(task),
        band(band),
        across(across),
        corner(WeightTile::of(task.run, task.layer(), 0, across)),
        loss(task, band) {}

  bool is_last() const { return task.depth == task.call.layer_count - 1; }
  bool has_loss() const { return is_last() && task.layer().outputs <= SIDE; }

  const Task& task;
  const int band, across;
  const WeightTile corner;
  Loss loss;
  Values biases[PARTS / 2];
};

class Backward {
 public:
  static constexpr bool LEFT_TRANSPOSED = false, RIGHT_TRANSPOSED = false;

  BatchRows left;
  WeightTile right;

  explicit Backward(const Task& task)
      : Backward(task, task.index / task.layer().down(), task.index % task.layer().down()) {}

  int tiles() const { return band < task.bands(); }
  int steps() const { return task.layer().across(); }

  void start(int, int step) {
    left.start(band, step);
    right = corner.beside(step, height);
  }

  void begin(int) {
#pragma unroll
    for (int part = 0; part < PARTS; part++) values[part] = Words::read(own(task.run.values, part));
  }

  void store(int, const Parts& parts) const {
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      const auto was_on = [&](int i) { return int(values[part].upper(i)) > 0; };
      const Values errors = Values::each([&](int i) { return was_on(i) ? parts[part].at[i] : 0; });
      errors.bfloat16().write(own(task.run.errors, part));
    }
  }

 private:
  Backward(const Task& task, int band, int down)
      : left(BatchRows::errors(task, band)),
        task(task),
        band(band),
        down(down),
        height(task.layer().down()),
        corner(WeightTile::of(task.run, task.layer(), down, 0)) {}

  uint4* own(uint4* matrix, int part) const {
    const int row = band * SIDE + part_row(part);
    return task.place(matrix, task.depth - 1, row, down * PIECES + part_piece(part));
  }

  const Task& task;
  const int band, down, height;
  const WeightTile corner;
  Words values[PARTS];
};
