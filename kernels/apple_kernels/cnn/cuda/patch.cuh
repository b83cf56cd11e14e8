// Fills a tile's patch. Neither an activation nor the gradient at a convolution's output is ever
// in global memory: each is made here from the pooled values, by every block that needs it.
#pragma once

#include "norm.cuh"
#include "tile.cuh"

// The spots of a map of HEIGHT x WIDTH that a tile needs: SIDE x SIDE for each window, and a
// margin. Along an axis that the tile spans, the margin keeps the zeros that it starts with.
template <class T, int HEIGHT, int WIDTH, int SIDE, int ABOVE, int LEFT>
struct Needed {
  static constexpr int DOWN = T::DOWN == 1 ? HEIGHT : SIDE * T::ROWS + 2 * ABOVE;
  static constexpr int ACROSS = T::ACROSS == 1 ? WIDTH : SIDE * T::COLUMNS + 2 * LEFT;
  static constexpr int SPOTS = T::IMAGES * DOWN * ACROSS, STRIDE = THREADS / T::OCTETS;
  static constexpr int TURNS = ceil_div(SPOTS, STRIDE), AT_ONCE = TURNS < 4 ? TURNS : 4;

  // `read` gets a spot of the map. `write` gets it counted from the margin's corner, what was read,
  // and whether the map has the spot. A thread keeps to one octet.
  template <class Read, class Write>
  static void for_each(Spot window, Read read, Write write) {
    const int own = threadIdx.x < STRIDE * T::OCTETS ? threadIdx.x / T::OCTETS : SPOTS;
#pragma unroll 1
    for (int first = own; first < SPOTS; first += AT_ONCE * STRIDE) {
      decltype(read(Spot{})) got[AT_ONCE];
      Spot spots[AT_ONCE];
      bool there[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        Spot& spot = spots[i] = spot_at(first + i * STRIDE, DOWN, ACROSS);
        spot.y += T::DOWN == 1 ? ABOVE : 0, spot.x += T::ACROSS == 1 ? LEFT : 0;
        const Spot in_map = {window.image + spot.image, SIDE * window.y + spot.y - ABOVE,
                             SIDE * window.x + spot.x - LEFT};
        there[i] = in_map.image < BATCH && (T::DOWN == 1 || unsigned(in_map.y) < HEIGHT) &&
                   (T::ACROSS == 1 || unsigned(in_map.x) < WIDTH);
        got[i] = read(there[i] ? in_map : Spot{});
      }
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        if (first + i * STRIDE < SPOTS) write(spots[i], got[i], there[i]);
      }
    }
    __syncthreads();
  }
};

// The first level takes the five pixels of a row of taps, in all colours, as the channels of one.
template <class T>
void stage_inputs(const Shard& shard, const Tile<Level<0>, T>& tile, int) {
  using L = Level<0>;
  const int octet = threadIdx.x % T::OCTETS;
  Needed<T, L::HEIGHT, L::WIDTH, 2, MARGIN, 0>::for_each(
      tile.first,
      [&](Spot pixel) {
        const unsigned short* const row = shard.memory<unsigned short>(PIXELS) + 8 * octet +
                                          pixel.index(L::HEIGHT, L::WIDTH + 2 * MARGIN) * COLOURS;
        Octet values = {};
#pragma unroll
        for (int i = 0; i < 8; i++) {
          if (8 * octet + i < L::TAPS_DOWN * COLOURS) values.at[i / 2] |= row[i] << i % 2 * 16;
        }
        return values;
      },
      [&](Spot spot, Octet values, bool there) {
        tile.patch(octet, spot) = there ? values : Octet{};
      });
}

// The activations of the level before, whose `Norm`s are in the channel table.
template <int N, class T>
void stage_inputs(const Shard& shard, const Tile<Level<N>, T>& tile, int first_octet) {
  using L = Level<N>;
  const int octet = threadIdx.x % T::OCTETS;
  const Octet* const pooled = shard.memory<Octet>(Level<N - 1>::POOLED) + first_octet + octet;
  Norm norms[8];
#pragma unroll
  for (int i = 0; i < 8; i++) norms[i] = in_table<Norm>(8 * (first_octet + octet) + i);
  Needed<T, L::HEIGHT, L::WIDTH, 2, 1, 1>::for_each(
      tile.first,
      [&](Spot pixel) { return pooled[pixel.index(L::HEIGHT, L::WIDTH) * (L::INPUTS / 8)]; },
      [&](Spot spot, Octet values, bool there) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
          unsigned& pair = values.at[i];
          pair = to_bfloats(norms[2 * i].activation(from_pooled(pair, 0)),
                            norms[2 * i + 1].activation(from_pooled(pair, 1)));
        }
        tile.patch(octet, spot) = there ? values : Octet{};
      });
}

// The gradient at the convolution's output, by the `NormBack`s in the channel table.
template <class L, class T>
void stage_gradients(const Shard& shard, const Tile<L, T>& tile) {
  const int octet = threadIdx.x % T::OCTETS;
  NormBack backs[8];
#pragma unroll
  for (int i = 0; i < 8; i++) backs[i] = in_table<NormBack>(8 * octet + i);
  struct Got {
    Octet slopes, pooled;
  };
  Needed<T, L::ROWS, L::COLUMNS, 1, 1, 1>::for_each(
      tile.first,
      [&](Spot window) {
        const int at = window.index(L::ROWS, L::COLUMNS) * T::OCTETS + octet;
        return Got{shard.memory<Octet>(L::SLOPES)[at], shard.memory<Octet>(L::POOLED)[at]};
      },
      [&](Spot spot, Got got, bool there) {
        Octet gradients;
#pragma unroll
        for (int i = 0; i < 4; i++) {
          const unsigned slopes = got.slopes.at[i], pooled = got.pooled.at[i];
          const unsigned pair =
              to_bfloats(backs[2 * i](slopes, pooled, 0), backs[2 * i + 1](slopes, pooled, 1));
          gradients.at[i] = there ? pair : 0;
        }
#pragma unroll
        for (int place = 0; place < 4; place++) {
          const Spot pixel = {spot.image, 2 * spot.y + place / 2 - 1, 2 * spot.x + place % 2 - 1};
          Octet own;
#pragma unroll
          for (int i = 0; i < 4; i++) own.at[i] = if_from(place, got.pooled.at[i], gradients.at[i]);
          if (unsigned(pixel.y) < tile.HEIGHT && unsigned(pixel.x) < tile.WIDTH) {
            tile.patch(octet, pixel) = own;
          }
        }
      });
}
