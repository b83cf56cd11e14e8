// One run, from its first step to its last, on the calling thread.

#include "batch.h"
#include "descent.h"
#include "loss.h"

static void forward_dense(const Layer *layer, int64_t size) {
  Factors values = {layer->values.cells, layer->values.stride, 1};
  multiply(layer->sums, values, layer->weights, size, layer->inputs + 1, layer->width);
}

static void forward_sparse(const Problem *problem, int64_t size) {
  const Layer layer = *problem->layers;
  for (int64_t at = 0; at < layer.width; at += problem->strip)
    for (int64_t b = 0; b < size; b++)
      combine(row_of(layer.sums, b) + at, list_of(problem->rows, b), (Column){0},
              from_column(layer.weights, at), MIN(problem->strip, layer.width - at));
}

// A NaN passes, so that a run which diverges shows it.
static void rectify(const Layer layer, int64_t size) {
  for (int64_t b = 0; b < size; b++) {
    float *sums = row_of(layer.sums, b);
    for (int64_t at = 0; at < layer.width; at += LANES)
      AT(sums + at) = only_where(~(AT(sums + at) < 0), AT(sums + at));
    sums[layer.outputs] = 1;
  }
}

static void pass_errors_back(const Layer layer, const Layer before, int64_t size) {
  transpose(layer.transposed, layer.weights, layer.inputs, layer.outputs);
  Factors errors = {layer.errors.cells, layer.errors.stride, 1};
  multiply(before.errors, errors, layer.transposed, size, layer.outputs, before.width);
  for (int64_t b = 0; b < size; b++) {
    float *own = row_of(before.errors, b), *active = row_of(before.sums, b);
    for (int64_t at = 0; at < before.width; at += LANES)
      AT(own + at) = only_where(AT(active + at) != 0, AT(own + at));
  }
}

static void learn_dense(const Problem *problem, const Layer layer, Step step, int64_t size) {
  for (int64_t first = 0; first <= layer.inputs; first += problem->gradient_rows) {
    int64_t rows = MIN(problem->gradient_rows, layer.inputs + 1 - first);
    Factors columns = {layer.values.cells + first, 1, layer.values.stride};
    multiply(problem->gradient, columns, layer.errors, rows, size, layer.width);
    for (int64_t r = 0; r < rows; r++)
      descend(&layer, step, first + r, 0, layer.width, row_of(problem->gradient, r));
  }
}

static void learn_sparse(const Problem *problem, Step step, int64_t start, int64_t size) {
  const Layer layer = *problem->layers;
  float *gradient = problem->gradient.cells;
  int64_t coming = 0, from = 0;
  for (int64_t at = 0; at < layer.width; at += problem->strip) {
    int64_t count = MIN(problem->strip, layer.width - at);
    for (int64_t input = 0; input <= layer.inputs; input++) {
      // The next batch is fetched a little at a time, behind the arithmetic.
      ask_for(problem, start + size + coming, from, 256);
      if ((from += 256) >= row_bytes(problem) + 63 && coming + 1 < size) coming++, from = 0;

      Column column = {from_column(layer.values, input), problem->marks + input,
                       layer.values.stride, (size + 63) / 64};
      int occurs = 0;
      for (int64_t pair = 0; pair < column.word_pairs; pair++) occurs |= !!marks_of(column, pair);
      problem->met[input] |= occurs;
      if (occurs || step.proximal || (step.adam && problem->met[input])) {
        combine(gradient, (List){0}, column, from_column(layer.errors, at), count);
        descend(&layer, step, input, at, count, gradient);
      } else {
        only_decay(&layer, step, input, at, count);
      }
    }
  }
}

static double take_step(const Problem *problem, Step step, int64_t start, int64_t size) {
  const Layer *first = problem->layers, *last = first + problem->depth - 1;
  if (problem->strip) {
    list_batch(problem, start, size);
    forward_sparse(problem, size);
  } else {
    for (int64_t b = 0; b < size; b++) {
      ask_for(problem, start + b + 4, 0, 1024);
      read_row(problem, start + b, row_of(first->values, b));
    }
    forward_dense(first, size);
  }
  for (const Layer *layer = first; layer < last; layer++) {
    rectify(*layer, size);
    forward_dense(layer + 1, size);
  }

  const int32_t *rows = problem->order + start;
  double loss = problem->classifies ? cross_entropy(*last, problem->targets, rows, size)
                                    : squared_error(*last, problem->targets, rows, size);

  for (const Layer *layer = last; layer > first; layer--) {
    pass_errors_back(*layer, layer[-1], size);
    learn_dense(problem, *layer, step, size);
  }
  if (problem->strip)
    learn_sparse(problem, step, start, size);
  else
    learn_dense(problem, *first, step, size);
  return loss;
}

// Returns the mean loss.
double train(const Problem *problem) {
  double loss = 0, total1 = 0, total2 = 0;
  const float *rate = problem->rates;
  for (int64_t start = 0; start < problem->length; start += problem->batch_size) {
    total1 = 1 + problem->beta1 * total1;
    total2 = 1 + problem->beta2 * total2;
    int64_t size = MIN(problem->batch_size, problem->length - start);
    loss += take_step(problem, step_at(problem, *rate++, total1, total2), start, size);
  }
  return loss / problem->length;
}

const char *compiler(void) { return __VERSION__; }
