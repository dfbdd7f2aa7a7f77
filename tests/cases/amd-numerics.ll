; Each option sets the control constants and the function's modes together. The defaults are hipcc's.
; LINK: --arch gfx942 -O{0,3}
; RUN: constants(zeros(4, i8)) -> [0, 0, 0, 1]
; LINK: --arch gfx942 --fast-math
; RUN: constants(zeros(4, i8)) -> [1, 1, 0, 1]
; LACKS: v_div_fixup
; LINK: --arch gfx942 --fast-math --no-finite-only
; RUN: constants(zeros(4, i8)) -> [1, 0, 0, 1]
; RUN: is_nan(i32([0]), f32(nan)) -> [1]
; LINK: --arch gfx942 --finite-only
; RUN: constants(zeros(4, i8)) -> [0, 1, 0, 1]
; RUN: is_nan(i32([1]), f32(1)) -> [0]
; LACKS: v_cmp_u_f32
; LINK: --arch gfx942 --flush-denormals --emit asm
; HAS: amdhsa_float_denorm_mode_32 0
; LACKS: amdhsa_float_denorm_mode_32 3
; LACKS: amdhsa_float_denorm_mode_16_64 0
; LINK: --arch gfx942 --flush-denormals
; RUN: constants(zeros(4, i8)) -> [0, 0, 1, 1]
; LINK: --arch gfx942 --approx-sqrt
; RUN: constants(zeros(4, i8)) -> [0, 0, 0, 0]
; LINK: --arch gfx942 --approx-sqrt --kernel root --rocm-path %sdk/{rocm,ockl20}
; LACKS: v_fma
; RUN: root(f32([2, 3])) ~> sqrt([2, 3])
; LINK: --arch gfx942 --kernel root
; HAS: v_fma
; LINK: --arch gfx942 --emit asm
; HAS: v_div_fixup
; HAS: v_cmp_u_f32
; LACKS: amdhsa_float_denorm_mode_32 0
target triple = "amdgcn-amd-amdhsa"

@__oclc_unsafe_math_opt = external addrspace(4) constant i8
@__oclc_finite_only_opt = external addrspace(4) constant i8
@__oclc_daz_opt = external addrspace(4) constant i8
@__oclc_correctly_rounded_sqrt32 = external addrspace(4) constant i8
declare float @__ocml_sqrt_f32(float)

define amdgpu_kernel void @constants(ptr %p) {
  %a = load i8, ptr addrspace(4) @__oclc_unsafe_math_opt
  %b = load i8, ptr addrspace(4) @__oclc_finite_only_opt
  %c = load i8, ptr addrspace(4) @__oclc_daz_opt
  %d = load i8, ptr addrspace(4) @__oclc_correctly_rounded_sqrt32
  %v0 = insertelement <4 x i8> poison, i8 %a, i32 0
  %v1 = insertelement <4 x i8> %v0, i8 %b, i32 1
  %v2 = insertelement <4 x i8> %v1, i8 %c, i32 2
  %v3 = insertelement <4 x i8> %v2, i8 %d, i32 3
  store <4 x i8> %v3, ptr %p
  ret void
}

define amdgpu_kernel void @divide(ptr %p, float %x, float %y) {
  %q = fdiv float %x, %y
  store float %q, ptr %p
  ret void
}

define amdgpu_kernel void @is_nan(ptr %p, float %x) {
  %nan = fcmp uno float %x, %x
  %v = zext i1 %nan to i32
  store i32 %v, ptr %p
  ret void
}

define amdgpu_kernel void @root(ptr %p) {
  %x = load float, ptr %p
  %a = call float @llvm.sqrt.f32(float %x)
  store float %a, ptr %p
  %q = getelementptr float, ptr %p, i32 1
  %y = load float, ptr %q
  %b = call float @__ocml_sqrt_f32(float %y)
  store float %b, ptr %q
  ret void
}
