; A function whose assembly defines a symbol is not copied.
; LINK: --arch gfx942
; RUN: first(zeros(1, i32)) -> [7]
; RUN: second(zeros(1, i32)) -> [7]
target triple = "amdgcn-amd-amdhsa"
define internal i32 @marked() noinline {
  %value = call i32 asm sideeffect ".globl mark\0Amark: v_mov_b32 $0, 7", "=v"()
  ret i32 %value
}
define amdgpu_kernel void @first(ptr addrspace(1) %out) {
  %value = call i32 @marked()
  store i32 %value, ptr addrspace(1) %out
  ret void
}
define amdgpu_kernel void @second(ptr addrspace(1) %out) #0 {
  %value = call i32 @marked()
  store i32 %value, ptr addrspace(1) %out
  ret void
}
; Kernels in different modes are never in one unit.
attributes #0 = { "denormal-fp-math-f32"="preserve-sign" }
