; The user's definition wins, for the library's own calls and for math intrinsics too.
; LINK: --arch gfx942 -O{0,3} --rocm-path %sdk/{rocm,ockl20}
; RUN: k(zeros(3)) ~> [42, 42, cos(1)]
; RUN: through_library(zeros(1, i64)) -> [7]
target triple = "amdgcn-amd-amdhsa"

declare double @__ocml_sin_f64(double)
declare double @__ocml_cos_f64(double)
declare i64 @__ockl_printf_begin(i64)

define amdgpu_kernel void @k(ptr %p) {
  %a = call double @__ocml_sin_f64(double 1.0)
  %b = call double @llvm.sin.f64(double 1.0)
  %c = call double @__ocml_cos_f64(double 1.0)
  %v0 = insertelement <3 x double> poison, double %a, i32 0
  %v1 = insertelement <3 x double> %v0, double %b, i32 1
  %v2 = insertelement <3 x double> %v1, double %c, i32 2
  store <3 x double> %v2, ptr %p, align 8
  ret void
}

define amdgpu_kernel void @through_library(ptr %p) {
  %v = call i64 @__ockl_printf_begin(i64 0)
  store i64 %v, ptr %p
  ret void
}
;--- own.ll
target triple = "amdgcn-amd-amdhsa"

define double @__ocml_sin_f64(double %x) { ret double 42.0 }

define <2 x i64> @__ockl_hostcall_internal(ptr, i32, i64, i64, i64, i64, i64, i64, i64, i64) {
  ret <2 x i64> <i64 7, i64 0>
}
