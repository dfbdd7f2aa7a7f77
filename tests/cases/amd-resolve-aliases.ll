; Aliases of functions, of variables and of parts of them work from another file. A weak alias can be overruled.
; LINK: --arch gfx942 -O{0,3}
; KERNELS: k first second
; HAS: OBJECT .* whole$
; HAS: OBJECT .* last$
; RUN: k(zeros(4, i32)) -> [1, 2, 30, 7]
; RUN: first(i32([0])) -> [7]
; RUN: second(i32([0])) -> [7]
target triple = "amdgcn-amd-amdhsa"

@whole = external addrspace(1) global i32
@last = external addrspace(1) global i32
declare i32 @named()
declare i32 @overruled_caller()

define i32 @overruled() { ret i32 2 }

define amdgpu_kernel void @k(ptr %p) {
  %a = call i32 @named()
  %b = call i32 @overruled_caller()
  %c = load i32, ptr addrspace(1) @last
  store i32 7, ptr addrspace(1) @whole
  %d = load i32, ptr addrspace(1) @whole
  %v0 = insertelement <4 x i32> poison, i32 %a, i32 0
  %v1 = insertelement <4 x i32> %v0, i32 %b, i32 1
  %v2 = insertelement <4 x i32> %v1, i32 %c, i32 2
  %v3 = insertelement <4 x i32> %v2, i32 %d, i32 3
  store <4 x i32> %v3, ptr %p, align 4
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@array = internal addrspace(1) global [3 x i32] [i32 10, i32 20, i32 30]
@whole = alias [3 x i32], ptr addrspace(1) @array
@last = alias i32, getelementptr (i32, ptr addrspace(1) @array, i32 2)
@named = alias i32 (), ptr @one
@overruled = weak alias i32 (), ptr @one
@second = alias void (ptr), ptr @first

define internal i32 @one() { ret i32 1 }

define i32 @overruled_caller() {
  %v = call i32 @overruled()
  ret i32 %v
}

define amdgpu_kernel void @first(ptr %p) {
  %v = load i32, ptr addrspace(1) @array
  store i32 %v, ptr %p
  ret void
}
