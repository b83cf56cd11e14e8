// The rows, targets and rate of the coming passes, kept in shared memory so that no step waits for
// global memory to say what it should work on. One thread looks after each row of a pass.
#pragma once

#include "run.cuh"

union Target {
  int label;
  float value;
};

// How many passes the gather may run ahead of the one that is being worked on.
constexpr int GATHER_LEAD = 2;

class Agenda {
 public:
  // What a thread fetches during one pass: its row of a later pass, and the rest for the next.
  struct Note {
    unsigned row;
    long long label;
    float value;
    float rate;
#ifdef PRIVATE
    float square;
#endif
  };

  __device__ void start(const Run& run) {
    if (threadIdx.x == 0) out_of_range = 0;
    __syncthreads();
    if (keeps_row()) {
      for (int index = 0; index < GATHER_LEAD; index++) {
        post_row(run, {index}, fetch_row(run, {index}));
      }
    }
    post(run, {0}, fetch(run, {0}));
    __syncthreads();
  }

  // `fetch` and `post` are apart, so that other work can fill the time that the loads take.
  __device__ Note fetch(const Run& run, Pass next) const {
    Note note = {};
    if (!keeps_row()) return note;
    note.row = fetch_row(run, {next.index + GATHER_LEAD});
    const unsigned target_row = row(next, kept_row() / TILE, kept_row() % TILE);
    if (CROSS_ENTROPY) {
      note.label = __ldg(static_cast<const long long*>(run.targets) + target_row);
    } else {
      note.value = __ldg(static_cast<const float*>(run.targets) + target_row);
    }
#ifdef PRIVATE
    note.square = run.squares[target_row];
#else
    note.rate = __ldg(run.rates + min(next.step(), run.steps() - 1));
#endif
    return note;
  }

  __device__ void post(const Run& run, Pass next, const Note& note) {
    if (!keeps_row()) return;
    post_row(run, {next.index + GATHER_LEAD}, note.row);
    if (CROSS_ENTROPY) {
      targets[kept_row()].label = checked(note.label, OUTPUTS);
    } else {
      targets[kept_row()].value = note.value;
    }
#ifdef PRIVATE
    squares[kept_row()] = note.square;
#else
    if (kept_row() == 0) rate = note.rate;
#endif
  }

  __device__ unsigned row(Pass pass, int row_tile, int row_in_tile) const {
    return rows[pass.index & (PASSES_KEPT - 1)][row_in_tile][row_tile];
  }

  Target targets[PASS_ROWS];
#ifdef PRIVATE
  float squares[PASS_ROWS];
#endif
  float rate;
  int out_of_range;

 private:
  // While one warp posts a pass's rows, another may still gather for the pass just ended.
  static constexpr int PASSES_KEPT = GATHER_LEAD + 2;
  static_assert((PASSES_KEPT & (PASSES_KEPT - 1)) == 0);

  __device__ static int kept_row() { return THREADS - 1 - threadIdx.x; }
  __device__ static bool keeps_row() { return kept_row() < PASS_ROWS; }

  // Past its end the order repeats its last row, so padding brings in no row that it does not name.
  __device__ static unsigned fetch_row(const Run& run, Pass pass) {
#ifdef PRIVATE
    // The kernel itself writes each step's order, so the read-only cache could hold an old one.
    return run.order[min(pass.start() + kept_row(), int(run.length) - 1)];
#else
    return __ldg(run.order + min(pass.start() + kept_row(), int(run.length) - 1));
#endif
  }

  __device__ void post_row(const Run& run, Pass pass, unsigned row) {
    auto& pass_rows = rows[pass.index & (PASSES_KEPT - 1)];
    pass_rows[kept_row() % TILE][kept_row() / TILE] = checked(row, run.rows);
  }

  __device__ unsigned checked(unsigned long long index, unsigned long long count) {
    if (index < count) return index;
    atomicOr(&out_of_range, 1);
    return 0;
  }

  alignas(16) unsigned rows[PASSES_KEPT][TILE][ROW_TILES];
};
