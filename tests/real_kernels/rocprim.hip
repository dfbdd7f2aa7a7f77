// A kernel around each of rocPRIM's warp and block algorithms, and the kernels of some device-wide ones.
#include <hip/hip_runtime.h>
#include <chrono>
#include <cstring>
#include <rocprim/rocprim.hpp>

using namespace rocprim;

constexpr unsigned THREADS = 128, ITEMS = 3, WARP = 32;
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS) void

template <class T> struct Items { T values[ITEMS]; };

static __device__ unsigned thread() { return blockIdx.x * THREADS + threadIdx.x; }

KERNEL warp_sum(const int *in, int *out) {
  __shared__ warp_reduce<int, WARP, true>::storage_type storage[THREADS / WARP];
  warp_reduce<int, WARP, true>().reduce(in[thread()], out[thread()], storage[threadIdx.x / WARP]);
}

KERNEL warp_running_sum(const double *in, double *out) {
  __shared__ warp_scan<double, WARP>::storage_type storage[THREADS / WARP];
  warp_scan<double, WARP>().inclusive_scan(in[thread()], out[thread()], storage[threadIdx.x / WARP]);
}

KERNEL warp_running_maximum(const short *in, short *out) {
  __shared__ warp_scan<short, WARP>::storage_type storage[THREADS / WARP];
  warp_scan<short, WARP>().inclusive_scan(in[thread()], out[thread()], storage[threadIdx.x / WARP], maximum<short>());
}

KERNEL warp_order(const float *in, float *out) {
  float key = in[thread()];
  warp_sort<float, WARP>().sort(key);
  out[thread()] = key;
}

KERNEL block_sum(Items<float> *in, float *out) {
  float sum;
  block_reduce<float, THREADS>().reduce(in[thread()].values, sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

KERNEL block_minimum(Items<long> *in, long *out) {
  long least;
  block_reduce<long, THREADS, block_reduce_algorithm::raking_reduce>().reduce(in[thread()].values, least, minimum<long>());
  if (threadIdx.x == 0) out[blockIdx.x] = least;
}

KERNEL block_running_sum(Items<int> *in, Items<int> *out) {
  block_scan<int, THREADS>().inclusive_scan(in[thread()].values, out[thread()].values);
}

KERNEL block_offsets(Items<long> *in, Items<long> *out) {
  block_scan<long, THREADS, block_scan_algorithm::reduce_then_scan>().exclusive_scan(in[thread()].values, out[thread()].values, 0);
}

KERNEL block_radix_order(const Items<float> *in, Items<float> *out) {
  Items<float> keys = in[thread()];
  block_radix_sort<float, THREADS, ITEMS>().sort(keys.values);
  out[thread()] = keys;
}

KERNEL block_radix_ranks(const Items<signed char> *in, Items<int> *out) {
  Items<signed char> keys = in[thread()];
  Items<int> places;
  for (unsigned i = 0; i < ITEMS; ++i) places.values[i] = threadIdx.x * ITEMS + i;
  block_radix_sort<signed char, THREADS, ITEMS, int>().sort_desc(keys.values, places.values);
  out[thread()] = places;
}

KERNEL block_bitonic_order(const int *in, int *out) {
  int key = in[thread()];
  block_sort<int, THREADS>().sort(key);
  out[thread()] = key;
}

KERNEL block_counts(Items<unsigned char> *in, unsigned *out) {
  __shared__ unsigned counts[THREADS];
  block_histogram<unsigned char, THREADS, ITEMS, THREADS>().histogram(in[thread()].values, counts);
  __syncthreads();
  out[thread()] = counts[threadIdx.x];
}

KERNEL block_transpose(const Items<short> *in, Items<short> *out) {
  block_exchange<short, THREADS, ITEMS>().blocked_to_striped(in[thread()].values, out[thread()].values);
}

// This is never called. It has the library instantiate its own kernels.
void device_wide(void *scratch, size_t &bytes, int *in, int *out, size_t size) {
  reduce(scratch, bytes, in, out, size, plus<int>());
  inclusive_scan(scratch, bytes, in, out, size, plus<int>());
  transform(in, out, size, identity<int>());
}
