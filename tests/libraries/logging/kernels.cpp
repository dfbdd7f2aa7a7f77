#define KERNEL extern "C" __attribute__((global))
__attribute__((device)) void log_value(int value);
__attribute__((device)) void expect_positive(int value);
__attribute__((device)) int clamp_value(int value);

KERNEL void clamp(int *data) { data[0] = clamp_value(data[0]); }
KERNEL void debug_dump(int *data) { log_value(data[0]); }
KERNEL void debug_verify(int *data) { expect_positive(data[0]); }
