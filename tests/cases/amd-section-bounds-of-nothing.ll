; LINK: --arch gfx942
; RUN: k(ones(1, i64)) -> [0]
target triple = "amdgcn-amd-amdhsa"
@__start_plugins = extern_weak addrspace(1) global i32
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  store ptr addrspace(1) @__start_plugins, ptr addrspace(1) %out
  ret void
}
