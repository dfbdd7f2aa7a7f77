#include <hip/hip_runtime.h>

#include <cstdio>

#ifdef __CLANG_RDC__
__device__ float length(float x, float y);
#else
#include "length.hip"
#endif

extern "C" __global__ void lengths(const float *x, const float *y, float *out) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = length(x[i], y[i]);
}

int main() {
  float *values;
  if (hipMallocManaged(&values, 3 * sizeof *values) != hipSuccess) return 1;
  values[0] = 3, values[1] = 4;
  lengths<<<1, 1>>>(values, values + 1, values + 2);
  if (hipDeviceSynchronize() != hipSuccess) return 1;
  std::printf("%g\n", values[2]);
}
