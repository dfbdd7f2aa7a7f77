; Of two alignments for one dynamic array, the stricter holds.
; LINK: --arch gfx942
; RUN: wide(zeros(1, i32), shared_bytes=16) -> [1024]
target triple = "amdgcn-amd-amdhsa"
@dynamic = external addrspace(3) global [0 x i8], align 4
define amdgpu_kernel void @narrow(ptr addrspace(1) %out) {
  %value = load volatile i32, ptr addrspace(3) @dynamic
  store i32 %value, ptr addrspace(1) %out
  ret void
}
;--- wide.ll
target triple = "amdgcn-amd-amdhsa"
@dynamic = external addrspace(3) global [0 x i8], align 1024
@flag = internal addrspace(3) global i32 poison, align 4
define amdgpu_kernel void @wide(ptr addrspace(1) %out) {
  store volatile i32 1, ptr addrspace(3) @flag
  store i32 ptrtoint (ptr addrspace(3) @dynamic to i32), ptr addrspace(1) %out
  ret void
}
