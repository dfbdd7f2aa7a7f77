// A small library of kernels, for both HIP and CUDA.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include <stdio.h>

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void softplus(int n, float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = log1pf(expf(x[i]));
}

__device__ __attribute__((noinline)) void report(int i, float value) { printf("x[%d] = %f\n", i, value); }

extern "C" __global__ void debug_dump(int n, const float *x) {
  for (int i = 0; i < n; i++) report(i, x[i]);
}
