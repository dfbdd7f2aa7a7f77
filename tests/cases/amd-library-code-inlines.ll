; Library code takes over the kernel's modes, so no call is left.
; LINK: --arch {gfx942,gfx1100} --rocm-path %sdk/{rocm,ockl20}
; LACKS: s_swappc
; RUN: k(f32([0.5])) ~> [tanh(0.5)]
target triple = "amdgcn-amd-amdhsa"

declare float @__ocml_tanh_f32(float)

define amdgpu_kernel void @k(ptr %p) #0 {
  %x = load float, ptr %p
  %y = call float @__ocml_tanh_f32(float %x)
  store float %y, ptr %p
  ret void
}

attributes #0 = { "amdgpu-ieee"="false" "amdgpu-dx10-clamp"="false" "denormal-fp-math-f32"="preserve-sign,preserve-sign" "frame-pointer"="none" "target-features"="+cumode" }
