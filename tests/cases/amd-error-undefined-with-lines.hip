// With debug info, each step of the path has its line, through a pointer too.
// COMPILE: -g
// LINK: --arch gfx942
// ERROR: undefined symbol: missing(int)
// ERROR: by way of
// ERROR: callback(int) (amd-error-undefined-with-lines.hip) at
// ERROR: source.cpp:11
#include <hip/hip_runtime.h>
__device__ int missing(int);

static __device__ int callback(int x) { return missing(x) + 1; }
extern "C" __global__ void k(int (**slot)(int)) { *slot = callback; }
