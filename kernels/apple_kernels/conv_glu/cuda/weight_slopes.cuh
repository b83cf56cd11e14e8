// The inputs' taps by the sums' slopes, over one split of the lines.
//
// A tile has a panel of inputs, and three taps of it: one for each multiplying warpgroup.
#pragma once

#include "multiplier.cuh"

struct WeightSlopes {
  using Product = WeightSlopesProduct;
  static constexpr int GROUPS = 3, TAP_SETS = ceil_div(TAPS, GROUPS);
  static constexpr int WIDTH = Product::COLUMNS / PANEL_WIDTH;
  static constexpr int DOWN = INPUT_PANELS * TAP_SETS;
  static constexpr int ACROSS = ceil_div(SUM_PANELS, WIDTH), TILES = SPLITS * DOWN * ACROSS;
  static constexpr int SUMMING_THREADS = GROUPS * GROUP, THREAD_QUADS = Product::COLUMNS / 8;
  static constexpr int TILE_QUADS = SUMMING_THREADS * THREAD_QUADS;
  static_assert(SPLIT_QUADS == DOWN * ACROSS * TILE_QUADS && TAP_SETS * GROUPS <= MARGIN);

  struct alignas(1024) Stage {
    ring::Panel right[WIDTH];
    Line inputs[GROUPS - 1 + LINES];
    unsigned short reads[LINES];
    static constexpr int BYTES = sizeof(right) + sizeof(inputs) + sizeof(reads);
  };

  const BackwardCall& call;

  static int split(unsigned tile) { return tile / (DOWN * ACROSS); }
  static int input_panel(unsigned tile) { return tile % DOWN / TAP_SETS; }
  static int first_tap(unsigned tile) { return tile % DOWN % TAP_SETS * GROUPS; }
  static int first_panel(unsigned tile) { return tile / DOWN % ACROSS * WIDTH; }

  // The splits take the steps in turn.
  static int steps(unsigned tile) { return ceil_div(ALL_LINES / LINES - split(tile), SPLITS); }
  static int first_line(unsigned tile, int step) { return (step * SPLITS + split(tile)) * LINES; }

  const Line* right(unsigned tile, int step, int panel) const {
    const int sum_panel = min(first_panel(tile) + panel, SUM_PANELS - 1);
    return &call.passed->sum_slopes[sum_panel][first_line(tile, step)];
  }

  void fetch_rest(unsigned tile, int step, Stage& stage, ring::Barrier& full) const {
    const Line* lines = call.kept->inputs[input_panel(tile)] + MARGIN;
    fetch(stage.inputs, lines + (first_line(tile, step) - first_tap(tile) - (GROUPS - 1)), full);
    fetch(stage.reads, call.kept->reads + first_line(tile, step), full);
  }

  void multiply(Stages<WeightSlopes>& stages, const Line& zeros) const {
    constexpr int REGISTERS = (ALL_REGISTERS - COPYING_REGISTERS) / GROUPS / 8 * 8;
    Multiplier<WeightSlopes, REGISTERS, true> multiplier(stages);
    take_turn();
    const int own = threadIdx.x / GROUP, row = lane() / 16 * 8 + lane() % 8;
#pragma unroll 1
    for (unsigned tile = blockIdx.x; tile < TILES; tile += gridDim.x) {
      const int tap = first_tap(tile) + own;
      const int piece = Line::shuffled(warp_in_group() * 2 + lane() / 8 % 2, row - tap);
      float sums[Product::COLUMNS / 2] = {};
#pragma unroll 1
      for (int step = 0; step < steps(tile); step++) {
        multiplier.add_stage(sums, step == 0, [&](const Stage& stage) {
          Quarters quarters;
#pragma unroll
          for (int quarter = 0; quarter < 4; quarter++) {
            const int at = quarter * 16 + row;
            const bool there = stage.reads[at] >> tap & 1;
            const Line& line = there ? stage.inputs[at + GROUPS - 1 - own] : zeros;
            quarters.at[quarter] = address_of(&line.pieces[piece]);
          }
          return quarters;
        });
      }
      multiplier.finish(sums);

      // Neighbouring threads write side by side, and `put` finds each sum's place.
      float4* quads = call.passed->split_sums[split(tile)] + tile % (DOWN * ACROSS) * TILE_QUADS;
#pragma unroll
      for (int i = 0; i < THREAD_QUADS; i++) {
        const float* four = sums + 4 * i;
        quads[i * SUMMING_THREADS + threadIdx.x] = {four[0], four[1], four[2], four[3]};
      }
    }
  }

  // Writes the four sums that every split has at `quad`.
  void put(unsigned quad, float4 total) const {
    const int tile = quad / TILE_QUADS, thread = quad % SUMMING_THREADS;
    const int first = quad % TILE_QUADS / SUMMING_THREADS * 4;
    const int tap = first_tap(tile) + thread / GROUP;
    const float sums[] = {total.x, total.y, total.z, total.w};
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int row = weight_row(first_panel(tile) * PANEL_WIDTH + sum_column(first + i, thread));
      const int input = input_panel(tile) * PANEL_WIDTH + sum_row(i, thread % GROUP);
      if (row >= 0 && tap < TAPS && input < INPUTS) {
        call.weight_slopes[(row * TAPS + tap) * INPUTS + input] = sums[i];
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
weight_slopes(const __grid_constant__ BackwardCall call) {
  struct Nothing {};
  auto& shared = Shared<WeightSlopes, Nothing>::here();
  shared.open(WeightSlopes::GROUPS);
  if (uniform(threadIdx.x / GROUP) == COPYING_GROUP) {
    copy_stages(WeightSlopes{call}, shared.stages);
  } else {
    WeightSlopes{call}.multiply(shared.stages, shared.zeros);
  }
}
