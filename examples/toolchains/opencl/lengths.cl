kernel void lengths(global const float *x, global const float *y, global float *out) {
  size_t i = get_global_id(0);
  out[i] = hypot(x[i], y[i]);
}
