// Each copies out memory that no tensor owns, after filling it if it is given a word. Its blocks
// linger, so that each has a place of its own on the chip.

__device__ void copy_out(volatile unsigned& room, unsigned& out, const unsigned* fill) {
  if (fill) room = *fill;
  out = room;
}

__device__ void linger() {
  for (const long long start = clock64(); clock64() - start < 2'000'000;) {}
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
stacks(unsigned* out, const unsigned* fill) {
  volatile unsigned room[STACK_WORDS];
  out += (blockIdx.x * THREADS + threadIdx.x) * STACK_WORDS;
#pragma unroll 1
  for (int i = 0; i < STACK_WORDS; i++) copy_out(room[i], out[i], fill);
  linger();
}

extern "C" __global__ void shared_memory(unsigned* out, const unsigned* fill) {
  extern __shared__ unsigned room[];
  out += blockIdx.x * SHARED_WORDS;
  for (int i = threadIdx.x; i < SHARED_WORDS; i += THREADS) copy_out(room[i], out[i], fill);
  linger();
}
