// With one hidden layer: a warp sends its share of a tile of outputs to that warp of every block.
//
// Passes take two trays in turn. A warp sends only when it has all shares of the pass before, whose
// senders have thus emptied the tray of the pass before that.
#pragma once

#include "cluster.cuh"
#include "inbox.cuh"
#include "sheet.cuh"

static_assert(OUTPUT_TILES == 1);

class Exchange {
 public:
  // Every thread of the cluster must call it.
  __device__ void open() {
    if (threadIdx.x < TRAYS * ROW_TILES) inboxes[threadIdx.x % TRAYS][threadIdx.x / TRAYS].open();
    sync_cluster();
  }

  __device__ void send(unsigned turn, const Operand& share) {
    Inbox& inbox = inboxes[turn % TRAYS][warp()];
    Parcel& place = shares[turn % TRAYS][warp()][block_rank()];
    // Each block starts with another, so that they do not all write to the same one at once.
#pragma unroll
    for (unsigned i = 1; i <= BLOCKS; i++) {
      const int rank = (block_rank() + i) % BLOCKS;
      place.write(share, [&](uint2& part, uint2 pairs) { inbox.send(rank, part, pairs); });
    }
    if (lane() == 0) inbox.expect(BLOCKS * Parcel::BYTES);
  }

  // In the order of their ranks.
  __device__ Tile with_all_shares(unsigned turn, Tile sums) const {
    inboxes[turn % TRAYS][warp()].wait(turn / TRAYS);
#pragma unroll
    for (const Parcel& share : shares[turn % TRAYS][warp()]) {
      add_product(sums, share.read(), identity());
    }
    return sums;
  }

 private:
  static constexpr int TRAYS = 2;

  Parcel shares[TRAYS][ROW_TILES][BLOCKS];
  Inbox inboxes[TRAYS][ROW_TILES];
};
