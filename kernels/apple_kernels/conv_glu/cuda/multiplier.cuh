// A warpgroup's way through the stages. Its left operands go through registers, so each line can
// take a tap from wherever it lies, or zeros instead.
#pragma once

#include "pipeline.cuh"

// Where in shared memory a lane's row of each quarter of a step lies.
struct Quarters {
  unsigned at[4];
};

template <bool TRANSPOSED>
uint4 read_operand(unsigned address) {
  uint4 pairs;
  if (TRANSPOSED) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w) : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w) : "r"(address)
                 : "memory");
  }
  return pairs;
}

template <class Job, int REGISTERS, bool TRANSPOSES_LEFT>
class Multiplier {
 public:
  using Product = typename Job::Product;
  using Sums = float[Product::COLUMNS / 2];

  explicit Multiplier(Stages<Job>& stages) : stages(stages) { have_registers<REGISTERS>(); }

  // `left(stage)` gives the left operand's `Quarters`.
  template <class Left>
  void add_stage(Sums& sums, bool is_first, Left left) {
    const auto& stage = stages.to_read(at);
    const ring::Panel& right = stage.right[0];
    const Quarters quarters = left(stage);
#pragma unroll
    for (int first = 0; first < 4; first += AT_ONCE) {
      uint4 operands[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        operands[i] = read_operand<TRANSPOSES_LEFT>(quarters.at[first + i]);
      }
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        Product::add(sums, operands[i], right.descriptor<Product::TRANSPOSED>(first + i));
      }
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
      asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(int(HAS_ROOM)) : "memory");
      if (first == 0 && !is_first) hand_back();
    }
    last_slot = at.slot;
    at.advance();
  }

  void finish(Sums& sums) {
    Product::wait(sums);
    hand_back();
  }

 private:
  // The compiler keeps 26 registers from the tensor cores. With room for four operands, two are
  // read while two are under way. Otherwise it reads one, multiplies and waits, and the other
  // warpgroups fill the gap.
  static constexpr bool HAS_ROOM = REGISTERS >= 26 + Product::COLUMNS / 2 + 4 * 4;
  static constexpr int AT_ONCE = HAS_ROOM ? 2 : 1;

  void hand_back() {
    __syncwarp();
    if (lane() == 0) stages.empty[last_slot].arrive();
  }

  Stages<Job>& stages;
  typename Stages<Job>::Cursor at;
  int last_slot = 0;
};
