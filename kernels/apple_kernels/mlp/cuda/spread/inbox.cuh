// Tiles that the blocks of a cluster write into each other's shared memory, in rounds.
//
// The receiver counts their bytes and waits for no more than those, so the cluster need not meet.
#pragma once

#include "gather.cuh"

class Inbox {
 public:
  // One thread calls it, and then the cluster must meet.
  __device__ void open() {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(shared_address(this)) : "memory");
  }

  // One thread calls it in each round. The bytes may come earlier.
  __device__ void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :: "r"(shared_address(this)), "r"(bytes) : "memory");
  }

  // To the same place and inbox in that block.
  __device__ void send(int rank, StoredOperand& place, const Operand& x) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
        "[%0], {%2, %3, %4, %5}, [%1];"
        :: "r"(address_in(rank, place.lanes + lane())), "r"(address_in(rank, this)),
           "r"(x.pairs[0]), "r"(x.pairs[1]), "r"(x.pairs[2]), "r"(x.pairs[3]) : "memory");
  }

  __device__ void send(int rank, uint2& place, uint2 pairs) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%2, %3}, [%1];"
        :: "r"(address_in(rank, &place)), "r"(address_in(rank, this)), "r"(pairs.x), "r"(pairs.y)
        : "memory");
  }

  // The bytes are in this block's own memory. To acquire for the cluster would only add that the
  // first cache is emptied.
  __device__ void wait(unsigned round) const {
    asm volatile(
        "{ .reg .pred full;"
        "again: mbarrier.try_wait.parity.shared.b64 full, [%0], %1;"
        "@!full bra again; }" :: "r"(shared_address(this)), "r"(round % 2) : "memory");
  }

 private:
  __device__ static unsigned address_in(int rank, const void* mine) {
    unsigned theirs;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(theirs) : "r"(shared_address(mine)), "r"(rank));
    return theirs;
  }

  unsigned long long barrier;
};
