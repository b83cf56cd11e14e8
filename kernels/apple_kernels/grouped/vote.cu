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
};

extern "C" __global__ void stage_inputs(const Layer layer, const Inputs inputs) {
  const long long index = thread_index(), row = index / layer.row_pieces();
  if (row >= layer.rows) return;
  const int place = index % layer.row_pieces(), beyond = place - layer.common;
  const int piece = beyond < 0 ? place : beyond % layer.own;
  Values values = input_piece(inputs.given, layer.has_pixels, row, layer.input_count, piece);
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

// A thread for each row of each shard.
extern "C" __global__ void soften(const Layer last, const Ballot ballot) {
  const long long index = thread_index();
  if (index >= 1LL * last.rows * last.shards) return;
  const int shard = index % last.shards;
  const float* logits = last.logits(index / last.shards, shard);
  float top = logits[0];
  for (int i = 1; i < last.output_count; i++) top = fmaxf(top, logits[i]);
  double sum = 0;
  for (int i = 0; i < last.output_count; i++) sum += expf(logits[i] - top);
  ballot.softmaxes[index] = {top, ballot.shares[shard] / sum};
}

// A thread for each output of each row, which adds the shards in their order.
extern "C" __global__ void vote(const Layer last, const Ballot ballot) {
  const long long index = thread_index(), row = index / last.output_count;
  if (row >= last.rows) return;
  const int output = index % last.output_count;
  double answer = 0;
#pragma unroll 4
  for (int shard = 0; shard < last.shards; shard++) {
    const long long voter = row * last.shards + shard;
    const float logit = last.logits(row, shard)[output];
    if (ballot.classifies) {
      answer += expf(logit - float(ballot.softmaxes[voter].x)) * ballot.softmaxes[voter].y;
    } else {
      answer += logit * ballot.shares[shard];
    }
  }
  ballot.answers[index] = answer;
}
