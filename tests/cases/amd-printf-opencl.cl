// LLVM numbers each module's formats from 1; here all files share one numbering.
// LINK: --arch gfx942 -O{0,3}
// HIDDEN: first printf_buffer
// HIDDEN: second printf_buffer
// HIDDEN: plain
// RUN: first(i32(3)) -> "first: 3\nshared 4\n"
// RUN: second(i64(1 << 40)) -> "second 1099511627776\nshared 1\n"
void report(int x);

kernel void first(int x) { printf("first: %d\n", x), report(x + 1); }
kernel void plain(global int *p) { *p = 1; }
//--- other.cl
void report(int x) { printf("shared %d\n", x); }
kernel void second(long x) { printf("second %ld\n", x), report(1); }
