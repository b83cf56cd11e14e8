// Each kernel is compiled from this file, with `WORK` one of the functions that plan.py names.
#include "batch.cuh"
#include "convolutions.cuh"
#include "update.cuh"

template <int N = 0>
void weight_gradients(const Shard& shard, int block) {
  if (block < Level<N>::Weights::BLOCKS) {
    weight_gradient<N>(shard, block);
  } else if constexpr (N + 1 < LEVELS) {
    weight_gradients<N + 1>(shard, block - Level<N>::Weights::BLOCKS);
  }
}

// The next batch is made beside the update, where no kernel has to wait for it.
template <bool LEARNS, int N = 0>
void prepare_step(const Shard& shard, int block) {
  if constexpr (N < LEVELS) {
    if (block < Level<N>::UPDATE_BLOCKS) return update_level<N, LEARNS>(shard, block);
    prepare_step<LEARNS, N + 1>(shard, block - Level<N>::UPDATE_BLOCKS);
  } else if (block >= HEAD_UPDATE_BLOCKS) {
    gather(shard, shard.step + LEARNS, block - HEAD_UPDATE_BLOCKS);
  } else if (LEARNS) {
    update_head(shard, block);
  }
}

// Every run has the same number of blocks, and none of them learns how many runs there are.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    work(const __grid_constant__ Call call) {
  const Shard shard = {call, blockIdx.x / BLOCKS, *call.clock + call.ahead};
  const bool ended = shard.step >= int(shard.run().steps);
  clear_shared_memory();  // for the margins of a patch
  __syncthreads();
  take_turn();
  if (ended) return;
  WORK(shard, blockIdx.x % BLOCKS);
  __syncthreads();
  clear_shared_memory();  // or what it holds of the images would stay
}
