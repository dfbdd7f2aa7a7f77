; As with lld, the host can name a link-once variable that is used, unless it is hidden or any copy would do.
; LINK: --arch gfx942
; HAS: GLOBAL +PROTECTED .* visible$
; LACKS: GLOBAL .* (hidden|unused)$
target triple = "amdgcn-amd-amdhsa"
@visible = linkonce_odr protected addrspace(1) global i32 0
@hidden = linkonce_odr hidden addrspace(1) global i32 0
@unused = linkonce_odr protected addrspace(1) global i32 0
define amdgpu_kernel void @k() {
  store i32 1, ptr addrspace(1) @visible
  store i32 1, ptr addrspace(1) @hidden
  ret void
}
