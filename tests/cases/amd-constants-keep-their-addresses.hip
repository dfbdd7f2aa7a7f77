// Constants with equal bytes are still two objects.
// LINK: --arch gfx942 -O{0,3}
// RUN: k(zeros(2, i32), i32(1)) -> [0, 1]
#include <hip/hip_runtime.h>
template <class T> __device__ const void *type_id() {
  static const char tag = 0;
  return &tag;
}
extern "C" __global__ void k(int *out, int which) {
  const void *ids[2] = {type_id<int>(), type_id<float>()};
  const void *volatile chosen = ids[which];
  out[0] = chosen == type_id<int>();
  out[1] = chosen == type_id<float>();
}
