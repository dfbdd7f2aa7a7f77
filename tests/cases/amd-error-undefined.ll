; LINK: --arch gfx942 -O{0,3}
; ERROR: undefined symbol: ns::missing(int)
; ERROR: undefined symbol: ns::table
; ERROR: reached from scale(float*) (amd-error-undefined.ll)
; ERROR: by way of helper(int) (other.ll)
target triple = "amdgcn-amd-amdhsa"

declare void @_Z6helperi(i32)

define amdgpu_kernel void @_Z5scalePf(ptr %p) {
  call void @_Z6helperi(i32 1)
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@_ZN2ns5tableE = external addrspace(1) global i32
declare void @_ZN2ns7missingEi(i32)

define void @_Z6helperi(i32 %x) {
  %v = load i32, ptr addrspace(1) @_ZN2ns5tableE
  call void @_ZN2ns7missingEi(i32 %v)
  ret void
}
