// Kernels whose speed depends on what happens after library code is inlined: hoisting, unrolling, vectorising.
// Each takes (in, out, n) and runs on 2 blocks of 64.
#include <hip/hip_runtime.h>

#define KERNEL(name) extern "C" __global__ void name(const float *in, float *out, int n)
#define GRID_STRIDE(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

KERNEL(strided_copy) { GRID_STRIDE(i) out[i] = 2 * in[i]; }

KERNEL(strided_gelu) { GRID_STRIDE(i) out[i] = 0.5f * in[i] * (1 + tanhf(0.8f * in[i])); }

KERNEL(sine_and_cosine) { GRID_STRIDE(i) out[i] = sinf(in[i]) * cosf(in[i]); }

KERNEL(invariant_base) {
  float base = in[0], sum = 0;
  for (int i = 0; i < n / 32; ++i) sum += powf(base, in[i]);
  out[threadIdx.x] = sum;
}

KERNEL(constant_exponent) { GRID_STRIDE(i) out[i] = powf(in[i], 2.0f) + powf(3.0f, in[i]); }

KERNEL(row_sum) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += in[i] * in[i];
  for (int mask = 16; mask > 0; mask /= 2) sum += __shfl_xor(sum, mask, 32);
  out[threadIdx.x] = rsqrtf(sum);
}

KERNEL(small_array) {
  float values[8];
  for (int j = 0; j < 8; ++j) values[j] = rsqrtf(in[threadIdx.x * 8 + j]);
  float sum = 0;
  for (int j = 0; j < 8; ++j) sum += values[j] * values[7 - j];
  out[threadIdx.x] = sum;
}

KERNEL(short_body) {
  unsigned hash = threadIdx.x;
  for (int i = 0; i < n; ++i) hash = __umulhi(hash, 0x9e3779b9) + i;
  out[threadIdx.x] = hash;
}

KERNEL(fixed_trips) {
  float sum = 0;
  for (int j = 0; j < 64; ++j) sum += rsqrtf(in[threadIdx.x + j]);
  out[threadIdx.x] = sum;
}

KERNEL(pairs) {
  float2 pair = reinterpret_cast<const float2 *>(in)[threadIdx.x];
  reinterpret_cast<float2 *>(out)[threadIdx.x] = {erff(pair.x) * pair.x, erff(pair.y) * pair.y};
}

KERNEL(tiled) {
  __shared__ float tile[64];
  float sum = 0;
  for (int start = 0; start < n; start += blockDim.x) {
    tile[threadIdx.x] = in[start + threadIdx.x];
    __syncthreads();
    for (unsigned j = 0; j < blockDim.x; ++j) sum += tile[j] * in[threadIdx.x];
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}

KERNEL(doubles) { GRID_STRIDE(i) out[i] = exp(double(in[i])) + log(double(in[i])); }

KERNEL(unrolled_column) {
  float sum = 0;
#pragma unroll
  for (int j = 0; j < 8; ++j) sum += in[(threadIdx.x + j) * (n / 64)];
  out[threadIdx.x] = sum;
}

KERNEL(stencil) {
  int width = n / 32, x = threadIdx.x % 8 + 1, y = threadIdx.x / 8 + 1;
  float sum = 0;
  for (int dy = -1; dy <= 1; ++dy)
    for (int dx = -1; dx <= 1; ++dx) sum += in[(y + dy) * width + x + dx] * (dx + dy + 3);
  out[y * width + x] = sum;
}

KERNEL(tensor_rows) {
  long stride = n / 128, count = n / 32;
  const float *left = in + blockIdx.x * stride * 16 + threadIdx.x % 4 * stride * 2 + threadIdx.x / 4;
  float *right = out + blockIdx.x * stride * 64 + threadIdx.x % 4 * count + threadIdx.x / 4 * stride;
  for (long j = 0; j < count; ++j) right[j] += left[j * stride] * left[j * stride + 1] + left[2 * j];
}

KERNEL(matrix_product) {
  int side = n / 32, row = threadIdx.x / 8 + blockIdx.x * 8, column = threadIdx.x % 8;
  float sum = 0;
  for (int k = 0; k < side; ++k) sum += in[row * side + k] * in[512 + k * side + column];
  out[row * side + column] = sum;
}

KERNEL(long_indices) {
  long i = blockIdx.x * blockDim.x + threadIdx.x, inner = n / 64, outer = n / 128, block = blockIdx.x / (outer - 3);
  out[i] = in[i % inner * 32 + i / inner % outer * 4 + i / (inner * outer) + block];
}
