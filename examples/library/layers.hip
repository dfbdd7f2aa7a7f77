// Kernels that call into the other files. A block works on a row, and a thread on one of its values.
#include "library.h"

// The host may set this.
__device__ float epsilon = 1e-5f;

extern "C" __global__ __launch_bounds__(MAX_THREADS) void softmax(float *rows) {
  float &value = rows[blockIdx.x * blockDim.x + threadIdx.x];
  float weight = expf(value - block_max(value));
  value = weight / block_sum(weight);
}

extern "C" __global__ __launch_bounds__(MAX_THREADS) void norm_gelu(float *rows) {
  float &value = rows[blockIdx.x * blockDim.x + threadIdx.x];
  float centred = value - block_sum(value) / blockDim.x;
  value = gelu(centred * rsqrtf(block_sum(centred * centred) / blockDim.x + epsilon));
}

// Only this kernel prints, so only it asks the runtime for a hostcall buffer.
extern "C" __global__ void report_nan(const float *values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count && isnan(values[i])) printf("value %d is not a number\n", i);
}
