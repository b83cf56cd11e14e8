// The optimizers. A row's gradient is spent while it is still in the nearest cache.

#pragma once
#include "problem.h"

typedef struct {
  int adam;
  float rate, decay, proximal;
  float beta1, beta2, epsilon;
} Step;

// Adam's moments are kept as decaying sums, not as means. The totals are those sums of ones, and
// dividing by them is left to the rate and the epsilon.
static Step step_at(const Problem *problem, double rate, double total1, double total2) {
  double correction = __builtin_sqrt(total2);
  return (Step){
      .adam = problem->adam,
      .rate = problem->adam ? rate * correction / total1 : rate,
      .decay = 1 - rate * problem->weight_decay,
      .proximal = problem->proximal,
      .beta1 = problem->beta1,
      .beta2 = problem->beta2,
      .epsilon = problem->epsilon * correction,
  };
}

// Moves `count` weights of a row, from column `first` on.
INLINE void descend(const Layer *layer, Step step, int64_t row, int64_t first, int64_t count,
                    const float *gradient) {
  int64_t offset = row * layer->weights.stride + first;
  float *weights = layer->weights.cells, *starts = layer->starts.cells;
  float *means = layer->means.cells, *squares = layer->squares.cells;
  float decay = row < layer->inputs ? step.decay : 1;
  for (int64_t at = offset; at < offset + count; at += LANES, gradient += LANES) {
    Floats weight = AT(weights + at), slope = AT(gradient);
    if (step.proximal) slope = fused(all(step.proximal), weight - AT(starts + at), slope);
    if (step.adam) {
      Floats mean = fused(all(step.beta1), AT(means + at), slope);
      Floats square = fused(slope, slope, step.beta2 * AT(squares + at));
      AT(means + at) = mean;
      AT(squares + at) = square;
      slope = mean / root_plus(square, step.epsilon);
    }
    AT(weights + at) = fused(all(-step.rate), slope, weight * decay);
  }
}

// What `descend` comes to, to the bit, for a row whose gradient and moments are all zero.
INLINE void only_decay(const Layer *layer, Step step, int64_t row, int64_t first, int64_t count) {
  if (step.decay == 1) return;
  float *weights = row_of(layer->weights, row) + first;
  for (int64_t at = 0; at < count; at += LANES) AT(weights + at) *= step.decay;
}
