// What compiled.py hands over. It makes every buffer, and zeroes it before and afterwards.

#pragma once
#include "products.h"

// The bias is the last row of the weights, and meets an input that is always 1.
typedef struct {
  int64_t inputs, outputs;
  int64_t width;                          // the outputs, padded to whole vectors
  Matrix weights, means, squares, starts; // [inputs + 1, width]
  Matrix transposed;                      // [outputs, inputs], for every layer but the first
  Matrix values;                          // [batch, inputs + 1]: what it reads
  Matrix sums;                            // [batch, width]: the next layer's values
  Matrix errors;                          // [batch, width]: the gradient at its sums
} Layer;

// List i has room for `stride` cells, from i * stride on.
typedef struct {
  float *values;
  int32_t *places, *counts;
  int64_t stride;
} Lists;

typedef struct {
  Layer *layers;
  int64_t depth;
  const void *inputs, *targets;
  const int32_t *order;
  const float *rates;
  int64_t length, batch_size;
  int64_t pixels, classifies, adam;
  double weight_decay, proximal, beta1, beta2, epsilon;
  int64_t strip;          // 0 for dense inputs, else how many units take a sweep together
  Lists rows;             // of a sparse batch
  uint32_t *marks;        // its columns' words, laid out as rows of the first layer's values
  int32_t *met;           // for each input, whether any batch so far has had it
  Matrix gradient;        // a few rows of one layer's
  int64_t gradient_rows;
} Problem;

INLINE List list_of(Lists lists, int64_t i) {
  return (List){lists.values + i * lists.stride, lists.places + i * lists.stride, lists.counts[i]};
}
