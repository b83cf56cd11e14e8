// One layer of every shard, as one job of gemm.cuh.
//
// An answer should be the CPU's, to the last bits of a float32. So a number is two bfloat16, its
// nearest and the rest, and a product takes the three terms that matter.
#pragma once

#include "pieces.cuh"

// In the order of `_Layer` in voting.py.
struct Layer {
  const float* flat;  // the first shard's matrix, as the caller has it
  uint4* weights;     // [2, lines, depth]: nearest and rest, a row for each output
  float* biases;      // [lines]
  const uint4* inputs;
  void* outputs;      // [2, rows, lines], or the last layer's in float32
  int size;           // of a shard's flat weights
  int shards, rows, input_count, output_count;
  int width, lines;   // the outputs with their padding: of a shard, and of all
  int depth;          // the pieces of the inputs
  // A row of the inputs has `common` pieces for all, then `own` for each shard. A shard's own
  // stand in for the first of the common ones.
  int common, own;
  int has_pixels, is_last;

  int row_pieces() const { return common + shards * own; }

  const float* logits(long long row, int shard) const {
    return static_cast<const float*>(outputs) + row * lines + shard * width;
  }
};

inline void write_both(const Values& values, uint4* nearest, long long apart) {
  const Words words = values.bfloat16();
  words.write(nearest);
  const auto rest = [&](int i) { return values.at[i] - __uint_as_float(words.upper(i)); };
  if (apart) Values::each(rest).bfloat16().write(nearest + apart);
}

// Shards that have the same inputs are one group, with their outputs side by side.
template <class Shape>
struct Dense {
  using Product = Shape;
  static constexpr int COLUMNS = Product::COLUMNS;

  const Layer& layer;

  int groups() const { return layer.own ? layer.shards : 1; }
  int columns() const { return layer.own ? layer.width : layer.lines; }
  int across() const { return ceil_div(columns(), COLUMNS); }
  int terms() const { return layer.has_pixels ? 2 : 3; }
  int tiles() const { return ceil_div(layer.rows, TILE_ROWS) * groups() * across(); }
  int steps() const { return terms() * ceil_div(layer.depth, PIECES); }

  struct Corner {
    int row, group, column;
  };

  Corner corner(int tile) const {
    const int band = tile / across();
    return {band / groups() * TILE_ROWS, band % groups(), tile % across() * COLUMNS};
  }

  struct Reader {
    const Layer& layer;
    const Corner corner;
    const int terms, rows, columns, first_line;
    int term = -1, piece = own_piece();
    const uint4 *inputs, *weights;

    Reader(const Dense& job, int tile)
        : layer(job.layer),
          corner(job.corner(tile)),
          terms(job.terms()),
          rows(layer.rows - corner.row - own_line(0)),
          columns(job.columns() - corner.column - own_line(0)),
          first_line(corner.group * layer.width + corner.column + own_line(0)) {}

    // The terms: nearest by nearest, then by the weights' rest, then the inputs' rest by nearest.
    void start(int) {
      if (++term == terms) term = 0, piece += PIECES;
      const long long row = (term == 2) * layer.rows + corner.row + own_line(0);
      const long long line = (term == 1) * layer.lines + first_line;
      const int first = piece < layer.own ? layer.common + corner.group * layer.own : 0;
      inputs = layer.inputs + row * layer.row_pieces() + first + piece;
      weights = layer.weights + line * layer.depth + piece;
    }

    Piece left(int panel, int turn) const {
      return of(inputs, layer.row_pieces(), rows, panel, turn);
    }

    Piece right(int panel, int turn) const {
      return of(weights, layer.depth, columns, panel, turn);
    }

    Piece of(const uint4* first, int stride, int count, int panel, int turn) const {
      const int line = panel * LINES + turn * (LINES / TURNS);
      return {first + 1LL * line * stride, line < count && piece < layer.depth};
    }
  };

  void begin(int, float (&)[COLUMNS / 2]) const {}

  void store(int tile, const float (&sums)[COLUMNS / 2]) const {
    const Corner first = corner(tile);
    const float scale = layer.has_pixels ? 1.f / 255 : 1;
    const long long lines = layer.lines;
#pragma unroll
    for (int part = 0; part < COLUMNS / 2 / PIECE; part++) {
      const int row = first.row + part_row(part), column = first.column + part_piece(part) * PIECE;
      const int line = first.group * layer.width + column;
      Values values = part_of(sums, part);
      if (row >= layer.rows || column >= columns()) continue;
      const float4* biases = reinterpret_cast<const float4*>(layer.biases + line);
      const float4 low = __ldg(biases), high = __ldg(biases + 1);
      const Values bias = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
      values = Values::each([&](int i) { return fmaf(values.at[i], scale, bias.at[i]); });
      if (layer.is_last) {
        values.write(static_cast<float*>(layer.outputs) + row * lines + line);
      } else {
        uint4* own = static_cast<uint4*>(layer.outputs) + (row * lines + line) / PIECE;
        const auto passed = [&](int i) { return fmaxf(values.at[i], 0); };
        write_both(Values::each(passed), own, layer.rows * lines / PIECE);
      }
    }
  }
};
