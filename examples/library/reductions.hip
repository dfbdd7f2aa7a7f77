// Reductions over a block, in LDS.
#include "library.h"

static __shared__ float partial[MAX_THREADS];

template <typename Combine> static __device__ float reduce(float value, Combine combine) {
  __syncthreads();
  partial[threadIdx.x] = value;
  for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + step]);
  }
  __syncthreads();
  return partial[0];
}

__device__ float block_sum(float value) {
  return reduce(value, [](float a, float b) { return a + b; });
}

__device__ float block_max(float value) {
  return reduce(value, [](float a, float b) { return fmaxf(a, b); });
}
