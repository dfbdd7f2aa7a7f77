; What -fwhole-program-vtables and -fvirtual-function-elimination write. No entry of the table may go.
; LINK: --arch gfx942 -O{0,3}
; RUN: tested(zeros(1, i32)) -> [7]
; RUN: checked(zeros(1, i32)) -> [8]
target triple = "amdgcn-amd-amdhsa"
@table = internal addrspace(1) constant [2 x ptr] [ptr @seven, ptr @eight], !type !0, !vcall_visibility !1
@object = addrspace(1) global ptr addrspacecast (ptr addrspace(1) @table to ptr)
define internal i32 @seven() { ret i32 7 }
define internal i32 @eight() { ret i32 8 }

define amdgpu_kernel void @tested(ptr addrspace(1) %out) {
  %table = load ptr, ptr addrspace(1) @object
  %fits = call i1 @llvm.public.type.test(ptr %table, metadata !"A")
  call void @llvm.assume(i1 %fits)
  %function = load ptr, ptr %table
  %value = call i32 %function()
  store i32 %value, ptr addrspace(1) %out
  ret void
}

define amdgpu_kernel void @checked(ptr addrspace(1) %out) {
  %table = load ptr, ptr addrspace(1) @object
  %pair = call { ptr, i1 } @llvm.type.checked.load(ptr %table, i32 8, metadata !"A")
  %function = extractvalue { ptr, i1 } %pair, 0
  %value = call i32 %function()
  store i32 %value, ptr addrspace(1) %out
  ret void
}

!llvm.module.flags = !{!2}
!0 = !{i64 0, !"A"}
!1 = !{i64 2}
!2 = !{i32 1, !"Virtual Function Elim", i32 1}
