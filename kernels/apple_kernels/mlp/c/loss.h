// Each loss writes the last layer's errors, and returns the sum of the rows' losses.

#pragma once
#include "problem.h"

static double cross_entropy(const Layer last, const int64_t *targets, const int32_t *rows,
                            int64_t size) {
  double loss = 0, totals = 1;
  for (int64_t b = 0; b < size; b++) {
    float *logits = row_of(last.sums, b), *errors = row_of(last.errors, b), top = logits[0];
    for (int64_t c = 1; c < last.outputs; c++) top = logits[c] > top ? logits[c] : top;
    for (int64_t at = 0; at < last.outputs; at += LANES)
      AT(errors + at) = exponential(AT(logits + at) - top);
    loss += top - logits[targets[rows[b]]];
  }
  // A loop of its own, so that no row waits for the long chain of the one before.
  for (int64_t b = 0; b < size; b++) {
    float *errors = row_of(last.errors, b), total = 0;
    for (int64_t c = 0; c < last.outputs; c++) total += errors[c];
    float share = 1 / (total * size);
    for (int at = 0, target = targets[rows[b]]; at < last.outputs; at += LANES) {
      Ints classes = numbers_from(at);
      Floats error = AT(errors + at) * share - only_where(classes == target, all(1.0f / size));
      AT(errors + at) = only_where(classes < (int)last.outputs, error);
    }
    // One logarithm serves many rows. A total is at least 1, and at most the number of classes.
    if ((totals *= total) > 1e200) loss += __builtin_log(totals), totals = 1;
  }
  return loss + __builtin_log(totals);
}

static double squared_error(const Layer last, const float *targets, const int32_t *rows,
                            int64_t size) {
  double loss = 0;
  for (int64_t b = 0; b < size; b++) {
    float miss = *row_of(last.sums, b) - targets[rows[b]];
    *row_of(last.errors, b) = miss / size;
    loss += 0.5 * miss * miss;
  }
  return loss;
}
