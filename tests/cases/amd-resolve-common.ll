; Common symbols merge into the largest size and alignment, and yield to a real definition.
; LINK: --arch gfx942 -O{0,3} {%s other.ll,other.ll %s}
; HAS: 00 +64 OBJECT .* pool$
; RUN: write()
; RUN: read(zeros(2, i32)) -> [9, 5]
target triple = "amdgcn-amd-amdhsa"

@pool = common addrspace(1) global i32 0, align 256
@defined = common addrspace(1) global i32 0

define amdgpu_kernel void @read(ptr %p) {
  %a = load i32, ptr addrspace(1) @pool
  %b = load i32, ptr addrspace(1) @defined
  store i32 %a, ptr %p
  %q = getelementptr i32, ptr %p, i32 1
  store i32 %b, ptr %q
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@pool = common addrspace(1) global [16 x i32] zeroinitializer, align 4
@defined = addrspace(1) global i32 5

define amdgpu_kernel void @write() {
  store i32 9, ptr addrspace(1) @pool
  store i32 8, ptr addrspace(1) getelementptr (i32, ptr addrspace(1) @pool, i32 15)
  ret void
}
