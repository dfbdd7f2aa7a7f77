// Compiled by Debian 12's older clangs, without headers, into clang-N.bc:
//   clang-N -x hip --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc -fgpu-rdc --offload-arch=gfx90a \
//     -O2 -g -fdebug-compilation-dir=. -emit-llvm -c kernels.hip -o clang-N.bc
#define DEVICE __attribute__((device))

extern "C" DEVICE float __ocml_sin_f32(float);
extern "C" DEVICE unsigned long __ockl_get_global_id(unsigned);
struct Pair {
  int a;
  float b;
};
DEVICE int from_new_code(Pair pair, const int *more);

DEVICE int visits;
static DEVICE __attribute__((noinline)) int twice(int x) { return 2 * x; }
DEVICE int (*operation)(int) = twice;

extern "C" __attribute__((global)) void old(float *out, Pair pair) {
  static __attribute__((shared)) int mirror[4];
  int i = __ockl_get_global_id(0);
  mirror[i] = operation(i);
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_atomic_inc32((unsigned *)&visits, 100, __ATOMIC_RELAXED, "agent");
  out[i] = __ocml_sin_f32(pair.b) + from_new_code(pair, &mirror[3 - i]);
}
