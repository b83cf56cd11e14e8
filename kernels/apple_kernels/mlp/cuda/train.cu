// Trains any number of MLPs with one hidden layer in one launch, each from first step to last.
//
// A run has a cluster to itself and shares no memory with another, and every sum has a fixed order.
// So its bits cannot depend on which runs are beside it, or on when it is scheduled.
#include "first_layer.cuh"
#include "second_layer.cuh"

static_assert(STATE_TILES == FIRST_LAYER_STATE + SECOND_LAYER_STATE);

__device__ inline void write_report(Board& board, const Loss& loss) {
  const Report mine = loss.report();
  if (has_row_tile() && lane() == 0) board.reports[warp()] = mine;
  __syncthreads();
  if (block_rank() > 0 || threadIdx.x > 0) return;

  Report total = {};
  for (const Report& part : board.reports) {
    total.loss += part.loss;
    total.out_of_range += part.out_of_range;
  }
  *board.run.report = total;
}

extern "C" __global__ void __cluster_dims__(BLOCKS) __launch_bounds__(THREADS, 1)
train(const Run* runs, const __grid_constant__ Settings settings) {
  extern __shared__ __align__(128) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  Board& board = shared.board;
  if (threadIdx.x == 0) board.run = runs[blockIdx.x / BLOCKS];
  __syncthreads();

  const Run& run = board.run;
  stage_rows(run);
  sync_cluster();

  StoredTile* state = run.state + block_rank() * STATE_TILES;
  FirstLayer first(shared, state);
  SecondLayer second(board, state + FIRST_LAYER_STATE);
  Optimizer optimizer(settings);
  Loss loss(run);

  for (Pass pass = {0}; pass.index < run.passes(); pass = pass.next()) {
    optimizer.start(run, pass);
    if (has_row_tile()) loss.start(pass);
    first.forward();
    __syncthreads();
    second.forward_and_backward(loss, optimizer);
    first.backward(optimizer);
  }

  first.finish();
  second.finish();
  write_report(board, loss);
  // Another block may still be reading this one's share of the outputs.
  sync_cluster();
  shared.wipe();
}
