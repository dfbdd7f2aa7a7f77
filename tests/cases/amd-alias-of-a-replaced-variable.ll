; An alias stays with its own file's definition, and a `no_cfi` or `dso_local_equivalent` is a use like any other.
; LINK: --arch gfx942 -O{0,3}
; RUN: k(zeros(2, i32)) -> [2, 9]
target triple = "amdgcn-amd-amdhsa"
@pair = weak addrspace(1) global [2 x i32] [i32 1, i32 2]
@second = alias i32, getelementptr (i8, ptr addrspace(1) @pair, i64 4)
@pointer = addrspace(1) global ptr no_cfi @nine
define internal i32 @nine() { ret i32 9 }
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %second = load i32, ptr addrspace(1) @second
  store i32 %second, ptr addrspace(1) %out
  %function = load ptr, ptr addrspace(1) @pointer
  %nine = call i32 %function()
  %next = getelementptr i32, ptr addrspace(1) %out, i32 1
  store i32 %nine, ptr addrspace(1) %next
  ret void
}
;--- strong.ll
target triple = "amdgcn-amd-amdhsa"
@pair = addrspace(1) global [2 x i32] [i32 3, i32 4]
