// The convolution backward, with the gate on the way in.
#pragma once

#include "convolution.cuh"

struct InputSlopes : Convolution<InputSlopesProduct, SUM_PANELS, INPUT_PANELS, false> {
  struct Fetched {
    uint4 slopes, outputs, gates;
  };

  const BackwardCall& call;

  Fetched fetch(long long line, int place, int panel) const {
    const int piece = panel * RUN_PIECES + piece_in_run(), at = place * OUTPUT_PIECES + piece;
    const bool there = place >= 0 && piece < OUTPUT_PIECES;
    return {fetched(call.output_slopes + at, there), fetched(call.outputs + at, there),
            fetched(kept.gates[panel][line] + piece_in_run(), there)};
  }

  // From the outputs' slopes to those of the values and of the gates.
  Runs make(const Fetched& given) const {
    const Values slopes = Values::widened(given.slopes), outputs = Values::widened(given.outputs);
    Values values, gates = Values::widened(given.gates);
#pragma unroll
    for (int i = 0; i < PIECE; i++) {
      values.at[i] = slopes.at[i] * sigmoid_of_twice(gates.at[i]);
      gates.at[i] = (slopes.at[i] - values.at[i]) * outputs.at[i];
    }
    return {values.rounded(), gates.rounded()};
  }

  Line* saved(int panel) const { return call.passed->sum_slopes[panel]; }
  const unsigned short* links() const { return kept.read_by; }

  // Adds up the warp's band of lines, for the bias.
  void tally(int band, int panel, const Runs (&made)[TURNS]) const {
    float totals[2 * PIECE];
#pragma unroll
    for (int i = 0; i < 2 * PIECE; i++) {
      const auto of = [&](int turn) {
        return Values::widened(made[turn].pieces[i / PIECE]).at[i % PIECE];
      };
      totals[i] = (of(0) + of(1)) + (of(2) + of(3));
    }
    // At each trade a lane gives half of its columns away, until it has two.
#pragma unroll
    for (int trade = 0; trade < 3; trade++) {
      const int count = PIECE >> trade, apart = 2 * count;
      const bool is_upper = lane() & apart;
#pragma unroll
      for (int i = 0; i < PIECE; i++) {
        if (i >= count) continue;
        const float low = totals[i], high = totals[i + count];
        totals[i] = (is_upper ? high : low) + __shfl_xor_sync(~0u, is_upper ? low : high, apart);
      }
    }
    const int column = lane() / 16 * RUN + piece_in_run() * PIECE + lane() / RUN_PIECES % 4 * 2;
    float* pair = call.passed->band_sums[band] + panel * PANEL_WIDTH + column;
    *reinterpret_cast<float2*>(pair) = {totals[0], totals[1]};
  }

  void begin(unsigned, Sums&) const {}

  void store(unsigned tile, const Sums& sums, int half, int, int place) const {
#pragma unroll
    for (int run = 0; run < 2 * WIDTH; run++) {
      const int own = first_panel(tile) * PIECES + run * RUN_PIECES + piece_in_run();
      if (place < 0 || own >= INPUT_PIECES) continue;
      call.input_slopes[place * INPUT_PIECES + own] = piece(sums, run, half).rounded();
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
input_slopes(const __grid_constant__ BackwardCall call) {
  convolve(InputSlopes{{*call.kept}, call});
}
