// As with lld, the block's size is read once for a wave, and not by each lane.
// LINK: --arch gfx{942,1100}
// LACKS: global_load
// RUN: k(zeros(1, i32), block=(2, 3, 4)) -> [24]
#include <hip/hip_runtime.h>

extern "C" __global__ void k(int *out) { *out = blockDim.x * blockDim.y * blockDim.z; }
