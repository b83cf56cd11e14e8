// What the three products share. Right operands are whole panels, which one warp has copied into a
// queue of stages. A job gives:
//
//   Product                       a type from plan.cuh
//   Stage                         with its panels `right`, and the BYTES that come into it
//   WIDTH, TILES, steps(tile)     the panels of a stage, the tiles, and the stages of each
//   right(tile, step, panel)      where that panel lies
//   fetch_rest(tile, step, ...)   starts the copies of whatever else a stage holds
#pragma once

#include "call.cuh"

constexpr int THREADS = 4 * GROUP;
constexpr int COPYING_GROUP = 3;
// Each warpgroup starts with a quarter of these for a thread, and then takes what it needs.
constexpr int ALL_REGISTERS = 512, COPYING_REGISTERS = 24;

using ring::address_of;

// The shuffle tells the compiler that it is the same in all lanes.
inline int uniform(int value) { return __shfl_sync(~0u, value, 0); }

template <int COUNT>
void have_registers() {
  if constexpr (COUNT > ALL_REGISTERS / 4) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
  }
}

template <class Slot, int COUNT>
struct Queue {
  using Cursor = ring::Cursor<COUNT>;

  Slot slots[COUNT];
  ring::Barrier full[COUNT], empty[COUNT];

  void open(int writers, int readers) {
    if (threadIdx.x >= COUNT) return;
    full[threadIdx.x].expect(writers);
    empty[threadIdx.x].expect(readers);
  }

  Slot& to_write(Cursor at) {
    empty[at.slot].wait(at.parity ^ 1);
    return slots[at.slot];
  }

  const Slot& to_read(Cursor at) {
    full[at.slot].wait(at.parity);
    return slots[at.slot];
  }

  // By the threads that write it, at their end: shared memory is not cleared between launches.
  template <int WRITERS>
  void wipe(Cursor at) {
#pragma unroll 1
    for (int left = COUNT; left > 0; left--, at.advance()) {
      uint4* pieces = reinterpret_cast<uint4*>(&to_write(at)) + threadIdx.x % WRITERS;
#pragma unroll 8
      for (int i = 0; i < sizeof(Slot) / sizeof(uint4); i += WRITERS) pieces[i] = {};
    }
  }
};

template <class Job>
using Stages = Queue<typename Job::Stage, STAGES>;

template <class Job, class Rest>
struct Shared {
  Stages<Job> stages;
  alignas(sizeof(Line)) Line zeros;  // stands in for a tap that is not there
  Rest rest;

  static Shared& here() {
    static_assert(sizeof(Shared) <= STAGES * sizeof(Job::Stage::right) + SPARE_BYTES);
    extern __shared__ __align__(1024) unsigned char memory[];
    return *reinterpret_cast<Shared*>(memory);
  }

  // Every thread of the block must call it.
  void open(int multiplying_groups) {
    stages.open(1, multiplying_groups * GROUP_WARPS);
    if (threadIdx.x < PIECES) zeros.pieces[threadIdx.x] = {};
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
  }
};

template <class Part>
void fetch(Part& to, const void* from, ring::Barrier& full) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1], %2, [%3];" ::"r"(address_of(&to)), "l"(from), "n"(int(sizeof(Part))),
               "r"(address_of(&full)) : "memory");
}

template <class Job>
void copy_stages(const Job& job, Stages<Job>& stages) {
  have_registers<COPYING_REGISTERS>();
  if (uniform(warp_in_group()) > 0) return;
  take_turn();
  typename Stages<Job>::Cursor at;
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < Job::TILES; tile += gridDim.x) {
#pragma unroll 1
    for (unsigned step = 0; step < job.steps(tile); step++, at.advance()) {
      auto& stage = stages.to_write(at);
      ring::Barrier& full = stages.full[at.slot];
      if (lane() == 0) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address_of(&full)),
                     "n"(Job::Stage::BYTES) : "memory");
#pragma unroll
        for (int panel = 0; panel < Job::WIDTH; panel++) {
          fetch(stage.right[panel], job.right(tile, step, panel), full);
        }
        job.fetch_rest(tile, step, stage, full);
      }
      __syncwarp();
    }
  }
  stages.template wipe<LANES>(at);
}
