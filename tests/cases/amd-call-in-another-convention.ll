; LLVM takes a call that disagrees with its callee's convention for unreachable, and the kernel then does nothing.
; LINK: --arch gfx942 -O{0,3}
; RUN: k(i32([0])) -> [5]
target triple = "amdgcn-amd-amdhsa"

declare i32 @helper(i32)

define amdgpu_kernel void @k(ptr %p) {
  %v = call i32 @helper(i32 5)
  store i32 %v, ptr %p
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

define fastcc i32 @helper(i32 %x) { ret i32 %x }
