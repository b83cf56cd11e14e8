// The end of a private step: noise, and SGD or Adam, over the flat weights.
//
// A lane's block of the key stream is 16 numbers in a row, so a warp takes a chunk of 512 weights.
#pragma once

#include "memory.cuh"

constexpr int CHUNK_QUADS = 2 * BLOCK_WORDS * LANES / 4;
constexpr int LANE_QUADS = CHUNK_QUADS / LANES;
constexpr int CHUNKS = PADDED_SIZE / (4 * CHUNK_QUADS);

struct alignas(16) Quad {
  float at[4];
};

static_assert(sizeof(Board::hidden_shares[0]) >= CHUNK_QUADS * sizeof(Quad));

class Descent {
 public:
  __device__ Descent(Board& board, const Settings& settings) : board(board), settings(settings) {}

  // An empty batch has left no sums, and is otherwise a step like any other.
  __device__ void take(int taken, bool has_sums) {
    const PrivateRun& run = board.run;
    mean_mass += settings.mean_pull * (1 - mean_mass);
    square_mass += settings.square_pull * (1 - square_mass);
    const float rate = __ldg(run.rates + taken), share = 1 / float(run.divisor);

    for (int chunk = block_rank() * WARPS + warp(); chunk < CHUNKS; chunk += BLOCKS * WARPS) {
      // Read first, so that they arrive while the cipher runs.
      Values values[LANE_QUADS];
#pragma unroll
      for (int q = 0; q < LANE_QUADS; q++) values[q] = read(quad_of(chunk, q), has_sums);
      draw_noise(run.first_step + taken, chunk);
#pragma unroll
      for (int q = 0; q < LANE_QUADS; q++) {
        const Quad draws = noise(q * LANES + lane());
#pragma unroll
        for (int i = 0; i < 4; i++) {
          const float gradient = (values[q].sum.at[i] + draws.at[i] * settings.deviation) * share;
          descend(values[q], i, gradient, rate, is_bias(4 * quad_of(chunk, q) + i));
        }
        write(quad_of(chunk, q), values[q]);
      }
    }
  }

 private:
  struct Values {
    Quad weight, sum, start, mean, square;
  };

  __device__ static int quad_of(int chunk, int q) {
    return chunk * CHUNK_QUADS + q * LANES + lane();
  }

  __device__ static bool is_bias(int index) {
    const auto ends = [=](long long end, int width) { return end - width <= index && index < end; };
    return ends(MIDDLE_START, HIDDEN) || ends(LAST_START, MIDDLE) || ends(SIZE, OUTPUTS);
  }

  __device__ Quad& at(Vector vector, int quad) const {
    float* values = board.run.vector(vector);
    __builtin_assume(__isGlobal(values));
    return reinterpret_cast<Quad*>(values)[quad];
  }

  __device__ Values read(int quad, bool has_sums) const {
    Values values = {at(WEIGHTS, quad)};
    if (has_sums) values.sum = at(SUMS, quad);
#ifdef PROXIMAL
    values.start = at(STARTS, quad);
#endif
    if (ADAM) values.mean = at(MEANS, quad), values.square = at(SQUARES, quad);
    return values;
  }

  __device__ void write(int quad, const Values& values) const {
    at(WEIGHTS, quad) = values.weight;
    if (ADAM) at(MEANS, quad) = values.mean, at(SQUARES, quad) = values.square;
  }

  // The lanes trade draws through an idle part of the board, shuffled against bank conflicts.
  __device__ Quad& noise(int quad) const {
    return reinterpret_cast<Quad*>(board.hidden_shares[warp()])[quad ^ (quad / 8 % 4)];
  }

  __device__ void draw_noise(long long step, int chunk) const {
    const KeyStream stream(board.keys.gradients, step, chunk * LANES + lane());
    __syncwarp();
#pragma unroll
    for (int q = 0; q < LANE_QUADS; q++) {
      const float2 first = stream.gaussians(2 * q), second = stream.gaussians(2 * q + 1);
      noise(lane() * LANE_QUADS + q) = {first.x, first.y, second.x, second.y};
    }
    __syncwarp();
  }

  __device__ void descend(Values& values, int i, float gradient, float rate, bool spared) const {
    float& weight = values.weight.at[i];
#ifdef PROXIMAL
    gradient += settings.proximal * (weight - values.start.at[i]);
#endif
    if (DECAYS && !spared) weight *= 1 - rate * settings.weight_decay;
    if (ADAM) {
      float &mean = values.mean.at[i], &square = values.square.at[i];
      mean += settings.mean_pull * (gradient - mean);
      square += settings.square_pull * (gradient * gradient - square);
      weight -= rate / mean_mass * mean / (sqrtf(square) * rsqrtf(square_mass) + settings.epsilon);
    } else {
      weight -= rate * gradient;
    }
  }

  Board& board;
  const Settings& settings;
  // Adam's bias corrections.
  float mean_mass = 0;
  float square_mass = 0;
};
