// What the driver supplies stays undefined, and ptxas agrees.
// LINK: --arch sm_90 -O{0,3}
// HAS: \.extern \.func .*vprintf
// HAS: \.extern \.func .*malloc
// HAS: \.extern \.func .*free
// HAS: \.extern \.func .*__assertfail
// HAS: \.extern \.func .*cudaGraphSetConditional
// HAS: \.extern \.func .*cudaGraphLaunch
// HAS: \.extern \.func .*cudaGraphKernelNodeSetEnabled
// RUN: k(zeros(1, u64), i32(12)) -> "12\n"
// LINK: --arch sm_90 --emit cubin
#include <assert.h>
#include <stdio.h>

extern "C" __global__ void k(int **p, int n) {
  printf("%d\n", n);
  assert(n > 0);
  free(p[0]);
  p[0] = (int *)malloc(n);
}

extern "C" __global__ void graph(cudaGraphConditionalHandle handle, cudaGraphExec_t graph, cudaGraphDeviceNode_t node) {
  cudaGraphSetConditional(handle, 1);
  cudaGraphLaunch(graph, cudaStreamGraphTailLaunch);
  cudaGraphKernelNodeSetEnabled(node, true);
}
