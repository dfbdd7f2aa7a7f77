// A block's kernel names its runtime handle only in metadata, and the runtime finds the handle by that name.
// LINK: --arch gfx942 -O{0,3}
// HAS: \.device_enqueue_symbol: +\S+runtime\.handle
// HAS: OBJECT +GLOBAL .*runtime\.handle$
// HAS: hidden_default_queue
kernel void parent(global int *p) {
  enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_1D(1), ^{ p[0] = 1; });
}
