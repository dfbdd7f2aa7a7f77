; PTX has no sections. A null bound would hide the member.
; LINK: --arch sm_80
; ERROR: undefined symbol: __start_plugins
target triple = "nvptx64-nvidia-cuda"
@a = addrspace(1) constant i32 11, section "plugins"
@__start_plugins = extern_weak addrspace(1) global i32
define ptx_kernel void @k(ptr %out) {
  store ptr addrspace(1) @__start_plugins, ptr %out
  ret void
}
