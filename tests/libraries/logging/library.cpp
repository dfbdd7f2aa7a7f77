// Diagnostics, on printf and assert.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include <assert.h>
#include <stdio.h>

__device__ void log_value(int value) { printf("value %d\n", value); }
__device__ void expect_positive(int value) { assert(value > 0); }
__device__ int clamp_value(int value) { return value < 0 ? 0 : value; }
