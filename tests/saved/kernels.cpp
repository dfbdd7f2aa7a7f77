// The source of the Programs in this folder. Release 0.1 (39fc657) saved each as `offload link --arch TARGET -o
// TARGET.program`, from what clang 22 made of this file with `-O3 -fgpu-flush-denormals-to-zero`. Those for AMD hold
// parts of ROCm's device libraries.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

__device__ int launches = 40;

extern "C" __global__ void reverse_and_halve(float *values, int *count) {
  __shared__ float halves[4];
  halves[threadIdx.x] = values[threadIdx.x] * values[4];
  __syncthreads();
  values[threadIdx.x] = halves[3 - threadIdx.x];
  if (threadIdx.x == 0) *count = ++launches;
}
