// Brings the rows of coming passes into shared memory while earlier ones are worked on.
//
// A warp reads only its own tiles of inputs, so each has a ring of its own and waits for no other.
#pragma once

#include "agenda.cuh"
#include "staging.cuh"

__device__ inline unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

// 16 rows by 16 inputs.
struct InputTile {
  uint4 pieces[TILE * 2];

  // The two pieces of every other four rows swap places, which spares the reads bank conflicts.
  __device__ unsigned address(int row, int side) const {
    return shared_address(pieces + row * 2 + (side ^ (row / 4 % 2)));
  }

  __device__ static int copied_row() { return lane() / 2; }
  __device__ static int copied_side() { return lane() % 2; }

  __device__ void start_copy(const uint4* piece) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;"
                 :: "r"(address(copied_row(), copied_side())), "l"(piece) : "memory");
  }

  __device__ Operand read() const {
    Operand x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.pairs[0]), "=r"(x.pairs[1]), "=r"(x.pairs[2]), "=r"(x.pairs[3])
                 : "r"(address(lane() % TILE, lane() / TILE)) : "memory");
    return x;
  }

  __device__ Operand read_transposed() const {
    Operand x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.pairs[0]), "=r"(x.pairs[2]), "=r"(x.pairs[1]), "=r"(x.pairs[3])
                 : "r"(address(lane() % TILE, lane() / TILE)) : "memory");
    return x;
  }
};

// All the rows of a pass by one tile of inputs.
struct Strip {
  InputTile tiles[ROW_TILES];
};

// The instruction takes only a constant; in an unrolled loop this folds to that one instruction.
template <int MOST>
__device__ inline void wait_for_all_copies_but(int newest) {
  if (newest == MOST) {
    asm volatile("cp.async.wait_group %0;" :: "n"(MOST) : "memory");
  } else if constexpr (MOST > 0) {
    wait_for_all_copies_but<MOST - 1>(newest);
  }
}

// A queue of strips that is always full. If a whole pass fits, its strips stay from the forward
// sweep to the backward one; otherwise each sweep fetches them.
template <int SLOTS>
class Gather {
 public:
  static constexpr bool KEEPS_PASS = SLOTS >= TILES_PER_WARP;

  __device__ Gather(const Run& run, const Agenda& agenda, Strip* ring)
      : run(run), agenda(agenda), ring(ring) {
    for (int place = 0; place < SLOTS; place++) fetch(ring[place], {0}, place);
  }

  __device__ const Strip& start_forward(int turn) const { return wait_for(KEEPS_PASS ? turn : 0); }
  __device__ const Strip& start_backward() const { return wait_for(0); }

  __device__ void end_forward(Pass pass, int turn) {
    if (!KEEPS_PASS) replace_front(pass, turn);
  }

  __device__ void end_backward(Pass pass, int turn) {
    replace_front(pass, KEEPS_PASS ? turn : TILES_PER_WARP + turn);
  }

  __device__ void drain() const { wait_for_all_copies_but<0>(0); }

 private:
  static constexpr int FETCHES_PER_PASS = (KEEPS_PASS ? 1 : 2) * TILES_PER_WARP;
  static_assert(SLOTS <= GATHER_LEAD * FETCHES_PER_PASS);

  __device__ const Strip& wait_for(int behind_front) const {
    wait_for_all_copies_but<SLOTS - 1>(SLOTS - 1 - behind_front);
    __syncwarp();
    const int slot = front + behind_front;
    return ring[slot < SLOTS ? slot : slot - SLOTS];
  }

  __device__ void replace_front(Pass pass, int place) {
    __syncwarp();
    fetch(ring[front], pass, place + SLOTS);
    front = front + 1 < SLOTS ? front + 1 : 0;
  }

  // `place` counts fetches from the start of the pass, and may reach into later passes.
  __device__ void fetch(Strip& strip, Pass pass, unsigned place) const {
    const int turn = place % TILES_PER_WARP;
    pass.index += place / FETCHES_PER_PASS;
    if (has_input_tile(turn)) {
      const uint4* column = run.staged + input_tile(turn) * 2 + InputTile::copied_side();
      unsigned rows[ROW_TILES];
#pragma unroll
      for (int r = 0; r < ROW_TILES; r++) rows[r] = agenda.row(pass, r, InputTile::copied_row());
#pragma unroll
      for (int r = 0; r < ROW_TILES; r++) {
        strip.tiles[r].start_copy(column + size_t(rows[r]) * ROW_PIECES);
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  const Run& run;
  const Agenda& agenda;
  Strip* ring;
  int front = 0;
};
