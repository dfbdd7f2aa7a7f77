; Of two alignments for one dynamic array, the stricter holds.
; LINK: --arch sm_80
; HAS: \.extern \.shared \.align 1024 \.b8 dynamic
; LACKS: \.align 4 \.b8 dynamic
target triple = "nvptx64-nvidia-cuda"
@dynamic = external addrspace(3) global [0 x i8], align 4
define ptx_kernel void @narrow(ptr addrspace(1) %out) {
  %value = load volatile i32, ptr addrspace(3) @dynamic
  store i32 %value, ptr addrspace(1) %out
  ret void
}
;--- wide.ll
target triple = "nvptx64-nvidia-cuda"
@dynamic = external addrspace(3) global [0 x i8], align 1024
@flag = internal addrspace(3) global i32 poison, align 4
define ptx_kernel void @wide(ptr addrspace(1) %out) {
  store volatile i32 1, ptr addrspace(3) @flag
  store i32 ptrtoint (ptr addrspace(3) @dynamic to i32), ptr addrspace(1) %out
  ret void
}
