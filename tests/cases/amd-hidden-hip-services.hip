// Each kernel asks for what it uses, though they share a file. What the link finds dead takes its buffer with it.
// COMPILE: -O2
// HIDDEN: prints hostcall_buffer
// HIDDEN: asserts hostcall_buffer
// HIDDEN: allocates hostcall_buffer heap_v1
// HIDDEN: synchronizes multigrid_sync_arg
// HIDDEN: plain
// RUN: prints(i32(7)) -> "value 7\n"
// LINK: --arch gfx942 --rocm-path %sdk/{rocm,ockl20}
// HIDDEN: silenced
// LINK: --arch gfx1100 -O0
// HIDDEN: silenced hostcall_buffer
#include <hip/hip_runtime.h>
#include <cassert>
extern "C" __device__ void __ockl_grid_sync();
__device__ bool is_verbose();

extern "C" __global__ void prints(int x) { printf("value %d\n", x); }
extern "C" __global__ void asserts(int x) { assert(x > 0); }
extern "C" __global__ void allocates(void **p) { *p = malloc(8); }
extern "C" __global__ void synchronizes() { __ockl_grid_sync(); }
extern "C" __global__ void plain(int *p) { p[blockIdx.x * blockDim.x + threadIdx.x] = gridDim.x; }
extern "C" __global__ void silenced(int x) {
  if (is_verbose()) printf("value %d\n", x);
}
//--- settings.hip
#include <hip/hip_runtime.h>
__device__ bool is_verbose() { return false; }
