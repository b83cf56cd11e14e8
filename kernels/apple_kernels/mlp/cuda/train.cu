// Trains any number of MLPs with one hidden layer in one launch, each from first step to last.
//
// A run has a cluster to itself and shares no memory with another, and every sum has a fixed order.
// So its bits cannot depend on which runs are beside it, or on when it is scheduled.
#include "first_layer.cuh"
#ifdef DEEP
#ifdef SPREAD
#include "spread_stack.cuh"
#else
#include "stack.cuh"
#endif

// With two hidden layers, the stack takes the second layer's place.
using SecondLayer = Stack;
constexpr int SECOND_LAYER_STATE = STACK_STATE;
#else
#include "second_layer.cuh"
#endif
#ifdef RESUMES
#include "saved_losses.cuh"

static_assert(STATE_TILES == FIRST_LAYER_STATE + SECOND_LAYER_STATE + LOSSES_STATE);
#else

static_assert(STATE_TILES == FIRST_LAYER_STATE + SECOND_LAYER_STATE);
#endif

__device__ inline Report report(const Board& board) {
  double loss = 0;
  for (const auto& warp_losses : board.losses) {
    for (const double lane_loss : warp_losses) loss += lane_loss;
  }
#ifdef RESUMES
  if (board.run.taken > 0 && board.run.report->out_of_range) return {loss, 1};
#endif
  return {loss, double(board.agenda.out_of_range)};
}

extern "C" __global__ void __cluster_dims__(BLOCKS) __launch_bounds__(THREADS, 1)
train(const Run* runs, const __grid_constant__ Settings settings) {
  extern __shared__ __align__(128) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  Board& board = shared.board;
  if (threadIdx.x == 0) board.run = runs[blockIdx.x / BLOCKS];
  __syncthreads();

  const Run& run = board.run;
  board.agenda.start(run);
#ifdef RESUMES
  if (run.taken == 0) stage_rows(run);
#else
  stage_rows(run);
#endif
  sync_cluster();

  StoredTile* state = run.state + block_rank() * STATE_TILES;
  FirstLayer first(shared, state);
  SecondLayer second(board, state + FIRST_LAYER_STATE);
  Optimizer optimizer(settings);
#ifdef RESUMES
  take_up_losses(board);
  for (int step = 0; ADAM && step < run.taken; step++) optimizer.start(run, {0}, 0);
#endif

  for (Pass pass = {0}; pass.step() < run.steps(); pass = pass.next()) {
    first.forward(pass);
    __syncthreads();
    optimizer.start(run, pass, board.agenda.rate);
    second.forward_and_backward(pass, optimizer);
#ifdef INBOXES
    first.backward(pass, optimizer);
#else
    const Agenda::Note note = board.agenda.fetch(run, pass.next());
    first.backward(pass, optimizer);
    board.agenda.post(run, pass.next(), note);
#endif
  }

  first.finish();
  second.finish();
#ifdef RESUMES
  hand_in_losses(board);
#endif
  __syncthreads();
  if (block_rank() == 0 && threadIdx.x == 0) *run.report = report(board);
  // Another block may still be reading this one's share of the outputs.
  sync_cluster();
  shared.wipe();
}
