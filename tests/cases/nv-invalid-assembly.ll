; PTX that ptxas would refuse for its structure is not written.
; LINK: --arch sm_80 unknown.ll
; ERROR: in `k`: `nowhere` is not declared before its use
; LINK: --arch sm_80 label.ll
; ERROR: in `k`: `again` is defined twice
; LINK: --arch sm_75 newer.ll
; ERROR: in `k`: sm_75 lacks .L2::256B, which needs sm_80
; LINK: --arch sm_80 --ptx-version 7.0 newer.ll
; ERROR: in `k`: .L2::256B needs PTX 7.4, not 7.0
; LINK: --arch sm_80 newer.ll
; HAS: ^\.version 7\.4
; LINK: --arch sm_80 --emit {ptx,cubin} undefined.ll
; ERROR: undefined symbol: missing
; ERROR: undefined.ll
;--- unknown.ll
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k() {
  call void asm sideeffect "st.global.u32 [nowhere], 1;", ""()
  ret void
}
;--- label.ll
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k() {
  call void asm sideeffect "again: membar.gl;", ""()
  call void asm sideeffect "again: membar.gl;", ""()
  ret void
}
;--- newer.ll
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %p) {
  %v = call i32 asm "ld.global.L2::256B.u32 $0, [$1];", "=r,l"(ptr %p)
  store i32 %v, ptr %p
  ret void
}
;--- undefined.ll
target triple = "nvptx64-nvidia-cuda"
module asm ".global .u32 present;"
@missing = external addrspace(1) global i32
define ptx_kernel void @k() {
  store i32 1, ptr addrspace(1) @missing
  ret void
}
