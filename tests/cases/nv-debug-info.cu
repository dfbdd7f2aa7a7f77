// Debug info and line tables reach the PTX and the cubin.
// LINK: --arch sm_80 -O{0,3}
// COMPILE: -gline-tables-only
// HAS: ^\s*\.loc\s+1 24
// LINK: --arch sm_80 -O0
// COMPILE: -g -O0
// HAS: ^\.target sm_80, debug
// HAS: \.debug_info
// RUN: k(f32([0.5, 0])) ~> [sin(0.5) ** 2, 0]
// RUN: k(f32([0.5, 0])) ~> [0.5, sin(0.5) ** 2]
// LINK: --arch sm_80 --emit cubin -O0
// COMPILE: -g -O0
// LINK: --arch sm_90 --emit cubin
// COMPILE: -g
// LINK: --arch sm_90 --emit cubin
// COMPILE: -g --cuda-noopt-device-debug
__device__ int counter;
__device__ float other(float);

extern "C" __global__ void k(float *p) {
  __shared__ float tile[32];
  tile[threadIdx.x] = sinf(p[0]);
  __syncthreads();
  p[counter++] = other(tile[0]);
}
//--- other.cu
__device__ __noinline__ float other(float x) { return x * x; }
extern "C" __global__ void second(float *p) { *p = other(*p); }
