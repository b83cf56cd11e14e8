// A private run and its settings, as the host describes them.
#pragma once

#include "chacha.cuh"
#include "run.cuh"
#include "widths.cuh"

// In the order of `_Settings` in private.py.
struct Settings {
  unsigned long long threshold;  // a unit is drawn if the high 53 bits of its word are below it
  float weight_decay;
  float mean_pull;
  float square_pull;
  float epsilon;
  float proximal;
  float clip;
  float deviation;  // of the noise on a sum of gradients
};

// In the order of `Keys` in problem.py.
struct Keys {
  Key units, records, gradients;
};

// `weights` is the first of several flat vectors of PADDED_SIZE numbers each.
enum Vector { WEIGHTS, SUMS, STARTS, MEANS, SQUARES };

// To the layers each step is a run of its own. Its `order` is the step's sample, of `length` rows,
// and its batches are the passes. The fields are in the order of `_Entry` in private.py.
struct PrivateRun : Run {
  const Keys* keys;
  const int* members;  // the rows, unit by unit
  const int* bounds;   // where each unit starts among them, and where the last one ends
  unsigned* drawn;     // zeros: a bit for each unit
  int* samples;        // room for [BLOCKS, units]
  long long units;
  long long first_step;
  long long step_count;
  double divisor;

  __device__ float* vector(Vector which) const { return weights + 1LL * which * PADDED_SIZE; }
};

static_assert(sizeof(PrivateRun) == 21 * sizeof(long long), "private.py sends 21 fields");
