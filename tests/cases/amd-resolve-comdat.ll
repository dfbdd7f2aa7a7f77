; The first comdat group is kept whole and the second dropped whole: its strong members are no duplicates, and its
; constructor does not run.
; LINK: --arch gfx942 -O{0,3}
; RUN: amdgcn.device.init()
; RUN: k(i32([0])) -> [101]
; RUN: from_other(i32([0])) -> [101]
target triple = "amdgcn-amd-amdhsa"

$group = comdat any
@group = addrspace(1) global i32 100, comdat
@llvm.global_ctors = appending addrspace(1) global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @init, ptr addrspacecast (ptr addrspace(1) @group to ptr)}]

define internal void @init() comdat($group) {
  %old = atomicrmw add ptr addrspace(1) @group, i32 1 monotonic
  ret void
}

define weak_odr amdgpu_kernel void @k(ptr %p) comdat($group) {
  %v = load i32, ptr addrspace(1) @group
  store i32 %v, ptr %p
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

$group = comdat any
@group = addrspace(1) global i32 200, comdat
@llvm.global_ctors = appending addrspace(1) global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @init, ptr addrspacecast (ptr addrspace(1) @group to ptr)}]

define internal void @init() comdat($group) {
  %old = atomicrmw add ptr addrspace(1) @group, i32 10 monotonic
  ret void
}

define weak_odr amdgpu_kernel void @k(ptr %p) comdat($group) {
  store i32 -1, ptr %p
  ret void
}

define amdgpu_kernel void @from_other(ptr %p) {
  %v = load i32, ptr addrspace(1) @group
  store i32 %v, ptr %p
  ret void
}
