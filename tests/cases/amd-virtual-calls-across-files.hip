// An object made by one kernel is called by a kernel of another file. Its method uses LDS and a variable.
// LINK: --arch {gfx942,gfx1201} -O{0,3}
// RUN: make(i32(5))
// RUN: use(zeros(4, i32), block=4) -> [8, 7, 6, 5]
// RUN: count(i32([0])) -> [4]
#include <hip/hip_runtime.h>
#include <new>
struct Shape {
  virtual __device__ int area() = 0;
};
__device__ Shape *shape;
__device__ int calls;
static __device__ long storage[2];

struct Mirror : Shape {
  int base;
  __device__ Mirror(int base) : base(base) {}
  __device__ int area() override {
    __shared__ int values[4];
    values[threadIdx.x] = base + threadIdx.x;
    __syncthreads();
    atomicAdd(&calls, 1);
    return values[3 - threadIdx.x];
  }
};

extern "C" __global__ void make(int base) { shape = new (storage) Mirror(base); }
//--- other.hip
#include <hip/hip_runtime.h>
struct Shape {
  virtual __device__ int area() = 0;
};
extern __device__ Shape *shape;
extern __device__ int calls;

extern "C" __global__ void use(int *out) { out[threadIdx.x] = shape->area(); }
extern "C" __global__ void count(int *out) { *out = calls; }
