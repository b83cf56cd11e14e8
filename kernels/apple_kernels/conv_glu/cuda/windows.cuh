// A window is a panel of a tile's lines in shared memory, where it serves all their taps.
//
// One warpgroup makes the windows, and saves them for the weight's slopes. A job adds:
//
//   fetch(line, place, panel)     what a thread's `Runs` of that line are made of
//   make(fetched)
//   saved(panel)                  where the lines of that panel are saved
//   tally(band, panel, runs)      sees each saved line once
#pragma once

#include "pipeline.cuh"

constexpr int MAKING_REGISTERS = 120;

// A thread's piece of each run of a line. It has one line in each of TURNS turns.
struct Runs {
  uint4 pieces[2];
};

struct Window {
  alignas(sizeof(Line)) Line lines[TILE_ROWS];

  // It deals each run as `prepare` dealt the weight's.
  void write(int turn, const Runs& runs) {
    const Line& line = lines[turn * LANES + warp_in_group() * 8 + lane() % 8];
#pragma unroll
    for (int run = 0; run < 2; run++) {
      const uint4 piece = runs.pieces[run];
      const uint4& to = line.pieces[Line::shuffled(run * RUN_PIECES + lane() / 8, lane())];
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                   ::"r"(address_of(&to)), "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w)
                   : "memory");
    }
  }
};

using Windows = Queue<Window, 3>;

inline int piece_in_run() { return threadIdx.x % RUN_PIECES; }

// A thread's part of one tile's windows.
template <class Job>
class Maker {
 public:
  Maker(const Job& job, unsigned tile) : job(job), tile(tile) {
    const int own = job.call.place(line(piece_in_run()));
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) places[turn] = __shfl_sync(~0u, own, turn, TURNS);
  }

  void fetch(int panel) {
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      fetched[turn] = job.fetch(line(turn), places[turn], panel);
    }
  }

  // Of what was fetched. The next panel is on its way before there is room for this one.
  void make(Windows& windows, Windows::Cursor at, int panel) {
    Runs made[TURNS];
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) made[turn] = job.make(fetched[turn]);
    if (panel + 1 < Job::DEPTH) fetch(panel + 1);
    Window& window = windows.to_write(at);
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) window.write(turn, made[turn]);
    __syncwarp();
    if (lane() == 0) windows.full[at.slot].arrive();
    // The tiles of the same lines share the saving out.
    if (panel % Job::ACROSS == job.across(tile)) save(panel, made);
  }

 private:
  // Among the tile's own lines. The others are only their taps.
  static int row(int turn) { return turn * LANES + threadIdx.x % GROUP / RUN_PIECES - Job::LEAD; }
  long long line(int turn) const { return job.first_line(tile) + row(0) + 1LL * turn * LANES; }

  void save(int panel, Runs (&made)[TURNS]) const {
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      if (unsigned(row(turn)) < OWN_LINES && line(turn) < ALL_LINES) {
#pragma unroll
        for (int run = 0; run < 2; run++) {
          const int piece = Line::shuffled(run * RUN_PIECES + piece_in_run(), line(0));
          job.saved(panel)[line(turn)].pieces[piece] = made[turn].pieces[run];
        }
      } else {
        made[turn] = {};
      }
    }
    job.tally(job.down(tile) * GROUP_WARPS + warp_in_group(), panel, made);
  }

  const Job& job;
  const unsigned tile;
  int places[TURNS];
  typename Job::Fetched fetched[TURNS];
};

template <class Job>
void make_windows(const Job& job, Windows& windows) {
  have_registers<MAKING_REGISTERS>();
  Windows::Cursor at;
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < Job::TILES; tile += gridDim.x) {
    Maker<Job> maker(job, tile);
    // Forward, the kernel before is `prepare`, of which the windows need nothing.
    if (!Job::IS_FORWARD) take_turn();
    maker.fetch(0);
#pragma unroll 1
    for (int panel = 0; panel < Job::DEPTH; panel++, at.advance()) maker.make(windows, at, panel);
    if (Job::IS_FORWARD) take_turn();
  }
  windows.wipe<GROUP>(at);
}
