// LDS and private pointers have 8 bytes in generic code and 4 on the GPU. What the front end folded must hold.
// LINK: --arch {gfx942,gfx1100} -O{0,3}
// COMPILE: --offload-arch=amdgcnspirv
// RUN: sizes(zeros(4, i32)) -> [24, 8, 16, 32]
// RUN: in_structs(zeros(4, i32), i32(1)) -> [11, 22, 33, 7]
// RUN: in_arrays(zeros(2, i32), i32(2)) -> [2, 3]
// RUN: nulls(zeros(8, i32), i32(0)) -> [1, 1, 1, 1, 1, 0, 1, 0]
// RUN: exchanged(zeros(4, i32)) -> [1, 5, 1, 6]
#include <hip/hip_runtime.h>
typedef __attribute__((address_space(3))) int *Lds;
typedef __attribute__((opencl_private)) int *Private;
struct Mixed { char tag; Lds lds; int after; };
struct Small { Lds lds; };
struct Large { Lds many[20]; int last; };
__device__ Mixed untouched[2];
__device__ Mixed initialized[2] = {{1, nullptr, 2}, {3, nullptr, 7}};

extern "C" __global__ void sizes(int *out) {
  Mixed m;
  Lds four[4];
  out[0] = sizeof m, out[1] = (char *)&m.lds - (char *)&m, out[2] = (char *)&m.after - (char *)&m;
  out[3] = (char *)&four[4] - (char *)&four[0];
}

__device__ __noinline__ Mixed pass(Mixed m, Small s) { return {m.tag, s.lds, m.after + *m.lds}; }
__device__ __noinline__ Large pass(Large l) { return l.last++, l; }

extern "C" __global__ void in_structs(int *out, int one) {
  __shared__ int cells[2];
  cells[0] = 10, cells[1] = 22;
  Mixed all[2] = {}, copy;
  all[one] = pass(Mixed{0, (Lds)&cells[0], 1}, Small{(Lds)&cells[1]});
  __builtin_memcpy(&copy, (char *)all + 24, 24);
  Large large = {};
  large.many[19] = copy.lds, large.last = 10;
  large = pass(large);
  out[0] = copy.after, out[1] = *copy.lds, out[2] = *large.many[18 + one] + large.last, out[3] = initialized[one].after;
}

extern "C" __global__ void in_arrays(int *out, int two) {
  __shared__ int cells[4];
  int locals[4] = {1, 2, 3, 4};
  Lds shared[4];
  Private own[4];
  for (int i = 0; i < 4; i++) cells[i] = i, shared[i] = (Lds)&cells[i], own[i] = (Private)&locals[i];
  out[0] = **(Lds *)((char *)shared + 8 * two), out[1] = **(Private *)((char *)own + 8 * two);
}

extern "C" __global__ void nulls(int *out, int zero) {
  __shared__ int first;
  Large cleared = {};
  Lds none = nullptr, at_address_zero = (Lds)&first;
  out[0] = !untouched[zero].lds, out[1] = !initialized[zero].lds, out[2] = !cleared.many[zero];
  out[3] = !none, out[4] = !(int *)cleared.many[zero], out[5] = !at_address_zero;
  out[6] = untouched[zero].lds == none;
  untouched[1].lds = at_address_zero;
  out[7] = !untouched[1 + zero].lds;
}

__device__ Lds slot;
extern "C" __global__ void exchanged(int *out) {
  __shared__ int cells[2];
  cells[0] = 5, cells[1] = 6;
  Lds expected = nullptr;
  out[0] = __atomic_compare_exchange_n(&slot, &expected, (Lds)&cells[0], false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  out[1] = *__atomic_exchange_n(&slot, (Lds)&cells[1], __ATOMIC_RELAXED);
  out[2] = slot == (Lds)&cells[1], out[3] = *__atomic_load_n(&slot, __ATOMIC_RELAXED);
}
