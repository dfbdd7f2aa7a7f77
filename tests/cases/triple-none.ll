; A module without a triple is for the vendor that its content shows, or else for the target's.
; Its layout holds: here a pointer to shared memory has four bytes.
; LINK: --arch sm_90 %s neutral.ll
; RUN: k(zeros(3, i32)) -> [0, 7, 0]
; LINK: --arch gfx942 amd.ll neutral.ll
; RUN: k(zeros(1, i32)) -> [7]
; LINK: --arch gfx942 %s
; ERROR: triple-none.ll was compiled for NVIDIA GPUs
; LINK: --arch sm_90 narrow.ll
; ERROR: narrow.ll: it names no target triple, and its data layout is not a GPU's
; LINK: --arch sm_90 partly-short.ll
; ERROR: must all have 32 bits or all 64
target datalayout = "e-p3:32:32-p4:32:32-p5:32:32-p6:32:32-p7:32:32-i64:64-i128:128-v16:16-v32:32-n16:32:64"
declare i32 @seven()
define ptx_kernel void @k(ptr %p) {
  %x = call i32 @seven()
  %second = getelementptr ptr addrspace(3), ptr %p, i32 1
  store i32 %x, ptr %second
  ret void
}
;--- amd.ll
declare i32 @seven()
define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %x = call i32 @seven()
  store i32 %x, ptr addrspace(1) %p
  ret void
}
;--- neutral.ll
define i32 @seven() {
  ret i32 7
}
;--- narrow.ll
target datalayout = "e-p:32:32"
;--- partly-short.ll
target datalayout = "e-p3:32:32-i64:64-n16:32:64"
