#include <cuda_runtime.h>

#include <cstdio>

__device__ float length(float x, float y);

extern "C" __global__ void lengths(const float *x, const float *y, float *out) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = length(x[i], y[i]);
}

int main() {
  float *values;
  if (cudaMallocManaged(&values, 3 * sizeof *values) != cudaSuccess) return 1;
  values[0] = 3, values[1] = 4;
  lengths<<<1, 1>>>(values, values + 1, values + 2);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::printf("%g\n", values[2]);
}
