; Neither variable is too large alone. gfx950 has room for both.
; LINK: --arch gfx942 -O{0,3}
; ERROR: too much LDS
; ERROR: 80000
; ERROR: 65536
; ERROR: ns::large, of 60000 bytes
; ERROR: reached from tiles(int) (amd-error-too-much-lds.ll)
; ERROR: by way of helper(int) (other.ll)
; LINK: --arch gfx950
; HAS: group_segment_fixed_size: 80000
target triple = "amdgcn-amd-amdhsa"

@small = internal addrspace(3) global [5000 x i32] poison, align 4
declare void @_Z6helperi(i32)

define amdgpu_kernel void @_Z5tilesi(i32 %i) {
  %p = getelementptr i32, ptr addrspace(3) @small, i32 %i
  store volatile i32 1, ptr addrspace(3) %p
  call void @_Z6helperi(i32 %i)
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@_ZN2ns5largeE = internal addrspace(3) global [15000 x i32] poison, align 4

define void @_Z6helperi(i32 %i) noinline {
  %p = getelementptr i32, ptr addrspace(3) @_ZN2ns5largeE, i32 %i
  store volatile i32 1, ptr addrspace(3) %p
  ret void
}
