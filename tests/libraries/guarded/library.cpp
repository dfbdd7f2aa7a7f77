// Code that asks which GPU it is on. Each guarded branch is one that other GPUs cannot compile, or must not pay for.
#define DEVICE __attribute__((device))

#ifdef __HIP__
extern "C" __attribute__((constant)) const int __oclc_ISA_version;
extern "C" DEVICE unsigned long __ockl_printf_begin(unsigned long version);

DEVICE int generation() { return __oclc_ISA_version / 1000; }

DEVICE void pause() {
  if (__oclc_ISA_version >= 10000) asm volatile("s_version 0");
  // Only gfx90a reports to the host.
  else if (__oclc_ISA_version == 9010) __ockl_printf_begin(0);
}
#else
DEVICE int generation() { return __nvvm_reflect("__CUDA_ARCH") / 100; }

DEVICE void pause() {
  if (__nvvm_reflect("__CUDA_ARCH") >= 900) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;");
}
#endif
