// What a JIT typically gets: one short kernel that calls the math library.
#include <hip/hip_runtime.h>

extern "C" __global__ void gelu(const float *x, float *y, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    y[i] = 0.5f * x[i] * (1 + tanhf(0.79788456f * (x[i] + 0.044715f * x[i] * x[i] * x[i])));
}
