// Works out which taps each line has, and rounds the weight into panels.
#pragma once

#include "values.cuh"

inline void link_line(const ForwardCall& call, int line) {
  const int place = call.place(line), time = place % call.length;
  const bool there = place >= 0;
  const long long behind = there ? call.behind[place] : 0;
  unsigned reads = there, read_by = there;
#pragma unroll
  for (int tap = 1; tap < TAPS; tap++) {
    const long long back = 1LL * tap * call.dilation;
    const long long later = there && time + back < call.length ? call.behind[place + back] : 0;
    reads |= (back <= time && back <= behind) << tap;
    read_by |= (back <= later) << tap;
  }
  call.kept->reads[line] = reads;
  call.kept->read_by[line] = read_by;
}

// The tensor cores deal a run out in pairs to four threads. With the pairs of its four pieces
// transposed, each thread has one whole piece.
inline int dealt(int index) {
  return index / RUN * RUN + index % PIECE / 2 * PIECE + index % RUN / PIECE * 2 + index % 2;
}

// Both sides of a panel are dealt, so it serves the forward product and, transposed, the backward.
inline void round_piece(const ForwardCall& call, int index) {
  const int piece = index % PIECES, line = index / PIECES % LINES, panel = index / (PIECES * LINES);
  const int across = panel % INPUT_PANELS, tap = panel / INPUT_PANELS % TAPS;
  const int down = panel / (INPUT_PANELS * TAPS);
  if (down >= SUM_PANELS) return;

  const int row = weight_row(down * PANEL_WIDTH + dealt(line));
  Values values = {};
#pragma unroll
  for (int i = 0; i < PIECE; i += 2) {
    const int input = across * PANEL_WIDTH + dealt(piece * PIECE + i);
    if (row < 0 || input >= INPUTS) continue;
    const float* pair = call.weight + (row * TAPS + tap) * INPUTS + input;
    reinterpret_cast<float2&>(values.at[i]) = *reinterpret_cast<const float2*>(pair);
  }
  call.kept->weights[down][tap][across].pieces[line][Line::shuffled(piece, line)] =
      values.rounded();
}

// A thread for every line, then one for every piece of the weight's panels.
extern "C" __global__ void prepare(const ForwardCall call) {
  take_turn();
  if (thread_index() < ALL_LINES) {
    link_line(call, thread_index());
  } else {
    round_piece(call, thread_index() - ALL_LINES);
  }
}
