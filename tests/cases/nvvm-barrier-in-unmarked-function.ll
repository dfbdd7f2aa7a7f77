; Numba does not mark the callers of a barrier `convergent`. The call must not be copied into both arms of the branch.
; LINK: --arch sm_80
; LACKS: (?s)call\.uni.*call\.uni
; RUN: k(zeros(2, i32), block=2) -> [3, 4]
target triple = "nvptx64-nvidia-cuda"
define internal void @wait() noinline {
  call void @llvm.nvvm.barrier0()
  ret void
}
define ptx_kernel void @k(ptr %p) {
  %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %q = getelementptr i32, ptr %p, i32 %i
  %first = icmp eq i32 %i, 0
  br i1 %first, label %before, label %join
before:
  store volatile i32 1, ptr %q
  br label %join
join:
  call void @wait()
  br i1 %first, label %one, label %other
one:
  store volatile i32 3, ptr %p
  ret void
other:
  store atomic i32 4, ptr %q monotonic, align 4
  ret void
}
declare void @llvm.nvvm.barrier0()
