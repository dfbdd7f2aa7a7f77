// Kernels for what kernels.hip leaves out. test_ptx_execution.py holds the expected result of each.
#include <assert.h>
#include <cooperative_groups.h>
#include <stdio.h>

#define KERNEL extern "C" __global__ void
#define NOINLINE __device__ __attribute__((noinline))

struct Mixed {
  char tag;
  short pair[2];
  double weight;
  int values[5];
};

struct Colour {
  char red, green, blue;
};

NOINLINE Mixed bump(Mixed copy, int index) {
  copy.values[index] += copy.tag + copy.pair[index & 1];
  copy.weight *= 2;
  return copy;
}

NOINLINE Colour rotate(Colour it) { return {it.green, it.blue, it.red}; }
NOINLINE int read_through(const Mixed *it, int index) { return it->values[index]; }

KERNEL structs(int *out, Mixed given, const __grid_constant__ Mixed fixed) {
  int i = threadIdx.x;
  Mixed changed = bump(given, i);
  out[i] = changed.values[i] + given.values[i] + changed.weight + read_through(&fixed, 4 - i);
  out[i] += rotate({1, (char)-i, 3}).red;
}

__device__ int numbers[4] = {10, 20, 30, 40};
__constant__ int fixed_numbers[2] = {50, 60};
__device__ const int *pointers[2] = {&numbers[2], &fixed_numbers[1]};
__device__ struct __attribute__((packed)) {
  char before;
  int *pointer;
} unaligned = {1, &numbers[3]};

NOINLINE int describe(const int *it) {
  return 10 * *it + __isShared(it) + 2 * __isConstant(it) + 3 * __isLocal(it) + 4 * __isGlobal(it);
}

KERNEL spaces(int *out, int n) {
  __shared__ int common;
  int own = n + 1, *variable = (int *)__builtin_alloca(4 * n);
  common = n;
  variable[n - 1] = n + 2;
  const int *all[] = {pointers[0], pointers[1], unaligned.pointer, &common, &own, &variable[n - 1]};
  for (int i = 0; i < 6; ++i) out[i] = describe(all[i]);
}

KERNEL lanes(const int *in, int (*out)[64]) {
  int i = threadIdx.x, x = in[i];
  out[0][i] = __shfl_up_sync(~0u, x, 3, 8);
  out[1][i] = __shfl_down_sync(~0u, x, 5, 16);
  out[2][i] = __shfl_sync(~0u, x, 6, 4);
  out[3][i] = __ballot_sync(~0u, x > 0);
  out[4][i] = __match_any_sync(~0u, x & 3);
  out[5][i] = __reduce_min_sync(~0u, x);
  out[6][i] = __syncthreads_count(x > 0);
  out[7][i] = i & 1 ? __reduce_add_sync(0xAAAAAAAA, x) : __any_sync(0x55555555, i == 32);
  if (x > 0) out[8][i] = cooperative_groups::coalesced_threads().size();
}

// Every thread but the last must wait for one that has not yet started.
KERNEL relay(volatile int *turn, int *out) {
  while (*turn != threadIdx.x) __nanosleep(10);
  out[threadIdx.x] = atomicInc((unsigned *)&turn[1], 4);
  *turn = threadIdx.x - 1;
}

KERNEL wide(const unsigned __int128 *in, unsigned __int128 *out) {
  unsigned __int128 a = in[2 * threadIdx.x], b = in[2 * threadIdx.x + 1], *to = out + 4 * threadIdx.x;
  to[0] = a + b;
  to[1] = a - b;
  to[2] = a * b;
  to[3] = a / (b >> 40);
}

__device__ int *kept;

KERNEL allocate(int n) {
  kept = (int *)malloc(4 * n);
  for (int i = 0; i < n; ++i) kept[i] = i * i;
}

KERNEL release(int *out, int index) {
  assert(index >= 0);
  *out = kept[index];
  free(kept);
}

KERNEL formats(int n) {
  printf("%c|%5d|%lld|%#x|%-4s|%.1e|%u%%\n", 'a' + n, -n, (long long)n << 40, n, "ab", n / 8., -n);
}
