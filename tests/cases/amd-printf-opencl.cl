// Clang numbers each file's formats from 1, or with -flto leaves that to the link. All must share one numbering.
// HIDDEN: first printf_buffer
// HIDDEN: second printf_buffer
// HIDDEN: plain
// RUN: first(i32(3)) -> "first: 3\nshared 4\n"
// RUN: second(i64(1 << 40)) -> "second 1099511627776\nshared 1\n"
// RUN: unnumbered(i32(5)) -> "late 5\n"
// LINK: --arch gfx942 -O{0,3}
// LINK: --arch gfx1100
// COMPILE: -O0
// LINK: --arch gfx90a
// COMPILE: -flto
void report(int x);

kernel void first(int x) { printf("first: %d\n", x), report(x + 1); }
kernel void plain(global int *p) { *p = 1; }
//--- other.cl
void report(int x) { printf("shared %d\n", x); }
kernel void second(long x) { printf("second %ld\n", x), report(1); }
//--- late.ll
target triple = "amdgcn-amd-amdhsa"

@format = private addrspace(4) constant [9 x i8] c"late %d\0A\00"
declare i32 @printf(ptr addrspace(4), ...)

define amdgpu_kernel void @unnumbered(i32 %x) {
  call i32 (ptr addrspace(4), ...) @printf(ptr addrspace(4) @format, i32 %x)
  ret void
}
