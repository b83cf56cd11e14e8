// Vectors of LANES floats, and the few operations that need an instruction set's own words.
//
// Every operation is rounded as IEEE 754 says, and no sum runs across lanes. So the width of a
// vector changes no bit.

#pragma once
#include <stdint.h>
#include <string.h>
#if LANES > 4
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define MIN(a, b) ((a) < (b) ? (a) : (b))

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

// In memory a vector may begin at any cell.
typedef Floats StoredFloats __attribute__((aligned(4)));
typedef Ints StoredInts __attribute__((aligned(4)));
#define AT(pointer) (*(StoredFloats *)(pointer))
#define INTS_AT(pointer) (*(StoredInts *)(pointer))

INLINE Floats all(float value) { return value - (Floats){0}; }

INLINE Floats only_where(Ints mask, Floats values) { return (Floats)(mask & (Ints)values); }

INLINE Ints numbers_from(int first) {
  static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return first + INTS_AT(numbers);
}

// a * b + c, rounded once.
INLINE Floats fused(Floats a, Floats b, Floats c) {
#if LANES == 16
  return _mm512_fmadd_ps(a, b, c);
#elif LANES == 8
  return _mm256_fmadd_ps(a, b, c);
#else
  Floats result;
  UNROLL for (int i = 0; i < LANES; i++) result[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return result;
#endif
}

#if LANES == 8
// For each set of lanes, their numbers in order.
static uint8_t packings[256][8];

__attribute__((constructor)) static void list_packings(void) {
  for (int set = 0; set < 256; set++)
    for (int lane = 0, count = 0; lane < 8; lane++)
      if (set >> lane & 1) packings[set][count++] = lane;
}
#endif

// Writes the lanes that are not zero, and their places from `first` on, and says how many there
// are. It may write a whole vector of each.
INLINE int pack_nonzero(Floats lanes, int first, float *values, int32_t *places) {
#if LANES == 16
  __mmask16 set = _mm512_cmp_ps_mask(lanes, all(0), _CMP_NEQ_UQ);
  AT(values) = _mm512_maskz_compress_ps(set, lanes);
  INTS_AT(places) = (Ints)_mm512_maskz_compress_epi32(set, (__m512i)numbers_from(first));
  return __builtin_popcount(set);
#elif LANES == 8
  int set = _mm256_movemask_ps((__m256)(lanes != 0));
  __m256i numbers = _mm256_cvtepu8_epi32(_mm_loadl_epi64((__m128i *)packings[set]));
  AT(values) = _mm256_permutevar8x32_ps(lanes, numbers);
  INTS_AT(places) = first + (Ints)numbers;
  return __builtin_popcount(set);
#else
  int count = 0;
  UNROLL for (int i = 0; i < LANES; i++) {
    values[count] = lanes[i];
    places[count] = first + i;
    count += lanes[i] != 0;
  }
  return count;
#endif
}

// The square root, to 7 parts in 10 million, plus a number. The processor's own root would queue
// for the unit that Adam's division needs. This guesses the inverse root by halving the exponent,
// and takes two of Newton's steps, the first with Jan Kadlec's constants.
INLINE Floats root_plus(Floats square, float addend) {
  const float scale = 0.703952253f;
  Floats inverse = (Floats)(0x5f1ffff9 - ((Ints)square >> 1)), root = square * inverse;
  Floats first = fused(-root, inverse, all(2.38924456f));
  root *= first;
  inverse *= first;
  Floats second = fused(root * inverse, all(-0.5f * scale * scale * scale), all(1.5f * scale));
  return fused(root, second, all(addend));
}

// Of powers up to 0. The C library's would tie the bits to its version.
INLINE Floats exponential(Floats power) {
  // Adding this rounds to a whole number, which then stands in the lowest bits.
  const Floats rounder = all(0x1.8p23f);
  Floats shifted = fused(power, all(1.44269504f), rounder), doublings = shifted - rounder;
  // ln 2 in two parts, of which the first multiplies exactly.
  Floats rest = fused(doublings, all(-0x1.62ep-1f), power);
  rest = fused(doublings, all(-3.19461849e-5f), rest);
  Floats series = all(1);
  UNROLL for (int term = 7; term > 0; term--) series = fused(series, rest * (1.0f / term), all(1));
  Floats scale = (Floats)((((Ints)shifted + 127) & 0xff) << 23);
  return only_where(~(power < -87.0f), series * scale);
}
