; With its flags taken away, fast code gets the library's functions.
; LINK: --arch gfx942 --no-fast-math
; LACKS: v_sin_f32
; RUN: sine(zeros(1, f32), f32(1e5)) ~> [sin(1e5)]
; RUN: remainder(zeros(1, f32), f32(1e10), f32(3)) -> [fmod(1e10, 3)]
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @sine(ptr addrspace(1) %out, float %x) {
  %value = call fast float @llvm.sin.f32(float %x)
  store float %value, ptr addrspace(1) %out
  ret void
}
define amdgpu_kernel void @remainder(ptr addrspace(1) %out, float %x, float %y) {
  %value = frem fast float %x, %y
  store float %value, ptr addrspace(1) %out
  ret void
}
