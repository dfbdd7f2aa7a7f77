; LLVM alone leaves out the definition of a private variable with such a name.
; LINK: --arch sm_80 -O{0,3}
; RUN: k(zeros(1, u8), i32(1)) -> [ord("b")]
target triple = "nvptx64-nvidia-cuda"

@filename = private addrspace(1) constant [3 x i8] c"abc"

define ptx_kernel void @k(ptr %o, i32 %i) {
  %at = getelementptr i8, ptr addrspace(1) @filename, i32 %i
  %c = load i8, ptr addrspace(1) %at
  store i8 %c, ptr %o
  ret void
}
