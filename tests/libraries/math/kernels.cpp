#define KERNEL extern "C" __attribute__((global))
__attribute__((device)) float gelu(float x);
__attribute__((device)) float mish(float x);

KERNEL void apply_gelu(float *data, int count) {
  for (int i = 0; i < count; i++) data[i] = gelu(data[i]);
}

KERNEL void apply_mish(float *data, int count) {
  for (int i = 0; i < count; i++) data[i] = mish(data[i]);
}
