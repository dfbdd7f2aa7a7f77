// These intrinsics keep amdgcn's address spaces in generic code.
// LINK: --arch {gfx942,gfx1100} -O{0,3}
// COMPILE: --offload-arch=amdgcnspirv
// RUN: k(zeros(7, i32), i32(1), block=(3, 2), grid=2) -> [1, 0, 0, 1, 3, 2, 6]
#include <hip/hip_runtime.h>
__device__ __noinline__ void classify(int *out, void *p) {
  out[0] = __builtin_amdgcn_is_shared(p), out[1] = __builtin_amdgcn_is_private(p);
}

extern "C" __global__ void k(int *out, int one) {
  __shared__ int shared;
  int own;
  classify(out, one ? &shared : out), classify(out + 2, one ? &own : out);
  out[4] = ((unsigned short *)__builtin_amdgcn_dispatch_ptr())[2];
  out[5] = *(int *)__builtin_amdgcn_implicitarg_ptr();
  out[6] = __builtin_amdgcn_grid_size_x();
}
