// Brings the rows of coming passes into shared memory while earlier ones are worked on.
//
// A warp reads only its own tiles of inputs, so each has a ring of its own and waits for no other.
#pragma once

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

  __device__ Gather(const Run& run, Strip* ring) : run(run), ring(ring) {
    look_up_rows();
    start_pass();
    for (int slot = 0; slot < SLOTS; slot++) pop();
  }

  // Waits for the strip that is so many places behind the front.
  __device__ const Strip& peek(int places) const {
    wait_for_all_copies_but<SLOTS - 1>(SLOTS - 1 - places);
    __syncwarp();
    const int slot = front + places;
    return ring[slot < SLOTS ? slot : slot - SLOTS];
  }

  // Gives the front strip's slot to the next strip to be fetched.
  __device__ void pop() {
    __syncwarp();
    const int turn = fetched < TILES_PER_WARP ? fetched : fetched - TILES_PER_WARP;
    if (has_input_tile(turn)) start_copies(ring[front], input_tile(turn));
    asm volatile("cp.async.commit_group;" ::: "memory");
    front = front + 1 < SLOTS ? front + 1 : 0;
    if (++fetched == FETCHES_PER_PASS) start_pass();
  }

  __device__ void drain() const { wait_for_all_copies_but<0>(0); }

 private:
  static constexpr int FETCHES_PER_PASS = (KEEPS_PASS ? 1 : 2) * TILES_PER_WARP;

  __device__ void start_copies(Strip& strip, int tile) const {
    const uint4* column = run.staged + tile * 2 + InputTile::copied_side();
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      strip.tiles[r].start_copy(column + size_t(rows[r]) * ROW_PIECES);
    }
  }

  __device__ void start_pass() {
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) rows[r] = run.clamped(coming_rows[r]);
    fetched = 0;
    coming = coming.next();
    look_up_rows();
  }

  // The order is read a pass ahead, so that no copy waits for its address.
  __device__ void look_up_rows() {
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
      coming_rows[r] = run.row_at(coming.position(r, InputTile::copied_row()));
    }
  }

  const Run& run;
  Strip* ring;
  int front = 0;
  int fetched = 0;
  Pass coming = {0};
  unsigned rows[ROW_TILES];
  int coming_rows[ROW_TILES];
};
