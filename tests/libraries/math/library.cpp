// Activation functions, on the vendors' math libraries.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

__device__ float gelu(float x) { return 0.5f * x * (1.0f + erff(x * 0.70710678f)); }
__device__ float mish(float x) { return x * tanhf(log1pf(expf(x))); }
