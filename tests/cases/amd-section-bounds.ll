; Code that walks a section sees each member once, in the order of the inputs, whoever else reads or writes it.
; RUN: change(zeros(1, i32)) -> [22]
; RUN: walk(zeros(5, i32)) -> [11, 22, 34, 44, 0]
; LINK: --arch gfx942 -O{0,3}
; LINK: --arch gfx942 --kernel walk
; KERNELS: walk change
target triple = "amdgcn-amd-amdhsa"
@a = internal addrspace(1) constant i32 11, section "plugins", align 4
@b = linkonce_odr hidden addrspace(1) constant i32 22, section "plugins", align 4
@llvm.used = appending addrspace(1) global [1 x ptr] [ptr addrspacecast (ptr addrspace(1) @a to ptr)]
@__start_plugins = extern_weak hidden addrspace(1) global i32
@__stop_plugins = external hidden addrspace(1) global i32

define amdgpu_kernel void @walk(ptr addrspace(1) %out) {
  %size = sub i64 ptrtoint (ptr addrspace(1) @__stop_plugins to i64), ptrtoint (ptr addrspace(1) @__start_plugins to i64)
  call void @llvm.memcpy.p1.p1.i64(ptr addrspace(1) %out, ptr addrspace(1) @__start_plugins, i64 %size, i1 false)
  ret void
}
;--- more.ll
target triple = "amdgcn-amd-amdhsa"
@b = external hidden addrspace(1) constant i32
@c = internal addrspace(1) global i32 33, section "plugins", align 4
@d = addrspace(1) constant i32 44, section "plugins", align 4

define amdgpu_kernel void @change(ptr addrspace(1) %out) #0 {
  store volatile i32 34, ptr addrspace(1) @c
  %b = load volatile i32, ptr addrspace(1) @b
  store i32 %b, ptr addrspace(1) %out
  ret void
}
; Kernels in different modes are never in one unit.
attributes #0 = { "denormal-fp-math-f32"="preserve-sign" }
