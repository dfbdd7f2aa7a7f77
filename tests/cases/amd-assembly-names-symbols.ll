; What inline assembly names stays under that name, in one piece, though another file has a local of the same name.
; RUN: other(zeros(1, i32)) -> [9]
; RUN: read(zeros(1, i32)) -> [5]
; RUN: write(i32(6))
; RUN: read(zeros(1, i32)) -> [6]
; LINK: --arch gfx942 -O{0,3} other.ll %s
; HAS: GLOBAL .* second_name$
; LINK: --arch gfx942 --kernel other --kernel read other.ll %s
target triple = "amdgcn-amd-amdhsa"
@cell = internal addrspace(1) global i32 5
@second_name = weak alias i32, ptr addrspace(1) @cell
@llvm.compiler.used = appending addrspace(1) global [1 x ptr] [ptr addrspacecast (ptr addrspace(1) @cell to ptr)]

define amdgpu_kernel void @read(ptr addrspace(1) %out) {
  %cell = call ptr addrspace(1) asm "s_getpc_b64 $0\0As_add_u32 s20, s20, cell@rel32@lo+4\0As_addc_u32 s21, s21, cell@rel32@hi+12", "={s[20:21]},~{scc}"()
  %value = load i32, ptr addrspace(1) %cell
  store i32 %value, ptr addrspace(1) %out
  ret void
}

define amdgpu_kernel void @write(i32 %value) #0 {
  store i32 %value, ptr addrspace(1) @cell
  ret void
}
; Kernels in different modes are never in one unit.
attributes #0 = { "denormal-fp-math-f32"="preserve-sign" }
;--- other.ll
target triple = "amdgcn-amd-amdhsa"
@cell = internal addrspace(1) global i32 8
define amdgpu_kernel void @other(ptr addrspace(1) %out) {
  %old = atomicrmw add ptr addrspace(1) @cell, i32 1 monotonic
  %new = add i32 %old, 1
  store i32 %new, ptr addrspace(1) %out
  ret void
}
