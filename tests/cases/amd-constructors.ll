; Constructors run by rising priority and then in the order of the files; destructors the other way round.
; LINK: --arch {gfx942,gfx1100} -O{0,3}
; KERNELS: k amdgcn.device.init amdgcn.device.fini
; HIDDEN: amdgcn.device.init heap_v1
; HIDDEN: amdgcn.device.fini
; HIDDEN: k
; RUN: amdgcn.device.init()
; RUN: k(i32([0])) -> [213]
; RUN: amdgcn.device.fini()
; RUN: k(i32([0])) -> [21354]
target triple = "amdgcn-amd-amdhsa"

@digits = addrspace(1) global i32 0
@heap = addrspace(1) global i64 0
@llvm.global_ctors = appending addrspace(1) global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @one, ptr null}]
@llvm.global_dtors = appending addrspace(1) global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 101, ptr @four, ptr null}]

define void @append(i32 %digit) {
  %old = load volatile i32, ptr addrspace(1) @digits
  %moved = mul i32 %old, 10
  %new = add i32 %moved, %digit
  store volatile i32 %new, ptr addrspace(1) @digits
  ret void
}

define internal void @one() {
  %base = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %at = getelementptr i8, ptr addrspace(4) %base, i32 96
  %v = load i64, ptr addrspace(4) %at
  store i64 %v, ptr addrspace(1) @heap
  call void @append(i32 1)
  ret void
}

define internal void @four() {
  call void @append(i32 4)
  ret void
}

define amdgpu_kernel void @k(ptr %p) {
  %v = load i32, ptr addrspace(1) @digits
  store i32 %v, ptr %p
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@llvm.global_ctors = appending addrspace(1) global [2 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @three, ptr null}, {i32, ptr, ptr} {i32 101, ptr @two, ptr null}]
@llvm.global_dtors = appending addrspace(1) global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @five, ptr null}]
declare void @append(i32)

define internal void @two() {
  call void @append(i32 2)
  ret void
}

define internal void @three() {
  call void @append(i32 3)
  ret void
}

define internal void @five() {
  call void @append(i32 5)
  ret void
}
