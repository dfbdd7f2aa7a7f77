; LINK: --arch gfx942 %s other.ll
; ERROR: duplicate symbol: helper(int)
; ERROR: duplicate symbol: ns::table
; ERROR: defined in amd-error-duplicate.ll
; ERROR: defined in other.ll
; LINK: --arch gfx942 %s kinds.ll
; ERROR: ns::table is a variable in amd-error-duplicate.ll, but a function in kinds.ll
; LINK: --arch gfx942 %s kernel.ll
; ERROR: duplicate symbol: k
target triple = "amdgcn-amd-amdhsa"

@_ZN2ns5tableE = addrspace(1) global i32 1
define void @_Z6helperi(i32 %x) { ret void }
define internal amdgpu_kernel void @k() { ret void }
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@_ZN2ns5tableE = addrspace(1) global i32 2
define void @_Z6helperi(i32 %x) { ret void }
;--- kinds.ll
target triple = "amdgcn-amd-amdhsa"

declare void @_ZN2ns5tableE()
define amdgpu_kernel void @calls_data() {
  call void @_ZN2ns5tableE()
  ret void
}
;--- kernel.ll
target triple = "amdgcn-amd-amdhsa"

define internal amdgpu_kernel void @k() { ret void }
