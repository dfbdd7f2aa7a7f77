// Clang 22 writes the same generic code whatever an atomic says of its memory, so it may be fine-grained. The float
// addition of gfx90a does nothing there, and must not be chosen unless the code asks for it.
// LINK: --arch gfx90a --kernel {marked,by_header}
// COMPILE: --offload-arch=amdgcnspirv
// HAS: cmpswap
// LACKS: atomic_add_f32
// LINK: --arch gfx90a --kernel unsafe
// COMPILE: --offload-arch=amdgcnspirv
// HAS: global_atomic_add_f32
#include <hip/hip_runtime.h>
extern "C" __global__ void marked(float *p) {
  [[clang::atomic(fine_grained_memory, remote_memory, ignore_denormal_mode)]] {
    __hip_atomic_fetch_add(p, 1.f, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  }
}
extern "C" __global__ void by_header(float *p) { atomicAdd(p, 1.f); }
extern "C" __global__ void unsafe(float *p) {
  __builtin_amdgcn_global_atomic_fadd_f32((__attribute__((address_space(1))) float *)p, 1.f);
}
