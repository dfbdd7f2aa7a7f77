// Nothing has optimised this, so every value goes through a local.
// COMPILE: -O0
// LINK: --arch gfx942 -O{0,3}
// HIDDEN: prints hostcall_buffer
// HIDDEN: own_runtime heap_v1
// HIDDEN: plain
// RUN: plain(zeros(4, i32), grid=2, block=2) -> [2, 2, 2, 2]
#include <hip/hip_runtime.h>

struct Arguments {
  const long *base;
  __device__ Arguments() : base((const long *)__builtin_amdgcn_implicitarg_ptr()) {}
  __device__ long operator[](int index) const { return base[index]; }
};

extern "C" __global__ void prints(int x) { printf("value %d\n", x); }
extern "C" __global__ void own_runtime(long *p) { *p = Arguments()[12]; }
extern "C" __global__ void plain(int *p) { p[blockIdx.x * blockDim.x + threadIdx.x] = gridDim.x; }
