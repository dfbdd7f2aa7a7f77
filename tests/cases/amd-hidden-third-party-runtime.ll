; A runtime that we know nothing of reads slots through a call, a local, a return value and a structure's field.
; Names, module flags and attributes that came in count for nothing.
; LINK: --arch {gfx942,gfx1201} -O{0,1,3}
; HIDDEN: by_index hostcall_buffer
; HIDDEN: by_other_index heap_v1
; HIDDEN: by_field multigrid_sync_arg
; HIDDEN: by_copy default_queue completion_action
; HIDDEN: by_arithmetic printf_buffer
; HIDDEN: by_kernarg heap_v1
; HIDDEN: straddles hostcall_buffer multigrid_sync_arg
; HIDDEN: queue queue_ptr
; HIDDEN: only_in_name
; HIDDEN: unknown printf_buffer hostcall_buffer multigrid_sync_arg heap_v1 default_queue completion_action queue_ptr
; HIDDEN: escapes printf_buffer hostcall_buffer multigrid_sync_arg heap_v1 default_queue completion_action queue_ptr
; RUN: only_in_name(i64([0]), grid=3) -> [3]
target triple = "amdgcn-amd-amdhsa"

declare ptr addrspace(4) @arguments()
declare i64 @slot(i32)

define amdgpu_kernel void @by_index(ptr %p) "amdgpu-no-hostcall-ptr" "amdgpu-no-implicitarg-ptr" {
  %v = call i64 @slot(i32 10)
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @by_other_index(ptr %p) "amdgpu-implicitarg-num-bytes"="0" {
  %v = call i64 @slot(i32 12)
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @by_field(ptr %p) {
  %base = call ptr addrspace(4) @arguments()
  %at = getelementptr {[11 x i64], ptr}, ptr addrspace(4) %base, i32 0, i32 1
  %v = load ptr, ptr addrspace(4) %at
  store ptr %v, ptr %p
  ret void
}

define amdgpu_kernel void @by_copy(ptr %p) {
  %base = call ptr addrspace(4) @arguments()
  %at = getelementptr i8, ptr addrspace(4) %base, i32 104
  call void @llvm.memcpy.p0.p4.i64(ptr %p, ptr addrspace(4) %at, i64 16, i1 false)
  ret void
}

define amdgpu_kernel void @by_arithmetic(ptr %p) {
  %base = call ptr addrspace(4) @arguments()
  %number = ptrtoint ptr addrspace(4) %base to i64
  %far = add i64 %number, 80
  %back = sub i64 %far, 8
  %at = inttoptr i64 %back to ptr
  %v = load i64, ptr %at
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @by_kernarg(ptr %p, i8 %pad) {
  %base = call ptr addrspace(4) @llvm.amdgcn.kernarg.segment.ptr()
  %at = getelementptr i8, ptr addrspace(4) %base, i32 112
  %v = load i64, ptr addrspace(4) %at
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @straddles(ptr %p) {
  %base = call ptr addrspace(4) @arguments()
  %at = getelementptr i8, ptr addrspace(4) %base, i32 84
  %v = load i64, ptr addrspace(4) %at, align 4
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @queue(ptr %p) {
  %v = call i64 @slot(i32 25)
  store i64 %v, ptr %p
  ret void
}

define i64 @__ockl_hostcall_internal() noinline {
  %base = call ptr addrspace(4) @arguments()
  %blocks = load i32, ptr addrspace(4) %base
  %v = zext i32 %blocks to i64
  ret i64 %v
}

define amdgpu_kernel void @only_in_name(ptr %p) sanitize_address {
  %v = call i64 @__ockl_hostcall_internal()
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @unknown(ptr %p, i32 %index) {
  %v = call i64 @slot(i32 %index)
  store i64 %v, ptr %p
  ret void
}

define amdgpu_kernel void @escapes(ptr %p) {
  %base = call ptr addrspace(4) @arguments()
  store ptr addrspace(4) %base, ptr %p
  ret void
}

!llvm.module.flags = !{!0}
!0 = !{i32 4, !"amdgpu_hostcall", i32 1}
;--- runtime.ll
target triple = "amdgcn-amd-amdhsa"

define ptr addrspace(4) @arguments() noinline "amdgpu-no-implicitarg-ptr" {
  %base = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  ret ptr addrspace(4) %base
}

define i64 @slot(i32 %index) noinline {
  %local = alloca ptr addrspace(4), addrspace(5)
  %base = call ptr addrspace(4) @arguments()
  store ptr addrspace(4) %base, ptr addrspace(5) %local
  %again = load ptr addrspace(4), ptr addrspace(5) %local
  %at = getelementptr i64, ptr addrspace(4) %again, i32 %index
  %v = load i64, ptr addrspace(4) %at
  ret i64 %v
}
