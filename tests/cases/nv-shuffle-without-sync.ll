; PTX 6.4 drops this instruction for sm_70 and later, so no newer version is taken for speed.
; LINK: --arch sm_75
; HAS: ^\.version 6\.3
target triple = "nvptx64-nvidia-cuda"

define ptx_kernel void @k(ptr %p, half %x) {
  %v = call i32 @llvm.nvvm.shfl.down.i32(i32 1, i32 1, i32 31)
  store volatile i32 %v, ptr %p
  %a = call half @llvm.fabs(half %x)
  store volatile half %a, ptr %p
  ret void
}
