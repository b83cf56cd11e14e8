// The tensors of a call, and how the kernels lay out what they hand to each other.
//
// A line stands for a place. Places that lie a dilation apart have neighbouring lines, so a line's
// taps are always the lines just before it. Channels come in panels of two runs. Of the
// convolution's sums, a panel has a run of values and the run of their gates.
#pragma once

// Written by plan.py: PLACES, INPUTS, OUTPUTS, TAPS, SPLITS, STAGES, and the sizes that the host
// allots.
#include "gemm.cuh"

constexpr int PIECE = 8;  // values
constexpr int RUN_PIECES = 4, RUN = RUN_PIECES * PIECE, PANEL_WIDTH = 2 * RUN;
constexpr int INPUT_PIECES = INPUTS / PIECE, OUTPUT_PIECES = OUTPUTS / PIECE;
constexpr int INPUT_PANELS = ceil_div(INPUTS, PANEL_WIDTH), SUM_PANELS = ceil_div(OUTPUTS, RUN);
constexpr int ALL_LINES = ceil_div(PLACES, LINES) * LINES;
// Before the first line of inputs, so that a copy of its taps stays inside. No product uses it.
constexpr int MARGIN = 24;

// A tile of lines has room for the taps of its own ones.
constexpr int OWN_LINES = TILE_ROWS - (TAPS - 1);
constexpr int LINE_TILES = ceil_div(ALL_LINES, OWN_LINES);
constexpr int GROUP_WARPS = GROUP / LANES;
// Each band of lines has its own sum for the slopes of the bias.
constexpr int BANDS = LINE_TILES * GROUP_WARPS;

// Its pieces are shuffled as the tensor cores expect, which also spares reads bank conflicts.
struct Line {
  uint4 pieces[PIECES];

  static int shuffled(int piece, unsigned line) { return piece ^ line % PIECES; }
};

// From the forward pass to the backward one.
struct Kept {
  ring::Panel weights[SUM_PANELS][TAPS][INPUT_PANELS];
  Line inputs[INPUT_PANELS][MARGIN + ALL_LINES];
  uint4 gates[SUM_PANELS][ALL_LINES][RUN_PIECES];  // halved, before the sigmoid
  // A bit for each tap that a line reads, and for each by which a later one reads it.
  unsigned short reads[ALL_LINES], read_by[ALL_LINES];
};

// Within the backward pass.
struct Passed {
  Line sum_slopes[SUM_PANELS][ALL_LINES];
  float band_sums[BANDS][SUM_PANELS * PANEL_WIDTH];
  float4 split_sums[SPLITS][SPLIT_QUADS];  // each tile as its threads hold it
};

static_assert(sizeof(Kept) == KEPT_PIECES * sizeof(uint4));
static_assert(sizeof(Passed) == PASSED_PIECES * sizeof(uint4));

// The arguments of the two passes, in the order of their namesakes in fused.py.
struct Call {
  Kept* kept;
  uint4* outputs;  // [PLACES, OUTPUTS]
  int length, dilation;

  // The place of a line, or -1. First come the places whose remainder by the dilation is 0.
  int place(int line) const {
    if (line < 0 || line >= PLACES) return -1;
    const unsigned fewest = PLACES / unsigned(dilation), longer = PLACES % unsigned(dilation);
    const bool is_early = line < longer * (fewest + 1);
    const unsigned count = fewest + is_early, index = is_early ? line : line - longer;
    return index % count * dilation + index / count;
  }
};

struct ForwardCall : Call {
  const uint4* inputs;      // [PLACES, INPUTS]
  const float* weight;      // [2 * OUTPUTS, TAPS, INPUTS]: values, then gates
  const float* bias;        // [2 * OUTPUTS]
  const long long* behind;  // [PLACES]
};

struct BackwardCall : Call {
  const uint4* output_slopes;
  Passed* passed;
  uint4* input_slopes;
  float* weight_slopes;
  float* bias_slopes;
};

// The row of the weight that a column of the sums' panels stands for, or -1.
inline int weight_row(int column) {
  const int output = column / PANEL_WIDTH * RUN + column % RUN;
  return output < OUTPUTS ? column / RUN % 2 * OUTPUTS + output : -1;
}

inline unsigned lane() { return threadIdx.x % LANES; }
inline unsigned warp_in_group() { return threadIdx.x % GROUP / LANES; }
inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Each kernel is launched early, and lets the next start only when the one before has ended. So
// until this call a thread may touch whatever the kernel just before does not.
inline void take_turn() {
  wait_for_last_kernel();
  let_next_kernel_start();
}
