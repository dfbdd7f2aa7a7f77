; What has no meaning on a GPU is refused, and never dropped.
; LINK: --arch gfx942 prologue.ll
; ERROR: prologue.ll: k has prefix or prologue data
; LINK: --arch gfx942 appending.ll
; ERROR: appending.ll: list has appending linkage
; LINK: --arch gfx942 borrowed.ll
; ERROR: undefined symbol: counter
; LINK: --arch gfx942 one.ll two.ll
; ERROR: cell (two.ll) is named by assembly, but another file has a symbol of that name too
;--- prologue.ll
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k() prologue i32 0 { ret void }
;--- appending.ll
target triple = "amdgcn-amd-amdhsa"
@list = appending addrspace(1) global [1 x i32] [i32 1]
;--- borrowed.ll
target triple = "amdgcn-amd-amdhsa"
@counter = available_externally addrspace(1) global i32 0
define amdgpu_kernel void @k() {
  store i32 1, ptr addrspace(1) @counter
  ret void
}
;--- one.ll
target triple = "amdgcn-amd-amdhsa"
@cell = addrspace(1) global i32 1
;--- two.ll
target triple = "amdgcn-amd-amdhsa"
module asm ".data\0A.quad cell\0A.text"
@cell = internal addrspace(1) global i32 2
@llvm.used = appending addrspace(1) global [1 x ptr] [ptr addrspacecast (ptr addrspace(1) @cell to ptr)]
