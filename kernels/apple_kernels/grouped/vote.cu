// Every shard's answers, and their vote. No sum's order depends on a row's place, or on other rows.
#include "dense.cuh"

// In the order of their namesakes in voting.py.
struct Inputs {
  const void* given;
  const double* numbers;  // [rows, count], which stand in for the first inputs
  const double* centers;  // [shards, count]
  const double* spreads;
  double farthest;
  int count;
};

struct Ballot {
  const double* shares;
  double2* softmaxes;  // [rows, shards]: the largest logit, and the share over the sum
  double* answers;     // [rows, outputs]
  int classifies;
  int block_rows;
};

// In wide loads, where the rows' width and place allow them. The cache is left to what is staged.
inline Values given_piece(const Layer& layer, const void* given, long long row, int piece) {
  const long long first = row * layer.input_count + piece * PIECE;
  const bool is_whole = (piece + 1) * PIECE <= layer.input_count;
  const auto* pixels = static_cast<const unsigned char*>(given) + first;
  const auto* values = static_cast<const float*>(given) + first;
  if (is_whole && layer.has_pixels && size_t(pixels) % sizeof(uint2) == 0) {
    const uint2 words = *reinterpret_cast<const uint2*>(pixels);
    return Values::each([&](int i) { return (i < 4 ? words.x : words.y) >> i % 4 * 8 & 0xff; });
  }
  if (is_whole && !layer.has_pixels && size_t(values) % sizeof(float4) == 0) {
    const float4* halves = reinterpret_cast<const float4*>(values);
    const float4 low = __ldcs(halves), high = __ldcs(halves + 1);
    return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  }
  return input_piece(given, layer.has_pixels, row, layer.input_count, piece);
}

extern "C" __global__ void stage_inputs(const Layer layer, const Inputs inputs) {
  const long long index = thread_index(), row = index / layer.row_pieces();
  // It is launched early, beside `stage_weights`. The product waits for this kernel alone.
  if (index == 0) wait_for_last_kernel();
  if (row >= layer.rows) return;
  const int place = index % layer.row_pieces(), beyond = place - layer.common;
  const int piece = beyond < 0 ? place : beyond % layer.own;
  Values values = given_piece(layer, inputs.given, row, piece);
#pragma unroll
  for (int i = 0; i < PIECE; i++) {
    const int column = piece * PIECE + i;
    if (beyond < 0 || column >= inputs.count) continue;
    const int own = beyond / layer.own * inputs.count + column;
    const double spread = inputs.spreads[own];
    const double number = inputs.numbers[row * inputs.count + column];
    const double scaled = (number - inputs.centers[own]) / spread;
    const bool is_silent = scaled != scaled || spread == 0;
    values.at[i] = is_silent ? 0 : fmin(fmax(scaled, -inputs.farthest), inputs.farthest);
  }
  const long long apart = layer.has_pixels ? 0 : 1LL * layer.rows * layer.row_pieces();
  write_both(values, const_cast<uint4*>(layer.inputs) + index, apart);
}

// Pairs of threads write a sector, and neighbouring pairs read neighbouring outputs.
extern "C" __global__ void stage_weights(const Layer layer) {
  let_next_kernel_start();
  const long long index = thread_index(), lines = layer.lines;
  const int line = index / 2 % lines, piece = index / 2 / lines * 2 + index % 2;
  if (piece >= layer.depth) return;
  const int shard = line / layer.width, output = line % layer.width;
  const bool exists = shard < layer.shards && output < layer.output_count;
  const float* column = layer.flat + 1LL * shard * layer.size + output;
  const auto weight = [&](long long input) {
    return exists ? column[input * layer.output_count] : 0;
  };
  const Values values = Values::each([&](int i) {
    return piece * PIECE + i < layer.input_count ? weight(piece * PIECE + i) : 0;
  });
  write_both(values, layer.weights + 1LL * line * layer.depth + piece, lines * layer.depth);
  if (piece == 0) layer.biases[line] = weight(layer.input_count);
}

extern "C" __global__ void __launch_bounds__(GEMM_THREADS, 1)
narrow(const __grid_constant__ Layer layer) {
  gemm(Dense<NarrowProduct>{layer});
}

extern "C" __global__ void __launch_bounds__(GEMM_THREADS, 1)
medium(const __grid_constant__ Layer layer) {
  gemm(Dense<MediumProduct>{layer});
}

extern "C" __global__ void __launch_bounds__(GEMM_THREADS, 1)
wide(const __grid_constant__ Layer layer) {
  gemm(Dense<WideProduct>{layer});
}

inline double2 softmax(const Layer& last, const Ballot& ballot, long long row, int shard) {
  const float* logits = last.logits(row, shard);
  float top = logits[0];
  for (int i = 1; i < last.output_count; i++) top = fmaxf(top, logits[i]);
  double sum = 0;
  for (int i = 0; i < last.output_count; i++) sum += expf(logits[i] - top);
  return {top, ballot.shares[shard] / sum};
}

// It adds the shards in their order.
inline double answer(const Layer& last, const Ballot& ballot, long long row, int output) {
  double sum = 0;
#pragma unroll 4
  for (int shard = 0; shard < last.shards; shard++) {
    const long long voter = row * last.shards + shard;
    const float logit = last.logits(row, shard)[output];
    if (ballot.classifies) {
      sum += expf(logit - float(ballot.softmaxes[voter].x)) * ballot.softmaxes[voter].y;
    } else {
      sum += logit * ballot.shares[shard];
    }
  }
  return sum;
}

// A block has a few rows. Its threads take each shard of each, and then each output of each.
extern "C" __global__ void vote(const Layer last, const Ballot ballot) {
  const long long first = 1LL * blockIdx.x * ballot.block_rows;
  const int rows = min(1LL * ballot.block_rows, last.rows - first);
  const int shards = last.shards, outputs = last.output_count;
  for (int i = threadIdx.x; ballot.classifies && i < rows * shards; i += blockDim.x) {
    ballot.softmaxes[first * shards + i] = softmax(last, ballot, first + i / shards, i % shards);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < rows * outputs; i += blockDim.x) {
    ballot.answers[first * outputs + i] = answer(last, ballot, first + i / outputs, i % outputs);
  }
}
