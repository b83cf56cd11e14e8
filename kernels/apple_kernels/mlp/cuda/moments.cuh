// Adam's two moments of a weight in one word, for runs whose time would go to streaming them.
//
// The mean is a bfloat16. The square has no sign, and one more digit instead.
#pragma once

struct Moments {
  float mean, square;

  __device__ static Moments of(float packed) {
    const unsigned word = __float_as_uint(packed);
    return {__uint_as_float(word << 16), __uint_as_float(word >> 1 & 0x7fff8000)};
  }

  // Most steps move the square by less than its last digit, and rounding to the nearest would undo
  // them. So each step rounds up from another point, and these spread evenly: by the golden ratio.
  __device__ static unsigned dither(int step) { return (step * 40503u + 0x8000) & 0xffff; }

  __device__ float packed(unsigned dither) const {
    const unsigned low = __float_as_uint(mean) + dither;
    const unsigned high = __float_as_uint(square) * 2 + dither;
    return __uint_as_float(__byte_perm(low, high, 0x7632));
  }
};
