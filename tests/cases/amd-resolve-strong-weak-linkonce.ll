; Strong beats weak and link-once wherever it stands; of two weak definitions the first wins. A definition that lost is
; never inlined, and a weak reference to nothing is null.
; LINK: --arch gfx942 -O{0,3} %s other.ll
; RUN: k(zeros(6, i32)) -> [20, 21, 12, 23, 24, 1]
; LINK: --arch gfx942 -O{0,3} other.ll %s
; RUN: k(zeros(6, i32)) -> [20, 21, 22, 23, 24, 1]
target triple = "amdgcn-amd-amdhsa"

@weak_variable = weak addrspace(1) constant i32 13

define weak i32 @weak_and_strong() { ret i32 10 }
define linkonce i32 @linkonce_and_strong() { ret i32 11 }
define weak i32 @both_weak() { ret i32 12 }
define available_externally i32 @only_a_copy() noinline { ret i32 14 }
declare extern_weak void @nowhere()

define amdgpu_kernel void @k(ptr %p) {
  %a = call i32 @weak_and_strong()
  %b = call i32 @linkonce_and_strong()
  %c = call i32 @both_weak()
  %d = load i32, ptr addrspace(1) @weak_variable
  %e = call i32 @only_a_copy()
  %null = icmp eq ptr @nowhere, null
  %f = zext i1 %null to i32
  %v0 = insertelement <6 x i32> poison, i32 %a, i32 0
  %v1 = insertelement <6 x i32> %v0, i32 %b, i32 1
  %v2 = insertelement <6 x i32> %v1, i32 %c, i32 2
  %v3 = insertelement <6 x i32> %v2, i32 %d, i32 3
  %v4 = insertelement <6 x i32> %v3, i32 %e, i32 4
  %v5 = insertelement <6 x i32> %v4, i32 %f, i32 5
  store <6 x i32> %v5, ptr %p, align 4
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@weak_variable = addrspace(1) constant i32 23

define i32 @weak_and_strong() { ret i32 20 }
define i32 @linkonce_and_strong() { ret i32 21 }
define weak i32 @both_weak() { ret i32 22 }
define i32 @only_a_copy() { ret i32 24 }
