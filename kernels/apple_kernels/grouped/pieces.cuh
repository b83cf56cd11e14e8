// Eight neighbouring values of a row: what a thread loads, finishes and stores at a time.
#pragma once

#include "gemm.cuh"

constexpr int PIECE = 8;
constexpr int QUAD = 4;  // neighbouring threads that share a row of a tile

inline long long thread_index() { return 1LL * blockIdx.x * blockDim.x + threadIdx.x; }

// 16 bytes. They go past the first cache, which would not see what another block has written.
struct Words {
  unsigned at[4];

  static Words read(const void* aligned) {
    const uint4 words = __ldcg(static_cast<const uint4*>(aligned));
    return {words.x, words.y, words.z, words.w};
  }

  void write(void* aligned) const {
    __stcg(static_cast<uint4*>(aligned), make_uint4(at[0], at[1], at[2], at[3]));
  }

  // For what is not needed again soon, and should be the first to leave the cache.
  static Words read_once(const uint4* place) {
    const uint4 words = __ldcs(place);
    return {words.x, words.y, words.z, words.w};
  }

  void write_once(uint4* place) const { __stcs(place, make_uint4(at[0], at[1], at[2], at[3])); }

  // Of eight values of 16 bits, the i-th as the upper half of a word.
  unsigned upper(int i) const { return i % 2 ? at[i / 2] & 0xffff0000 : at[i / 2] << 16; }

  void set_upper(int i, unsigned word) {
    at[i / 2] = i % 2 ? __byte_perm(at[i / 2], word, 0x7610) : word >> 16;
  }
};

struct Values {
  float at[PIECE];

  static Values read(const float* aligned) {
    const Words halves[] = {Words::read(aligned), Words::read(aligned + 4)};
    return each([&](int i) { return __uint_as_float(halves[i / 4].at[i % 4]); });
  }

  template <class Value>
  static Values each(Value value) {
    Values values;
#pragma unroll
    for (int i = 0; i < PIECE; i++) values.at[i] = value(i);
    return values;
  }

  void write(float* aligned) const {
    for (int i = 0; i < PIECE; i += 4) {
      __stcg(reinterpret_cast<float4*>(aligned + i), {at[i], at[i + 1], at[i + 2], at[i + 3]});
    }
  }

  Words bfloat16() const {
    Words words;
#pragma unroll
    for (int i = 0; i < PIECE; i += 2) {
      asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(words.at[i / 2]) : "f"(at[i]), "f"(at[i + 1]));
    }
    return words;
  }
};

// A multiplying thread has two rows of a tile, and a piece in each QUAD pieces of them.
inline int part_row(int part) { return sum_row(part % 2 * 2); }
inline int part_piece(int part) { return part / 2 * QUAD + threadIdx.x % QUAD; }

// The tensor cores deal a row out in pairs. The threads of a quad trade them for whole pieces.
template <int COUNT>
Values part_of(const float (&sums)[COUNT], int part) {
  const int first = part / 2 * 16 + part % 2 * 2;
  Values values = Values::each([&](int i) { return sums[first + i / 2 * 4 + i % 2]; });
#pragma unroll
  for (int apart = 1; apart < QUAD; apart *= 2) {
    const bool is_later = threadIdx.x & apart;
#pragma unroll
    for (int i = 0; i < PIECE; i++) {
      if (i / 2 & apart) continue;
      float &low = values.at[i], &high = values.at[i + 2 * apart];
      const float traded = __shfl_xor_sync(~0u, is_later ? low : high, apart);
      low = is_later ? traded : low;
      high = is_later ? high : traded;
    }
  }
  return values;
}

// A piece of a row of inputs, with zeros after its end. Pixels stay whole, which bfloat16 holds.
inline Values input_piece(const void* inputs, bool pixels, long long row, int width, int piece) {
  return Values::each([&](int i) -> float {
    const int column = piece * PIECE + i;
    if (column >= width) return 0;
    if (pixels) return static_cast<const unsigned char*>(inputs)[row * width + column];
    return static_cast<const float*>(inputs)[row * width + column];
  });
}
