// What the trainer is given, and where a run keeps its things.
//
// Written by plan.py: ADAM, PROXIMAL, PLANES, STAGES, BLOCKS_EACH, MOST_LAYERS, the kinds of job.
#pragma once

#include "tile.cuh"

// The structures down to `Call` are in the order of their namesakes in plan.py and training.py.
struct Layer {
  int inputs, outputs;
  int first_unit;  // its outputs' place in a row of `values`, `errors` or `biases`
  int first_tile;
  long long first_weight;

  int down() const { return ceil_div(inputs, SIDE); }
  int across() const { return ceil_div(outputs, SIDE); }
};

// A step's tasks are numbered job after job.
struct Job {
  int kind, layer;
  int end;    // the number after its last task
  int needs;  // how many of the step's tasks must have ended before any of these starts
};

// Each counter has a line of the cache to itself.
struct Queue {
  alignas(128) unsigned long long taken;
  alignas(128) unsigned long long ended;
  alignas(128) unsigned blocks;
};

struct Run {
  const void* inputs;
  const void* targets;
  const int* order;
  const float* rates;
  uint4* staged;   // [rows, row_pieces]: the inputs in bfloat16
  float* weights;  // flat, as the caller has them
  uint4* tiles;    // [tiles, PLANES, SIDE * PIECES]: see weights.cuh
  float* biases;   // [4, units]: the biases, their two moments, and their start
  uint4* values;   // [batch, units] in bfloat16, after the ReLU
  uint4* errors;   // the same, of the loss's derivatives before it
  float* logits;   // [batch, outputs in whole tiles], where they are more than one
  Queue* queue;
  double* report;  // whether an index was out of range, then the loss of each place in a batch
  long long rows, has_pixels, length;
};

struct Call {
  const Run* runs;
  int run_count, layer_count, units, row_pieces, batch_size, classifies;
  int strip;        // tiles in a task of the update
  int step_tasks;
  int most_blocks;  // for one run
  int shares;       // blocks for each run, in the kernels before and after the training
  float weight_decay, mean_pull, square_pull, log_mean_kept, log_square_kept, epsilon, proximal;
  Layer layers[MOST_LAYERS];
  Job jobs[4 * MOST_LAYERS];
};

// One task of one step. A band is SIDE rows of the batch.
struct Task {
  const Call& call;
  const Run& run;
  int step, depth, index;  // `depth` numbers the layer, and `index` the task within its job
  int batch;               // rows
  unsigned long long needs;

  const Layer& layer() const { return call.layers[depth]; }
  int bands() const { return ceil_div(batch, SIDE); }
  const int* order() const { return run.order + step * call.batch_size; }
  float input_scale() const { return depth == 0 && run.has_pixels ? 1.f / 255 : 1; }

  // In `values` or `errors`.
  uint4* place(uint4* matrix, int layer, int row, int piece) const {
    return matrix + (1LL * row * call.units + call.layers[layer].first_unit) / PIECE + piece;
  }

  // Whatever it waits for was taken earlier, by a block that is running. So the wait ends.
  void wait() const {
    if (threadIdx.x == 0) {
      const unsigned long long* counter = &run.queue->ended;
      for (int tries = 0;; tries++) {
        unsigned long long ended;
        asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(ended) : "l"(counter) : "memory");
        if (ended >= needs) break;
        if (tries == 1 << 26) __trap();
      }
    }
    __syncthreads();
  }
};

// An operand whose lines are rows of the batch. The inputs' are gathered by the run's order.
class BatchRows {
 public:
  static BatchRows inputs(const Task& task, int band) {
    if (task.depth > 0) return of(task, task.run.values, task.depth - 1, band);
    const int pieces = task.call.row_pieces;
    return {task.run.staged, pieces, pieces, task.order(), int(task.run.rows), task.batch, band};
  }

  static BatchRows errors(const Task& task, int band) {
    return of(task, task.run.errors, task.depth, band);
  }

  void start(int band, int tile) {
    if (band != picked_band) pick(band);
    const int piece = tile * PIECES + own_piece();
    column = reinterpret_cast<const char*>(first + piece);
    limit = piece < pieces ? rows : 0;
  }

  Piece operator()(int turn) const {
    const char* address = column + 1ULL * picked[turn] * row_bytes;
    return {reinterpret_cast<const uint4*>(address), picked[turn] < limit};
  }

 private:
  BatchRows(const uint4* first, int stride, int pieces, const int* order, int rows, int batch,
            int band)
      : first(first),
        order(order),
        row_bytes(sizeof(uint4) * stride),
        pieces(pieces),
        rows(rows),
        batch(batch) {
    pick(band);
  }

  static BatchRows of(const Task& task, uint4* matrix, int layer, int band) {
    const int pieces = ceil_div(task.call.layers[layer].outputs, PIECE);
    const int stride = task.call.units / PIECE;
    return {task.place(matrix, layer, 0, 0), stride, pieces, nullptr, task.batch, task.batch, band};
  }

  void pick(int band) {
    picked_band = band;
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const int line = band * SIDE + own_line(turn);
      picked[turn] = line >= batch ? rows : order ? __ldg(order + line) : line;
    }
  }

  const uint4* first;
  const int* order;
  unsigned row_bytes, pieces, rows;
  int batch, picked_band;
  unsigned picked[TURNS];
  const char* column;
  unsigned limit;
};
