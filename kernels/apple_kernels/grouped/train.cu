// One launch takes every run from its first step to its last.
//
// A run is a queue of tasks, which its blocks take in turn. Each result belongs to one task, and
// its sums have a fixed order, so it does not matter which block takes which, or how many there
// are. The only atomics count tasks.
#include "passes.cuh"
#include "update.cuh"

struct Shared {
  Ring ring;
  Run run;
  unsigned long long ticket;
};

template <class Product>
void carry_out(const Task& task, Ring& ring) {
  Product product(task);
  task.wait();
  multiply(product, ring);
}

inline void carry_out(const Call& call, Shared& shared, unsigned long long ticket) {
  const int step = ticket / call.step_tasks, number = ticket - 1ULL * step * call.step_tasks;
  int place = 0, first = 0;
  while (number >= call.jobs[place].end) first = call.jobs[place++].end;
  const Job& job = call.jobs[place];
  const int batch = min(call.batch_size, int(shared.run.length) - step * call.batch_size);
  const Task task = {
      call, shared.run, step, job.layer, number - first, batch, ticket - number + job.needs};
  switch (job.kind) {
    case FORWARD: return carry_out<Forward>(task, shared.ring);
    case LOSS: return wide_loss(task);
    case BACKWARD: return carry_out<Backward>(task, shared.ring);
    case UPDATE: return carry_out<Update>(task, shared.ring);
    case BIASES: return update_biases(task);
  }
}

// Until its queue is empty.
inline void serve(const Call& call, Shared& shared, const Run& run) {
  const bool leads = threadIdx.x == 0;
  Queue* queue = run.queue;
  const auto tasks = 1ULL * ((run.length - 1) / call.batch_size + 1) * call.step_tasks;
  if (leads) {
    shared.run = run;
    const bool is_needed = atomicAdd(&queue->blocks, 1) < call.most_blocks;
    shared.ticket = is_needed ? atomicAdd(&queue->taken, 1) : tasks;
  }
  __syncthreads();
  for (unsigned long long ticket; (ticket = shared.ticket) < tasks;) {
    carry_out(call, shared, ticket);
    if (leads) ticket = atomicAdd(&queue->taken, 1);
    __syncthreads();
    if (leads) {
      asm volatile("red.release.gpu.add.u64 [%0], 1;" ::"l"(&queue->ended) : "memory");
      shared.ticket = ticket;
    }
    __syncthreads();
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(GROUP, BLOCKS_EACH)
train(const __grid_constant__ Call call) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  // The longest runs come first, and get the blocks that the others leave.
  for (int visit = 0; visit < call.run_count; visit++) {
    serve(call, shared, call.runs[(blockIdx.x + visit) % call.run_count]);
  }
  // Shared memory is not cleared between launches, and this holds rows.
  for (auto& stage : shared.ring) {
    for (int turn = 0; turn < TURNS; turn++) stage[0].own(turn) = stage[1].own(turn) = {};
  }
}

// Shares out `count` things of the block's run among all the threads that the run has.
template <class Use>
void for_each(const Call& call, long long count, Use use) {
  const int threads = call.shares * GROUP;
  for (long long i = thread_index() % threads; i < count; i += threads) use(i);
}

// Calls `use(place, flat, count)` for each piece of weights: in its tile, and as the caller has it.
template <class Use>
void for_each_piece(const Call& call, const Run& run, const Layer& layer, Use use) {
  const int pieces = ceil_div(layer.outputs, PIECE);
  for_each(call, 1LL * layer.inputs * pieces, [&](long long i) {
    const int input = i / pieces, piece = i % pieces;
    float* flat = run.weights + layer.first_weight + 1LL * input * layer.outputs + piece * PIECE;
    const auto tile = WeightTile::of(run, layer, input / SIDE, piece / PIECES);
    use(tile.place(input % SIDE, piece % PIECES), flat, layer.outputs - piece * PIECE);
  });
}

inline float* flat_biases(const Run& run, const Layer& layer) {
  return run.weights + layer.first_weight + 1LL * layer.inputs * layer.outputs;
}

extern "C" __global__ void pack(const __grid_constant__ Call call) {
  const Run run = call.runs[blockIdx.x / call.shares];
  for_each(call, run.rows * call.row_pieces, [&](long long i) {
    const int width = call.layers[0].inputs, pieces = call.row_pieces;
    const Values values = input_piece(run.inputs, run.has_pixels, i / pieces, width, i % pieces);
    values.bfloat16().write(run.staged + i);
  });
  for (int depth = 0; depth < call.layer_count; depth++) {
    const Layer& layer = call.layers[depth];
    for_each_piece(call, run, layer, [&](uint4* place, const float* flat, int count) {
      Planes planes = {};
#pragma unroll
      for (int i = 0; i < PIECE; i++) {
        planes.cut(HIGH, i, i < count ? flat[i] : 0);
        if constexpr (PROXIMAL) planes.cut(START, i, planes.joined(HIGH, i));
      }
#pragma unroll
      for (int plane = 0; plane < PLANES; plane++) planes.at[plane].write(place + plane * PLANE);
    });
    for_each(call, layer.outputs, [&](int output) {
      float* own = run.biases + layer.first_unit + output;
      own[0] = own[3 * call.units] = flat_biases(run, layer)[output];
    });
  }
}

extern "C" __global__ void unpack(const __grid_constant__ Call call) {
  const Run run = call.runs[blockIdx.x / call.shares];
  for (int depth = 0; depth < call.layer_count; depth++) {
    const Layer& layer = call.layers[depth];
    for_each_piece(call, run, layer, [&](const uint4* place, float* flat, int count) {
      const Planes planes = {Words::read(place), Words::read(place + LOW * PLANE)};
#pragma unroll
      for (int i = 0; i < PIECE; i++) {
        if (i < count) flat[i] = planes.joined(HIGH, i);
      }
    });
    for_each(call, layer.outputs, [&](int output) {
      flat_biases(run, layer)[output] = run.biases[layer.first_unit + output];
    });
  }
}
