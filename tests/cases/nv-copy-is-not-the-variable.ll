; Units' locals are merged by name and text. A copied constant must not become the variable that looks the same.
; LINK: --arch sm_80 -O0
; RUN: write(i32(9))
; RUN: read(zeros(1, i32)) -> [5]
target triple = "nvptx64-nvidia-cuda"
@value = internal addrspace(1) global i32 5, align 4
@llvm.used = appending global [1 x ptr] [ptr addrspacecast (ptr addrspace(1) @value to ptr)]
define ptx_kernel void @write(i32 %value) {
  call void asm sideeffect "st.global.u32 [value], $0;", "r"(i32 %value)
  ret void
}
;--- constant.ll
target triple = "nvptx64-nvidia-cuda"
@value = internal addrspace(1) constant i32 5, align 4
define ptx_kernel void @read(ptr %out) {
  %value = load volatile i32, ptr addrspace(1) @value
  store i32 %value, ptr %out
  ret void
}
