// Two more ways to keep an operand in shared memory.
#pragma once

#include "gather.cuh"

// An operand that can be read as it was written, or transposed.
struct Sheet : InputTile {
  __device__ void write(const Operand& x) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(address(lane() % TILE, lane() / TILE)),
                    "r"(x.pairs[0]), "r"(x.pairs[1]), "r"(x.pairs[2]), "r"(x.pairs[3]) : "memory");
  }
};

// An operand whose columns are outputs, for other blocks. They get only some 16 bytes a
// cycle, so columns of padding are left out.
class Parcel {
 public:
  // Of those that are written. The left half is always whole.
  static constexpr int BYTES = TILE * larger(ceil_div(smaller(OUTPUTS, TILE), 2), 4) * 4;

  template <typename Put>
  __device__ void write(const Operand& x, Put put) {
    put(left[lane()], {x.pairs[0], x.pairs[1]});
    if (has_right()) put(right[lane() % 4][lane() / 4], {x.pairs[2], x.pairs[3]});
  }

  __device__ void write(const Operand& x) {
    write(x, [](uint2& part, uint2 pairs) { part = pairs; });
  }

  __device__ Operand read() const {
    const uint2 first = left[lane()];
    const uint2 second = has_right() ? right[lane() % 4][lane() / 4] : uint2{};
    return {first.x, first.y, second.x, second.y};
  }

 private:
  __device__ static bool has_right() { return column_of(LANE_VALUES / 2) < OUTPUTS; }

  alignas(128) uint2 left[LANES];
  uint2 right[4][LANES / 4];
};
