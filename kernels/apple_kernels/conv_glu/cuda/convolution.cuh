// Lines by weights, over the taps of each line: forward, and with the taps turned round, backward.
//
// Two warpgroups multiply, each for half of a tile's lines. A job adds:
//
//   links()                       which taps each line has
//   begin(tile, sums)             may start the sums from something else than zero
//   store(tile, sums, half, ...)  for the first or the second of a thread's two lines
#pragma once

#include "multiplier.cuh"
#include "values.cuh"
#include "windows.cuh"

template <class Shape, int PANELS_IN, int PANELS_OUT, bool FORWARD>
struct Convolution {
  using Product = Shape;
  using Sums = float[Product::COLUMNS / 2];
  static constexpr bool IS_FORWARD = FORWARD;
  static constexpr int DEPTH = PANELS_IN, WIDTH = Product::COLUMNS / PANEL_WIDTH;
  static constexpr int ACROSS = ceil_div(PANELS_OUT, WIDTH), TILES = LINE_TILES * ACROSS;
  // Where a window has its first own line, and the way from a line to its next tap.
  static constexpr int LEAD = FORWARD ? TAPS - 1 : 0, WAY = FORWARD ? -1 : 1;

  struct alignas(1024) Stage {
    ring::Panel right[WIDTH];
    static constexpr int BYTES = sizeof(right);
  };

  const Kept& kept;

  static int steps(unsigned) { return DEPTH * TAPS; }
  static int down(unsigned tile) { return tile / ACROSS; }
  static int across(unsigned tile) { return tile % ACROSS; }
  static int first_panel(unsigned tile) { return across(tile) * WIDTH; }
  static int first_line(unsigned tile) { return down(tile) * OWN_LINES; }

  const ring::Panel* right(unsigned tile, unsigned step, int panel) const {
    const int in = step / TAPS, out = min(first_panel(tile) + panel, PANELS_OUT - 1);
    return &kept.weights[FORWARD ? out : in][step % TAPS][FORWARD ? in : out];
  }

  void fetch_rest(unsigned, unsigned, Stage&, ring::Barrier&) const {}

  // Where a thread's piece of a run has its i-th sum, in the first or the second of its two lines.
  static constexpr int slot(int run, int half, int i) {
    return run * 16 + i / 2 * 4 + half * 2 + i % 2;
  }

  static Values piece(const Sums& sums, int run, int half) {
    Values values;
#pragma unroll
    for (int i = 0; i < PIECE; i++) values.at[i] = sums[slot(run, half, i)];
    return values;
  }
};

template <class Job>
void multiply_windows(const Job& job, Shared<Job, Windows>& shared) {
  Multiplier<Job, (ALL_REGISTERS - COPYING_REGISTERS - MAKING_REGISTERS) / 2, false> multiplier(
      shared.stages);
  Windows& windows = shared.rest;
  Windows::Cursor at;
  const int row = threadIdx.x / LANES * 16 + lane() % 16;
  const auto links_in = [&](unsigned tile) -> unsigned {
    const int line = job.first_line(tile) + row;
    return row < OWN_LINES && line < ALL_LINES ? job.links()[line] : 0;
  };

  take_turn();
  unsigned links = links_in(blockIdx.x);
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < Job::TILES; tile += gridDim.x) {
    typename Job::Sums sums = {};
    job.begin(tile, sums);
#pragma unroll 1
    for (int panel = 0; panel < Job::DEPTH; panel++, at.advance()) {
      const Window& window = windows.to_read(at);
#pragma unroll 1
      for (int tap = 0; tap < TAPS; tap++) {
        const int tapped = row + Job::LEAD + Job::WAY * tap;
        const Line& line = links >> tap & 1 ? window.lines[tapped] : shared.zeros;
        const unsigned first = address_of(&line.pieces[Line::shuffled(lane() / 16, tapped)]);
        multiplier.add_stage(sums, panel + tap == 0, [&](const auto&) {
          constexpr unsigned QUARTER = sizeof(Line) / 4;
          return Quarters{first, first ^ QUARTER, first ^ 2 * QUARTER, first ^ 3 * QUARTER};
        });
      }
      __syncwarp();
      if (lane() == 0) windows.empty[at.slot].arrive();
    }

    // While the last products run. Two neighbouring threads have the same two lines.
    links = links_in(tile + gridDim.x);
    const int own = sum_row(lane() % 2 * 2);
    const int own_place = own < OWN_LINES ? job.call.place(job.first_line(tile) + own) : -1;
    const int places[] = {__shfl_sync(~0u, own_place, 0, 2), __shfl_sync(~0u, own_place, 1, 2)};
    multiplier.finish(sums);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      job.store(tile, sums, half, job.first_line(tile) + sum_row(2 * half), places[half]);
    }
  }
}

template <class Job>
void convolve(const Job& job) {
  auto& shared = Shared<Job, Windows>::here();
  shared.rest.open(GROUP_WARPS, 2 * GROUP_WARPS);
  shared.open(2);
  if (const int group = uniform(threadIdx.x / GROUP); group < 2) {
    multiply_windows(job, shared);
  } else if (group == COPYING_GROUP) {
    copy_stages(job, shared.stages);
  } else {
    make_windows(job, shared.rest);
  }
}
