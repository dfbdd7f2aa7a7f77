#define KERNEL extern "C" __attribute__((global))
__attribute__((device)) int generation();
__attribute__((device)) void pause();

KERNEL void identify(int *out) { *out = generation(); }
KERNEL void idle() { pause(); }
