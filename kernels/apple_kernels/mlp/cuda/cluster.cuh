// What the blocks of a cluster need to work together.
#pragma once

// Waits for every thread of the cluster, and sees all that they wrote.
__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// The same for shared memory only, which need not wait for traffic to global memory to drain.
__device__ inline void sync_cluster_shared_memory() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster;"
      "barrier.cluster.arrive.relaxed.aligned;"
      "barrier.cluster.wait.aligned;" ::: "memory");
#else
  sync_cluster();
#endif
}

// The object at the same place in another block's shared memory.
template <typename T>
__device__ inline const T& in_block(int rank, const T& mine) {
  const T* theirs;
  asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(&mine), "r"(rank));
  return *theirs;
}
