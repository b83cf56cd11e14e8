// The product behind every task of training: gemm.cuh's panels, at the size of one warpgroup.
//
// A batch is small, so a task is short and mostly waits for memory. Several blocks share a
// multiprocessor, and one's waiting is hidden by the others' work. A job gives:
//
//   LEFT_TRANSPOSED, RIGHT_TRANSPOSED   whether that operand's lines are places of the depth
//   tiles(), steps()                    how many tiles it has, and how many panels go into each
//   start(tile, step)                   called before that step's pieces are asked for
//   left(turn), right(turn)             piece `own_piece()` of line `own_line(turn)`
//   begin(tile)                         asks for whatever `store` will need
//   store(tile, parts)                  see `part_row` and `part_piece`
#pragma once

#include "pieces.cuh"

constexpr int SIDE = LINES;  // of a tile
constexpr int PARTS = SIDE * PIECES / GROUP;

using Parts = Values[PARTS];
using Ring = ring::Panel[STAGES][2];

#define EIGHT(i)                                                                              \
  "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), "+f"(sums[i + 4]), \
      "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define SUMS EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)

template <bool LEFT_TRANSPOSED, bool RIGHT_TRANSPOSED>
void start_adding(float (&sums)[SIDE / 2], const ring::Panel (&panels)[2]) {
  asm volatile("wgmma.fence.sync.aligned;" : SUMS::"memory");
#pragma unroll
  for (int quarter = 0; quarter < 4; quarter++) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
        "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
        "%32, %33, 1, 1, 1, %34, %35;"
        : SUMS
        : "l"(panels[0].descriptor<LEFT_TRANSPOSED>(quarter)),
          "l"(panels[1].descriptor<RIGHT_TRANSPOSED>(quarter)), "n"(int(LEFT_TRANSPOSED)),
          "n"(int(RIGHT_TRANSPOSED)));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <class Job>
void multiply(Job& job, Ring& ring) {
  const int tiles = job.tiles(), steps = job.steps();
  int next_tile = 0, next_step = 0;
  ring::Cursor<STAGES> filled, drained;
  const auto fetch = [&] {
    if (next_tile < tiles) {
      job.start(next_tile, next_step);
#pragma unroll
      for (int turn = 0; turn < TURNS; turn++) {
        ring[filled.slot][0].fetch(turn, job.left(turn));
        ring[filled.slot][1].fetch(turn, job.right(turn));
      }
      filled.advance();
      if (++next_step == steps) next_step = 0, next_tile++;
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };

#pragma unroll 1
  for (int stage = 1; stage < STAGES; stage++) fetch();
#pragma unroll 1
  for (int tile = 0; tile < tiles; tile++) {
    float sums[SIDE / 2] = {};
    job.begin(tile);
#pragma unroll 1
    for (int step = 0; step < steps; step++, drained.advance()) {
      // As in Triton's products, no proxy fence follows copies that no register took part in. One
      // would wait for the later copies too.
      asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
      __syncthreads();
      start_adding<Job::LEFT_TRANSPOSED, Job::RIGHT_TRANSPOSED>(sums, ring[drained.slot]);
      fetch();  // into the stage before this one, which every warp has left
      asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS::"memory");
    }
    Parts parts;
#pragma unroll
    for (int part = 0; part < PARTS; part++) parts[part] = part_of(sums, part);
    job.store(tile, parts);
  }
}

#undef SUMS
#undef EIGHT
