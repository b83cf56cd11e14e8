// The key stream of ChaCha20, and the draws that apple.privacy.noise makes from it.
#pragma once

constexpr int BLOCK_WORDS = 8;

struct Key {
  unsigned parts[8];
};

// One block of the stream, read as 64-bit words.
class KeyStream {
 public:
  __device__ KeyStream(const Key& key, unsigned long long step, unsigned block) {
    unsigned start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
#pragma unroll
    for (int i = 0; i < 8; i++) start[4 + i] = key.parts[i];
    start[12] = block;
    start[14] = step;
    start[15] = step >> 32;
#pragma unroll
    for (int i = 0; i < 16; i++) state[i] = start[i];
#pragma unroll 2
    for (int twice = 0; twice < 10; twice++) {
#pragma unroll
      for (int i = 0; i < 4; i++) mix(i, 4 + i, 8 + i, 12 + i);
#pragma unroll
      for (int i = 0; i < 4; i++) mix(i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
#pragma unroll
    for (int i = 0; i < 16; i++) state[i] += start[i];
  }

  __device__ unsigned long long high_53_bits(int i) const { return word(i) >> 11; }
  __device__ double uniform(int i) const { return high_53_bits(i) * 0x1p-53; }

  // Two standard normal numbers, by Box and Muller.
  __device__ float2 gaussians(int i) const {
    // The fast logarithm has no digits left near one, so there a series takes the distance from it.
    const bool near_one = word(i) >> 59 == 31;
    const float x = (float((near_one ? ~word(i) : word(i)) >> 24) + 0.5f) * 0x1p-40f;
    const float series = x * (1 + x * (1 / 2.f + x * (1 / 3.f + x * (1 / 4.f))));
    const float radius = sqrtf(2 * (near_one ? series : -logf(x)));
    const float angle = float(state[2 * i] & 0xffffff) * (6.283185307179586f * 0x1p-24f);
    return {radius * cosf(angle), radius * sinf(angle)};
  }

 private:
  __device__ unsigned long long word(int i) const {
    return (unsigned long long)state[2 * i + 1] << 32 | state[2 * i];
  }

  __device__ void add_and_turn(int sum, int term, int turned, int bits) {
    state[sum] += state[term];
    const unsigned mixed = state[turned] ^ state[sum];
    state[turned] = __funnelshift_l(mixed, mixed, bits);
  }

  __device__ void mix(int a, int b, int c, int d) {
    add_and_turn(a, b, d, 16);
    add_and_turn(c, d, b, 12);
    add_and_turn(a, b, d, 8);
    add_and_turn(c, d, b, 7);
  }

  unsigned state[16];
};
