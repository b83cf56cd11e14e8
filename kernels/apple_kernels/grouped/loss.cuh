// The loss of a band of rows, and its derivatives by their outputs.
#pragma once

#include "run.cuh"

class Loss {
 public:
  Loss(const Task& task, int band) : task(task), band(band) {}

  // Needs no other task, so it can be done while waiting.
  void read_targets() {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      if (row(half) >= task.batch) continue;
      const unsigned picked = __ldg(task.order() + row(half));
      bool exists = picked < task.run.rows;
      if (exists && task.call.classifies) {
        const long long label = __ldg(static_cast<const long long*>(task.run.targets) + picked);
        exists = 0 <= label && label < task.layer().outputs;
        targets[half] = label;
      } else if (exists) {
        targets[half] = __ldg(static_cast<const int*>(task.run.targets) + picked);
      }
      if (!exists) task.run.report[0] = 1;
    }
  }

  void read_totals() {
#pragma unroll
    for (int half = 0; half < 2; half++) totals[half] = __ldcg(total(half));
  }

  // `outputs(tile, part)` gives the thread's parts of each tile of outputs.
  template <class Outputs>
  void finish(int tiles, Outputs outputs) const {
    const int count = task.layer().outputs;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const auto for_each = [&](auto use) {
#pragma unroll 1
        for (int tile = 0; tile < tiles; tile++) {
#pragma unroll
          for (int part = half; part < PARTS; part += 2) {
            const int piece = tile * PIECES + part_piece(part);
            if (piece * PIECE < count) use(outputs(tile, part), piece * PIECE);
          }
        }
      };

      float top = -3e38f, sum = 0, aimed = 0;  // `aimed` is the output that has a target
      for_each([&](const Values& values, int first) {
#pragma unroll
        for (int i = 0; i < PIECE; i++) top = first + i < count ? fmaxf(top, values.at[i]) : top;
      });
      top = over_quad(top, [](float a, float b) { return fmaxf(a, b); });
      for_each([&](const Values& values, int first) {
#pragma unroll
        for (int i = 0; i < PIECE; i++) sum += first + i < count ? expf(values.at[i] - top) : 0;
      });
      sum = over_quad(sum, [](float a, float b) { return a + b; });

      const bool classifies = task.call.classifies;
      const int label = classifies ? targets[half] : 0;
      const float value = __int_as_float(targets[half]), share = 1 / sum;
      for_each([&](const Values& values, int first) {
        const Values errors = Values::each([&](int i) {
          const bool is_right = first + i == label;
          aimed = is_right ? values.at[i] : aimed;
          const float chance = expf(values.at[i] - top) * share;
          return first + i >= count ? 0 : classifies ? chance - is_right : values.at[i] - value;
        });
        errors.bfloat16().write(task.place(task.run.errors, task.depth, row(half), first / PIECE));
      });
      aimed = over_quad(aimed, [](float a, float b) { return a + b; });
      const float miss = aimed - value;
      const float loss = classifies ? logf(sum) + (top - aimed) : 0.5f * miss * miss;
      if (threadIdx.x % QUAD == 0 && row(half) < task.batch) *total(half) = totals[half] + loss;
    }
  }

 private:
  template <class Join>
  static float over_quad(float value, Join join) {
    value = join(value, __shfl_xor_sync(~0u, value, 1));
    return join(value, __shfl_xor_sync(~0u, value, 2));
  }

  int row(int half) const { return band * SIDE + part_row(half); }
  double* total(int half) const { return task.run.report + 1 + row(half); }

  const Task& task;
  const int band;
  int targets[2] = {};  // classes, or the bits of values
  double totals[2] = {};
};

inline float* logits_of(const Task& task, int band, int tile, int part) {
  const long long row = band * SIDE + part_row(part);
  return task.run.logits + (row * task.layer().across() + tile) * SIDE + part_piece(part) * PIECE;
}

// Where the outputs are several tiles, the loss is a task of its own.
inline void wide_loss(const Task& task) {
  const int band = task.index;
  Loss loss(task, band);
  loss.read_targets();
  task.wait();
  loss.read_totals();
  loss.finish(task.layer().across(),
              [&](int tile, int part) { return Values::read(logits_of(task, band, tile, part)); });
}
