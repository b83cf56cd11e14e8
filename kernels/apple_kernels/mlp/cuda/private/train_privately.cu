// Trains any number of dense models by DP-SGD in one launch, each in a cluster of its own.
#include "descent.cuh"
#include "first_layer.cuh"
#include "sample.cuh"
#ifdef LINEAR
#include "linear.cuh"
#else
#include "stack.cuh"
#endif

static_assert(STATE_TILES == FIRST_LAYER_STATE + STACK_STATE);

// Takes the step's sample through the layers, and writes the sum of its clipped gradients.
__device__ inline void sum_gradients(Shared& shared) {
  Board& board = shared.board;
  const Run& run = board.run;
  board.agenda.start(run);
  StoredTile* state = run.state + block_rank() * STATE_TILES;
  FirstLayer first(shared, state);
  Stack stack(board, state + FIRST_LAYER_STATE);

  for (Pass pass = {0}; pass.start() < run.length; pass = pass.next()) {
    first.forward(pass);
    __syncthreads();
    stack.forward_and_backward(pass, {});
    const Agenda::Note note = board.agenda.fetch(run, pass.next());
    first.backward(pass, {});
    board.agenda.post(run, pass.next(), note);
  }

  first.finish();
  stack.finish();
  __syncthreads();
  if (threadIdx.x == 0 && board.agenda.out_of_range) run.report->out_of_range = 1;
}

extern "C" __global__ void __cluster_dims__(BLOCKS) __launch_bounds__(THREADS, 1)
train(const PrivateRun* runs, const __grid_constant__ Settings settings) {
  extern __shared__ __align__(128) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  Board& board = shared.board;
  const PrivateRun& run = board.run;
  if (threadIdx.x == 0) {
    board.run = runs[blockIdx.x / BLOCKS];
    board.keys = *run.keys;
    board.clip = settings.clip;
  }
  __syncthreads();
  stage_rows(run);
  sync_cluster();
  measure_rows(run);

  // A step's descent shares two barriers with the sample of the next, so the first turn only draws.
  Descent descent(board, settings);
  for (int taken = -1; taken < run.step_count; taken++) {
    const bool has_sums = run.length > 0;
    if (has_sums) sum_gradients(shared);
    draw_units(board, settings, run.first_step + taken + 1);
    sync_cluster();
    collect_sample(board, run.first_step + taken + 1);
    if (taken >= 0) descent.take(taken, has_sums);
    sync_cluster();
  }
  __syncthreads();
  shared.wipe();
}
