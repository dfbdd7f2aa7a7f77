; A call through a pointer reaches the functions whose address is taken or exported, and no others.
; LINK: --arch gfx942 -O{0,3}
; HIDDEN: indirect heap_v1
; HIDDEN: direct hostcall_buffer
; HIDDEN: neither
; LINK: --arch gfx942 -O{0,3} --export-symbol called
; HIDDEN: indirect heap_v1 hostcall_buffer
; HIDDEN: neither
target triple = "amdgcn-amd-amdhsa"

define internal i64 @slot(i32 %index) alwaysinline {
  %base = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %at = getelementptr i64, ptr addrspace(4) %base, i32 %index
  %v = load i64, ptr addrspace(4) %at
  ret i64 %v
}

define i64 @taken() {
  %v = call i64 @slot(i32 12)
  ret i64 %v
}

define i64 @called() noinline {
  %v = call i64 @slot(i32 10)
  ret i64 %v
}

define amdgpu_kernel void @direct(ptr %p) {
  %v = call i64 @called()
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @neither(ptr %p) {
  store ptr @taken, ptr %p
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @indirect(ptr %p, ptr %f) {
  %v = call i64 %f()
  store i64 %v, ptr %p
  ret void
}
