// Generic code for every AMD GPU:
//   clang -x hip --offload-arch=amdgcnspirv --offload-device-only --no-gpu-bundle-output -nogpulib -fgpu-rdc \
//       -O3 -emit-llvm -c kernels.hip -o kernels.bc
// The same file compiles as CUDA.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    y[i] = a * x[i] + y[i];
}

extern "C" __global__ void wave(float *x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }

__constant__ float taps[8];

extern "C" __global__ void filter(int count, int period, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int tap = 0; tap < count; tap++)
    sum += taps[tap] * x[unsigned(i + tap) % period];
  y[i] = sum;
}
