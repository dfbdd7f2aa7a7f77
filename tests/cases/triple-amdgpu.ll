; The sub-architecture of an `amdgpu` triple names the processor.
; LINK: --arch gfx942 %s
; RUN: k(zeros(1, i32)) -> [1]
; LINK: --arch gfx1100 %s
; ERROR: was compiled for gfx942, but the target is gfx1100
; LINK: --arch gfx942 unknown.ll
; ERROR: unknown.ll: it is for amdgpu9.99, which is none of the processors
target triple = "amdgpu9.42-amd-amdhsa"
define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  store i32 1, ptr addrspace(1) %p
  ret void
}
;--- unknown.ll
target triple = "amdgpu9.99-amd-amdhsa"
