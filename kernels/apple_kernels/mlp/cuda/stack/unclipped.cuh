// What stands for clipping.cuh in a run that is not private.
#pragma once

#include "memory.cuh"

struct Clipping {
  __device__ Clipping(Board&, Pass) {}
  __device__ void add_inputs(int, const Operand&) {}
  __device__ void add_errors(int, const Operand&) {}
  __device__ Operand applied(const Operand& errors, int) const { return errors; }
};
