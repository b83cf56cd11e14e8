// Zeroes the memory that no tensor owns. STACK_WORDS and SHARED_WORDS come from leftovers.py, which
// launches as many blocks as the card holds at once.

// Where the card is not ours alone, the blocks may never all be there.
constexpr long long PATIENCE_CYCLES = 20'000'000;

__device__ unsigned long long stack_arrivals, shared_arrivals;

// A block that ended early would leave its place to the next, and another place would be missed.
__device__ void wait_for_all_blocks(unsigned long long& arrivals, unsigned zero = 0) {
  if (threadIdx.x == 0) {
    const unsigned long long all = (atomicAdd(&arrivals, 1) / gridDim.x + 1) * gridDim.x;
    const long long start = clock64();
    while (atomicAdd(&arrivals, zero) < all && clock64() - start < PATIENCE_CYCLES) {}
  }
  __syncthreads();
}

extern "C" __global__ void zero_stacks() {
  volatile unsigned stack[STACK_WORDS];
#pragma unroll 1
  for (int i = STACK_WORDS - 1; i >= 0; i--) stack[i] = 0;
  // The compiler keeps the stores only if the stack is read.
  wait_for_all_blocks(stack_arrivals, stack[blockIdx.x % STACK_WORDS]);
}

extern "C" __global__ void zero_shared_memory() {
  extern __shared__ unsigned memory[];
  for (int i = threadIdx.x; i < SHARED_WORDS; i += blockDim.x) memory[i] = 0;
  wait_for_all_blocks(shared_arrivals);
}
