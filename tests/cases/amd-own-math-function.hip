// A user's math function beats the library's, but the intrinsic inside it must not call it back.
// LINK: --arch gfx942 -O{0,3}
// RUN: k(f64([0, 1])) ~> [e + 1, 1]
#include <hip/hip_runtime.h>
__device__ __noinline__ double inner(double x) { return __builtin_exp(x); }
extern "C" __device__ double __ocml_exp_f64(double x) { return inner(x) + 1; }
extern "C" __global__ void k(double *p) { p[0] = exp(p[1]); }
