// How weights are kept between steps. A step's time is the bytes of this that it moves.
//
// A tile of SIDE inputs by SIDE outputs has planes of 16 bits for each weight. The first two are a
// float32, cut so that the first alone is its nearest bfloat16: the products need no copy of their
// own. Adam's moments have 24 bits each, in three planes.
#pragma once

#include "run.cuh"

constexpr int PLANE = SIDE * PIECES;
constexpr int HIGH = 0, LOW = 1, MEAN = 2, SQUARE = 3;
constexpr int MOVING_PLANES = ADAM ? 5 : 2;
constexpr int START = MOVING_PLANES;  // FedProx's, cut as the weight is
static_assert(PLANES == MOVING_PLANES + 2 * PROXIMAL);

struct Parameter {
  float weight, mean, square, start;
};

// Of a piece of weights.
struct Planes {
  Words at[PLANES];

  Parameter get(int i) const {
    Parameter parameter = {joined(HIGH, i)};
    if constexpr (ADAM) {
      const unsigned both = at[SQUARE + i / 4].at[i % 4];
      parameter.mean = __uint_as_float(at[MEAN].upper(i) | (both & 0xff) << 8);
      parameter.square = __uint_as_float(both & ~0xff);
    }
    if constexpr (PROXIMAL) parameter.start = joined(START, i);
    return parameter;
  }

  void set(int i, const Parameter& parameter) {
    cut(HIGH, i, parameter.weight);
    if constexpr (ADAM) {
      const unsigned mean = __float_as_uint(parameter.mean) + 0x80;
      const unsigned square = __float_as_uint(parameter.square) + 0x80;
      at[MEAN].set_upper(i, mean);
      at[SQUARE + i / 4].at[i % 4] = __byte_perm(square, mean, 0x3215);
    }
  }

  float joined(int plane, int i) const {
    return __uint_as_float(at[plane].upper(i) + (int(at[plane + 1].upper(i)) >> 16));
  }

  void cut(int plane, int i, float value) {
    at[plane].set_upper(i, __float_as_uint(value) + 0x8000);
    at[plane + 1].set_upper(i, __float_as_uint(value) << 16);
  }
};

struct WeightTile {
  uint4* first;
  int inputs, outputs;  // of the layer, from this tile's corner on

  static WeightTile of(const Run& run, const Layer& layer, int down, int across) {
    uint4* first = run.tiles + 1LL * layer.first_tile * (PLANES * PLANE);
    return WeightTile{first, layer.inputs, layer.outputs}.below(down).beside(across, layer.down());
  }

  WeightTile below(int tiles) const {
    return {first + tiles * (PLANES * PLANE), inputs - tiles * SIDE, outputs};
  }

  // In a layer that is so many tiles `down`.
  WeightTile beside(int tiles, int down) const {
    return {first + 1LL * tiles * down * (PLANES * PLANE), inputs, outputs - tiles * SIDE};
  }

  bool has(int line, int piece) const { return line < inputs && piece * PIECE < outputs; }

  // In such an order that the parts of a warp lie side by side.
  uint4* place(int line, int piece, int plane = HIGH) const {
    return first + plane * PLANE + (piece / QUAD * SIDE + line) * QUAD + piece % QUAD;
  }

  Piece operator()(int turn) const {
    const int line = own_line(0), further = turn * (SIDE / TURNS);
    return {place(line, own_piece()) + further * QUAD, has(line + further, own_piece())};
  }
};
