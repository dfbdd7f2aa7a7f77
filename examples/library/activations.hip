// Functions of one value, on top of the math library, and a kernel that applies one.
#include "library.h"

__device__ float gelu(float x) { return 0.5f * x * (1 + erff(x * float(M_SQRT1_2))); }

__device__ float softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }

extern "C" __global__ void mish(float *values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= tanhf(softplus(values[i]));
}
