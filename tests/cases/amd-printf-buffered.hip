// The formats of both files reach the metadata, and only kernels that print get the buffer.
// COMPILE: -mprintf-kind=buffered
// LINK: --arch gfx942 -O{0,3} --rocm-path %sdk/{rocm,ockl20}
// HIDDEN: first printf_buffer
// HIDDEN: second printf_buffer
// HIDDEN: plain
// RUN: first(i32(3)) -> "first 3\nshared 4\n"
// RUN: second(f32(0.5)) -> "second 0.50\nshared 1\n"
#include <hip/hip_runtime.h>
__device__ void report(int x);

extern "C" __global__ void first(int x) { printf("first %d\n", x), report(x + 1); }
extern "C" __global__ void plain(int *p) { *p = blockDim.x; }
//--- other.hip
#include <hip/hip_runtime.h>
__device__ void report(int x) { printf("shared %d\n", x); }
extern "C" __global__ void second(float x) { printf("second %.2f\n", x), report(1); }
