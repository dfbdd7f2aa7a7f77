// Draws from each of cuRAND's distributions with each of its pseudo-random generators.
#include <curand_kernel.h>

#define DRAW(generator, name, value)                                              \
  extern "C" __global__ void generator##_##name(unsigned long seed, double *out) { \
    curandState##generator state;                                                 \
    curand_init(seed, threadIdx.x, 0, &state);                                    \
    out[threadIdx.x] = value;                                                     \
  }
#define DRAW_ALL(generator)                                           \
  DRAW(generator, uniform, curand_uniform(&state))                    \
  DRAW(generator, normal, curand_normal(&state))                      \
  DRAW(generator, log_normal, curand_log_normal_double(&state, 0, 1)) \
  DRAW(generator, poisson, curand_poisson(&state, out[0]))

DRAW_ALL(Philox4_32_10_t)
DRAW_ALL(XORWOW)
DRAW_ALL(MRG32k3a)
