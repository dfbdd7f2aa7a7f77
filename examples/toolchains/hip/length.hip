#include <hip/hip_runtime.h>

__device__ float length(float x, float y) { return hypotf(x, y); }
