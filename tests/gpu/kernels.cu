// Kernels whose results numpy can predict. With MANY there is enough code for ptxas to compile it in groups.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL saxpy(float *y, const float *x, float a) { y[INDEX] += a * x[INDEX]; }

KERNEL precise(float *out, const float *x) { out[INDEX] = sqrtf(x[INDEX]) / x[INDEX + 1]; }

KERNEL math(double *out, const float *x) { out[INDEX] = sinf(x[INDEX]) + log((double)x[INDEX]); }

KERNEL block_sums(int *out, const int *x) {
  __shared__ int warps[8];
  int sum = x[INDEX];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 8) atomicAdd(out + blockIdx.x, warps[threadIdx.x]);
}

__device__ int counter = 5;
__constant__ int increments[2] = {1, 2};
KERNEL count() { atomicAdd(&counter, increments[threadIdx.x % 2]); }
KERNEL read_count(int *out) { out[INDEX] = counter; }

#ifdef MANY
#define WAVE(N) KERNEL wave_##N(float *out, const float *x) { out[INDEX] = sinf(x[INDEX]) * N + cosf(x[INDEX]); }
#define TEN(N) WAVE(N##0) WAVE(N##1) WAVE(N##2) WAVE(N##3) WAVE(N##4) WAVE(N##5) WAVE(N##6) WAVE(N##7) WAVE(N##8) WAVE(N##9)
TEN(1) TEN(2) TEN(3)
#else
__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*table[2])(int) = {twice, negated};
KERNEL indirect(int *out, const int *x) { out[INDEX] = table[threadIdx.x % 2](x[INDEX]); }
#endif
