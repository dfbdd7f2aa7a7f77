; The back end would crash on it.
; LINK: --arch gfx942 -O{0,3}
; ERROR: gfx942 has no stack frames for llvm.frameaddress to find
; ERROR: reached from k
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %frame = call ptr @llvm.frameaddress.p0(i32 0)
  store ptr %frame, ptr addrspace(1) %out
  ret void
}
