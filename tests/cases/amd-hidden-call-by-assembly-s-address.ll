; Only assembly takes the address of a function that reads the heap's pointer, so the kernel that calls it needs that.
; LINK: --arch gfx942 -O{0,3}
; HIDDEN: k heap_v1
target triple = "amdgcn-amd-amdhsa"

@llvm.used = appending global [1 x ptr] [ptr @heap], section "llvm.metadata"

define internal i64 @heap() {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %place = getelementptr i8, ptr addrspace(4) %hidden, i32 96
  %heap = load i64, ptr addrspace(4) %place
  ret i64 %heap
}

define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %address = call ptr asm "s_getpc_b64 s[4:5]\0As_add_u32 s4, s4, heap@rel32@lo+4\0As_addc_u32 s5, s5, heap@rel32@hi+12", "={s[4:5]},~{scc}"()
  %heap = call i64 %address()
  store i64 %heap, ptr addrspace(1) %out
  ret void
}
