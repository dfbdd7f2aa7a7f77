// Kernels whose speed depends on inlining across files. With -DCALLEES this is the other file.
// Each takes (in, out, n) and runs on 2 blocks of 64.
#include <hip/hip_runtime.h>

struct View {
  const float *data;
  int stride, size;
};
struct Moments {
  float sum, squares;
};
__device__ float at(const View &view, int index);
__device__ void add(Moments &moments, float value);
__device__ float polynomial(const float *coefficients, int degree, float x);
__device__ float activate(int kind, float x);
__device__ void fill(float *values, int count, float value);

#ifdef CALLEES
__device__ float at(const View &view, int index) { return index < view.size ? view.data[index * view.stride] : 0; }
__device__ void add(Moments &moments, float value) { moments.sum += value, moments.squares += value * value; }
__device__ float polynomial(const float *coefficients, int degree, float x) {
  float sum = 0;
  for (int i = degree; i >= 0; --i) sum = sum * x + coefficients[i];
  return sum;
}
__device__ float activate(int kind, float x) { return kind == 0 ? fmaxf(x, 0) : kind == 1 ? tanhf(x) : erff(x); }
__device__ void fill(float *values, int count, float value) {
  for (int i = 0; i < count; ++i) values[i] = value + i;
}
#else
#define KERNEL(name) extern "C" __global__ void name(const float *in, float *out, int n)

KERNEL(moments) {
  View view{in + threadIdx.x, 2, n / 32};
  Moments moments{};
  for (int i = 0; i < view.size; ++i) add(moments, at(view, i));
  out[threadIdx.x] = moments.squares - moments.sum;
}

KERNEL(known_coefficients) {
  const float coefficients[] = {1, 0.5f, 0.25f, 0, 2, 3};
  out[threadIdx.x] = polynomial(coefficients, 5, in[threadIdx.x]);
}

KERNEL(known_kind) {
  for (int i = threadIdx.x; i < n; i += 64) out[i] = activate(1, in[i]) + activate(0, in[i] - 1);
}

KERNEL(invariant_kind) {
  for (int i = threadIdx.x; i < n; i += 64) out[i] = activate(n % 3, in[i]);
}

KERNEL(local_array) {
  float values[8], sum = 0;
  fill(values, 8, in[threadIdx.x]);
  for (float value : values) sum += value * value;
  out[threadIdx.x] = sum;
}
#endif
