; `!callees` lists all that a call may reach, so none may go missing from it.
; LINK: --arch gfx942 -O{0,3}
; RUN: k(i32([0])) -> [10]
; RUN: k(i32([1])) -> [20]
target triple = "amdgcn-amd-amdhsa"
@table = internal addrspace(1) externally_initialized global [2 x ptr] [ptr @ten, ptr @twenty]
define internal i32 @ten() { ret i32 10 }
define internal i32 @twenty() { ret i32 20 }
define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %index = load i32, ptr addrspace(1) %p
  %place = getelementptr ptr, ptr addrspace(1) @table, i32 %index
  %function = load ptr, ptr addrspace(1) %place
  %value = call i32 %function(), !callees !0
  store i32 %value, ptr addrspace(1) %p
  ret void
}
!0 = !{ptr @ten, ptr @twenty}
