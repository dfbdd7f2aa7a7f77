; The function claims the feature, on which LLVM 22 crashes. It is an error only while a kernel reaches the code.
; LINK: --arch gfx1100 -O{0,3} %s reaches.ll
; ERROR: gfx1100 lacks __builtin_amdgcn_mfma_f32_4x4x1f32, which needs mai-insts
; ERROR: reached from gemm(float*) (reaches.ll)
; ERROR: by way of multiply(float*) (amd-error-instruction-lacking.ll)
; LINK: --arch gfx942 %s reaches.ll
; HAS: v_mfma
; LINK: --arch gfx1100 -O{0,3} %s guarded.ll
; RUN: k(i32([0])) -> [1]
; LINK: --arch gfx942 -O{0,3} assembly.ll
; ERROR: v_dual_mov_b32
; ERROR: reached from k (assembly.ll)
; ERROR: by way of helper() (assembly.ll)
; LINK: --arch gfx942 -O{0,3} wide.ll
; ERROR: no floating-point arithmetic wider than double
; ERROR: reached from k (wide.ll)
; ERROR: by way of helper(long double*) (wide.ll)
target triple = "amdgcn-amd-amdhsa"

define void @_Z8multiplyPf(ptr %p) "target-features"="+mai-insts" {
  %v = call <4 x float> @llvm.amdgcn.mfma.f32.4x4x1f32(float 1.0, float 2.0, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)
  store <4 x float> %v, ptr %p
  ret void
}
;--- reaches.ll
target triple = "amdgcn-amd-amdhsa"

declare void @_Z8multiplyPf(ptr)

define amdgpu_kernel void @_Z4gemmPf(ptr %p) {
  call void @_Z8multiplyPf(ptr %p)
  ret void
}
;--- guarded.ll
target triple = "amdgcn-amd-amdhsa"

@__oclc_ISA_version = external addrspace(4) constant i32
declare void @_Z8multiplyPf(ptr)

define amdgpu_kernel void @k(ptr %p) {
  %isa = load i32, ptr addrspace(4) @__oclc_ISA_version
  %has = icmp eq i32 %isa, 9402
  br i1 %has, label %fast, label %plain
fast:
  call void @_Z8multiplyPf(ptr %p)
  ret void
plain:
  store i32 1, ptr %p
  ret void
}
;--- assembly.ll
target triple = "amdgcn-amd-amdhsa"

define void @_Z6helperv() {
  call void asm sideeffect "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, v2", ""()
  ret void
}

define amdgpu_kernel void @k() {
  call void @_Z6helperv()
  ret void
}
;--- wide.ll
target triple = "amdgcn-amd-amdhsa"

define void @_Z6helperPe(ptr %p) {
  %x = load fp128, ptr %p
  %y = fdiv fp128 %x, 0xL00000000000000004000800000000000
  store fp128 %y, ptr %p
  ret void
}

define amdgpu_kernel void @k(ptr %p) {
  call void @_Z6helperPe(ptr %p)
  ret void
}
