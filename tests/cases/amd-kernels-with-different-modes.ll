; Function pointers put both kernels into one unit. The library must not flush for the one that keeps denormals.
; LINK: --arch gfx942 -O{0,3}
; RUN: keeps(f32([1e-40])) ~> [log(f32(1e-40))]
; LINK: --arch gfx942 --emit ll
; LACKS: call .*@__ocml
target triple = "amdgcn-amd-amdhsa"

declare float @__ocml_log_f32(float)

define amdgpu_kernel void @flushes(ptr %p, ptr %f) "denormal-fp-math-f32"="preserve-sign,preserve-sign" {
  %x = call float %f()
  %y = call float @__ocml_log_f32(float %x)
  store float %y, ptr %p
  ret void
}

define amdgpu_kernel void @keeps(ptr %p) {
  %x = load float, ptr %p
  %y = call float @__ocml_log_f32(float %x)
  store float %y, ptr %p
  store ptr @target, ptr addrspace(1) @slot
  ret void
}

@slot = addrspace(1) global ptr null
define internal float @target() { ret float 1.0 }
