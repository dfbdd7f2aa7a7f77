; Functions of any SDK, with or without attributes, take on the target's, and so are inlined.
; LINK: --arch sm_86
; LACKS: \bcall\b
; HAS: ^\.version 7\.1\n\.target sm_86
; RUN: k(zeros(1, f32), f32(0.5)) ~> [exp((0.5 + 1) * 3)]
target triple = "nvptx64-nvidia-cuda"

declare float @newer(float)
declare float @bare(float)
declare float @__nv_expf(float)

define ptx_kernel void @k(ptr %p, float %x) "target-cpu"="sm_52" "target-features"="+ptx63,+sm_52" {
  %a = call float @newer(float %x)
  %b = call float @bare(float %a)
  %c = call float @__nv_expf(float %b)
  store float %c, ptr %p
  ret void
}
;--- library.ll
target datalayout = "e-i64:64-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-gpulibs"

define float @newer(float %x) "target-cpu"="sm_90" "target-features"="+ptx88,+sm_90" {
  %r = fadd float %x, 1.0
  ret float %r
}

define float @bare(float %x) {
  %r = fmul float %x, 3.0
  ret float %r
}
