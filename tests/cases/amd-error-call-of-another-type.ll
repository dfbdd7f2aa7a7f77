; LLVM takes a call that disagrees with its callee for unreachable, and the kernel then does nothing.
; LINK: --arch gfx942 -O{0,3} %s fastcc.ll
; RUN: k(i32([0])) -> [5]
; LINK: --arch gfx942 -O{0,3} %s wider.ll
; ERROR: helper(int) is defined in wider.ll as
; ERROR: reached from k (amd-error-call-of-another-type.ll)
target triple = "amdgcn-amd-amdhsa"

declare i32 @_Z6helperi(i32)

define amdgpu_kernel void @k(ptr %p) {
  %v = call i32 @_Z6helperi(i32 5)
  store i32 %v, ptr %p
  ret void
}
;--- fastcc.ll
target triple = "amdgcn-amd-amdhsa"

define fastcc i32 @_Z6helperi(i32 %x) { ret i32 %x }
;--- wider.ll
target triple = "amdgcn-amd-amdhsa"

define double @_Z6helperi(i32 %x, i64 %y) { ret double 1.0 }
