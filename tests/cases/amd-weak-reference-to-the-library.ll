; A weak reference that comes first does not hide the library's function from a strong one.
; LINK: --arch gfx942
; RUN: strong(f32([4])) -> [2]
target triple = "amdgcn-amd-amdhsa"
declare extern_weak float @__ocml_sqrt_f32(float)
define amdgpu_kernel void @weak(ptr addrspace(1) %p) {
  store ptr @__ocml_sqrt_f32, ptr addrspace(1) %p
  ret void
}
;--- strong.ll
target triple = "amdgcn-amd-amdhsa"
declare float @__ocml_sqrt_f32(float)
define amdgpu_kernel void @strong(ptr addrspace(1) %p) {
  %x = load float, ptr addrspace(1) %p
  %root = call float @__ocml_sqrt_f32(float %x)
  store float %root, ptr addrspace(1) %p
  ret void
}
