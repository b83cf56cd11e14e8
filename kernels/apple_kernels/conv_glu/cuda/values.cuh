// A piece of bfloat16 values, and the same in float32.
#pragma once

#include "call.cuh"

struct Values {
  float at[PIECE];

  static Values read(const float* aligned) {
    const float4* halves = reinterpret_cast<const float4*>(aligned);
    const float4 low = __ldg(halves), high = __ldg(halves + 1);
    return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  }

  static Values widened(uint4 piece) {
    const unsigned pairs[] = {piece.x, piece.y, piece.z, piece.w};
    Values values;
#pragma unroll
    for (int i = 0; i < PIECE; i++) {
      values.at[i] = __uint_as_float(i % 2 ? pairs[i / 2] & 0xffff0000 : pairs[i / 2] << 16);
    }
    return values;
  }

  uint4 rounded() const { return {pair(0), pair(2), pair(4), pair(6)}; }

  unsigned pair(int i) const {
    unsigned both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(at[i + 1]), "f"(at[i]));
    return both;
  }
};

// Zeros if it is not there. The rest of its 128 bytes comes into L2, for the next panel.
inline uint4 fetched(const uint4* address, bool there) {
  uint4 piece = {};
  asm volatile(
      "{ .reg .pred there; setp.ne.b32 there, %5, 0;"
      "@there ld.global.cg.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(piece.x), "+r"(piece.y), "+r"(piece.z), "+r"(piece.w) : "l"(address), "r"(int(there)));
  return piece;
}

// One special function, where an exponential and a reciprocal are two.
inline float sigmoid_of_twice(float half) {
  float tangent;
  asm("tanh.approx.f32 %0, %1;" : "=f"(tangent) : "f"(half));
  return tangent / 2 + 0.5f;
}
