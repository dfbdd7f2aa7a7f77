// The math options set the reflect keys and the functions' modes together. The defaults are nvcc's.
// LINK: --arch sm_80 -O{0,3}
// HAS: div\.rn\.f32
// HAS: sqrt\.rn\.f32
// LACKS: (add|div|sqrt)\.\S*(ftz|approx|full)
// RUN: k(f32([0, 2**-130, 2, 0, 4, 0, 9, 1])) -> [2**-131, 2**-130, 2, 2, 4, 4, 9, 1]
// LINK: --arch sm_80 -O{0,3} --flush-denormals
// HAS: div\.rn\.ftz\.f32
// HAS: sqrt\.rn\.ftz\.f32
// LACKS: (add|div|sqrt)(\.rn)?\.f32
// RUN: k(f32([1, 2**-130, 2, 0, 4, 0, 9, 1])) -> [0, 2**-130, 2, 2, 4, 4, 9, 1]
// LINK: --arch sm_80
// COMPILE: -fgpu-flush-denormals-to-zero
// HAS: sqrt\.rn\.ftz\.f32
// LINK: --arch sm_80 --no-flush-denormals
// COMPILE: -fgpu-flush-denormals-to-zero
// LACKS: ftz
// LINK: --arch sm_80 --fast-math
// LACKS: (div|sqrt)\.rn
// LINK: --arch sm_80 --reflect __CUDA_FTZ=1
// ERROR: __CUDA_FTZ follows --flush-denormals
extern "C" __global__ void k(float *p) {
  p[0] = p[1] / p[2];
  p[3] = sqrtf(p[4]);
  p[5] = __builtin_sqrtf(p[6]) + p[7];
}
