// ggml's dot products of quantised rows. Its own kernels for them, in mmvq.cu, take too long to compile for a test.
#include "vecdotq.cuh"

// Each group of 32 work-items multiplies a row of 256 weights, in blocks of SIZE, with a vector in blocks of 32.
// A call covers STEP of the WORDS words of a block.
#define ROW_TIMES_VECTOR(type, SIZE, WORDS, STEP)                                                          \
  extern "C" __global__ void dot_##type(const void *rows, const block_q8_1 *vector, float *out) {          \
    constexpr int blocks = 256 / SIZE, calls = WORDS / STEP;                                               \
    float sum = 0;                                                                                         \
    for (int i = threadIdx.x; i < blocks * calls; i += 32) {                                               \
      int block = i / calls, word = i % calls * STEP;                                                      \
      sum += vec_dot_##type##_q8_1(rows, vector + block * SIZE / 32, blockIdx.x * blocks + block, word);   \
    }                                                                                                      \
    out[blockIdx.x] = warp_reduce_sum<32>(sum);                                                            \
  }

ROW_TIMES_VECTOR(q4_0, QK4_0, QI4_0, VDR_Q4_0_Q8_1_MMVQ)
ROW_TIMES_VECTOR(q8_0, QK8_0, QI8_0, VDR_Q8_0_Q8_1_MMVQ)
ROW_TIMES_VECTOR(iq4_nl, QK4_NL, QI4_NL, VDR_IQ4_NL_Q8_1_MMVQ)
ROW_TIMES_VECTOR(q4_K, QK_K, QI4_K, VDR_Q4_K_Q8_1_MMVQ)
ROW_TIMES_VECTOR(q6_K, QK_K, QI6_K, VDR_Q6_K_Q8_1_MMVQ)
