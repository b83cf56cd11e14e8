// A block's part of a level, and the convolution over it.
//
// A window is the 2 x 2 pixels that are pooled into one. A tile is a box of windows in one or more
// images, and its patch is the pixels that those read, in shared memory as [octet of channels]
// [image][y][x]. A product takes 16 channels by one row of pixels of a quad, which is four windows.
// A lane so ends with all four pixels of one window in two channels, and pools without a shuffle.
#pragma once

#include "shard.cuh"

using Octet = Pack<unsigned, 4>;  // eight channels of a pixel

struct Spot {
  int image, y, x;

  bool within(int height, int width) const {
    return image < BATCH && unsigned(y) < height && unsigned(x) < width;
  }

  int index(int height, int width) const { return (image * height + y) * width + x; }
};

inline Spot spot_at(unsigned index, unsigned height, unsigned width) {
  return {int(index / (height * width)), int(index / width % height), int(index % width)};
}

template <class L, class T>
struct Tile {
  static constexpr int WINDOWS = T::IMAGES * T::ROWS * T::COLUMNS;
  static constexpr int HEIGHT = 2 * T::ROWS + L::TAPS_DOWN - 1;  // of the patch
  static constexpr int WIDTH = 2 * T::COLUMNS + L::TAPS_ACROSS - 1;

  Spot first;

  Tile(int index) {
    const Spot place = spot_at(index, T::DOWN, T::ACROSS);
    first = {place.image * T::IMAGES, place.y * T::ROWS, place.x * T::COLUMNS};
  }

  // The warps share out the block's bands of channels, and then the quads.
  static int band(int group) { return group * T::BANDS + warp() % T::BANDS; }
  static int quad(int turn) { return turn * (WARPS / T::BANDS) + warp() / T::BANDS; }

  // The lane's window of that turn, which may lie outside of the batch.
  Spot window(int turn) const {
    const int index = 4 * quad(turn) + lane() % 4;
    const Spot inside = spot_at(index, T::ROWS, T::COLUMNS);
    const int image = index < WINDOWS ? first.image + inside.image : BATCH;
    return {image, first.y + inside.y, first.x + inside.x};
  }

  static Octet& patch(int octet, Spot pixel) {
    return room<Octet>()[octet * T::PLANE + pixel.index(HEIGHT, T::PITCH)];
  }

  // What a quad's pixels see of a band of channels, under one column of taps.
  struct Column {
    unsigned at[L::TAPS_DOWN + 1][2];  // by row and octet
  };

  template <bool TRANSPOSED>
  static Column column(int turn, int band, int across) {
    const int index = min(4 * quad(turn) + lane() % 8 / 2, WINDOWS - 1);
    const Spot window = spot_at(index, T::ROWS, T::COLUMNS);
    // Each product's two operands then arrive in neighbouring registers.
    const int minor = lane() / 8 % 2, major = lane() / 16;
    const int row = TRANSPOSED ? minor : major, octet = (TRANSPOSED ? major : minor) % T::OCTETS;
    const Spot pixel = {window.image, 2 * window.y + row, 2 * window.x + lane() % 2};
    const Octet* const start = &patch(octet, pixel) + 2 * band * T::PLANE + across;
    Column seen;
#pragma unroll
    for (int y = 0; y < L::TAPS_DOWN; y += 2) {
      const uint4 got = load_matrices<TRANSPOSED>(start + y * T::PITCH);
      seen.at[y][0] = got.x;
      seen.at[y + 1][0] = TRANSPOSED ? got.y : got.z;
      seen.at[y][1] = T::OCTETS == 1 ? 0 : TRANSPOSED ? got.z : got.y;
      seen.at[y + 1][1] = T::OCTETS == 1 ? 0 : got.w;
    }
    return seen;
  }
};

// One band of outputs. The weights are fetched a band of inputs ahead, the first before the patch.
template <class L, class T>
struct Convolution {
  static constexpr int DEPTH = (T::OCTETS + 1) / 2;

  struct Taps {
    uint4 at[L::TAPS];
  };

  const uint4* operands;
  Taps next;

  Convolution(const uint4* all, int band) {
    operands = all + band * DEPTH * L::TAPS * LANES + lane();
    fetch(0);
  }

  void fetch(int band) {
#pragma unroll
    for (int tap = 0; tap < L::TAPS; tap++) next.at[tap] = operands[(band * L::TAPS + tap) * LANES];
  }

  // The sums are by turn, the window's row, and 2 * channel + the window's column.
  void add_to(float (&sums)[T::QUADS][2][4]) {
#pragma unroll 2
    for (int band = 0; band < DEPTH; band++) {
      const Taps taps = next;
      if (band + 1 < DEPTH) fetch(band + 1);
#pragma unroll
      for (int across = 0; across < L::TAPS_ACROSS; across++) {
#pragma unroll
        for (int turn = 0; turn < T::QUADS; turn++) {
          const auto seen = Tile<L, T>::template column<false>(turn, band, across);
#pragma unroll
          for (int i = 0; i < 2 * L::TAPS_DOWN; i++) {
            const int down = i / 2, row = i % 2;
            const auto [upper, lower] = seen.at[row + down];
            multiply(sums[turn][row], taps.at[down * L::TAPS_ACROSS + across], upper, lower);
          }
        }
      }
    }
  }
};
