// Draws from each of rocRAND's distributions with each of its pseudo-random generators.
#include <hip/hip_runtime.h>
#include <cstring>
#include <rocrand/rocrand_kernel.h>

#define DRAW(generator, name, value)                                              \
  extern "C" __global__ void generator##_##name(unsigned long seed, double *out) { \
    rocrand_state_##generator state;                                              \
    rocrand_init(seed, threadIdx.x, 0, &state);                                   \
    out[threadIdx.x] = value;                                                     \
  }
#define DRAW_ALL(generator)                                            \
  DRAW(generator, uniform, rocrand_uniform(&state))                    \
  DRAW(generator, normal, rocrand_normal(&state))                      \
  DRAW(generator, log_normal, rocrand_log_normal_double(&state, 0, 1)) \
  DRAW(generator, poisson, rocrand_poisson(&state, out[0]))

DRAW_ALL(philox4x32_10)
DRAW_ALL(xorwow)
DRAW_ALL(mrg32k3a)
