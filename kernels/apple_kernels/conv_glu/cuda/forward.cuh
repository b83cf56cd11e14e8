// The convolution, with the gate on the way out.
#pragma once

#include "convolution.cuh"

struct Forward : Convolution<ForwardProduct, INPUT_PANELS, SUM_PANELS, true> {
  using Fetched = Runs;

  const ForwardCall& call;

  Runs fetch(long long, int place, int panel) const {
    Runs runs;
#pragma unroll
    for (int run = 0; run < 2; run++) {
      const int piece = panel * PIECES + run * RUN_PIECES + piece_in_run();
      const bool there = place >= 0 && piece < INPUT_PIECES;
      runs.pieces[run] = fetched(call.inputs + (place * INPUT_PIECES + piece), there);
    }
    return runs;
  }

  Runs make(const Runs& runs) const { return runs; }
  Line* saved(int panel) const { return call.kept->inputs[panel] + MARGIN; }
  void tally(int, int, const Runs (&)[TURNS]) const {}
  const unsigned short* links() const { return kept.reads; }

  static int output_piece(unsigned tile, int panel) {
    return (first_panel(tile) + panel) * RUN_PIECES + piece_in_run();
  }

  void begin(unsigned tile, Sums& sums) const {
#pragma unroll
    for (int run = 0; run < 2 * WIDTH; run++) {
      const int output = min(output_piece(tile, run / 2), OUTPUT_PIECES - 1) * PIECE;
      const Values bias = Values::read(call.bias + run % 2 * OUTPUTS + output);
#pragma unroll
      for (int i = 0; i < PIECE; i++) sums[slot(run, 0, i)] = sums[slot(run, 1, i)] = bias.at[i];
    }
  }

  void store(unsigned tile, const Sums& sums, int half, int line, int place) const {
#pragma unroll
    for (int panel = 0; panel < WIDTH; panel++) {
      Values values = piece(sums, 2 * panel, half), gates = piece(sums, 2 * panel + 1, half);
#pragma unroll
      for (int i = 0; i < PIECE; i++) values.at[i] *= sigmoid_of_twice(gates.at[i] /= 2);
      const int own = output_piece(tile, panel);
      if (place < 0 || own >= OUTPUT_PIECES) continue;
      call.outputs[place * OUTPUT_PIECES + own] = values.rounded();
      call.kept->gates[first_panel(tile) + panel][line][piece_in_run()] = gates.rounded();
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
forward(const __grid_constant__ ForwardCall call) {
  convolve(Forward{{*call.kept}, call});
}
