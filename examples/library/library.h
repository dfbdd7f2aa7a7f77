// What the library's files share. Each is compiled on its own, and the linker joins them.
#pragma once
#include <hip/hip_runtime.h>

constexpr int MAX_THREADS = 256;

// activations.hip
__device__ float gelu(float x);
__device__ float softplus(float x);

// reductions.hip. Every thread of the block calls these, and gets the result. The block's size is a power of two.
__device__ float block_sum(float value);
__device__ float block_max(float value);
