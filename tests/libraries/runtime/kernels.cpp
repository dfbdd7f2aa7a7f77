#define KERNEL extern "C" __attribute__((global))
__attribute__((device)) void rt_post(int message);
__attribute__((device)) int rt_group_size();

KERNEL void notify(int message) { rt_post(message); }
KERNEL void measure(int *size) { *size = rt_group_size(); }
