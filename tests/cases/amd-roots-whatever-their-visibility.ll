; Every kernel, and every variable that the host can name, is exported though nothing uses it. Locals of one name in
; two files stay apart, and a function that no kernel reaches is gone, with what it lacks.
; LINK: --arch gfx942 -O{0,3}
; KERNELS: hidden_kernel internal_kernel linkonce_kernel
; HAS: GLOBAL +PROTECTED .* hidden_variable$
; HAS: GLOBAL +PROTECTED .* hidden_constant$
; HAS: GLOBAL +PROTECTED .* template_variable$
; LACKS: unused
; RUN: hidden_kernel(i32([0])) -> [1]
; RUN: internal_kernel(i32([0])) -> [2]
; RUN: hidden_kernel(i32([0])) -> [2]
; LINK: --arch gfx942 --export-symbol "unused_but_f*"
; HAS: FUNC +GLOBAL .* unused_but_fine$
; LINK: --arch gfx942 --export-symbol "{ns::*,ns::f(char**)}"
; HAS: FUNC +GLOBAL .* _ZN2ns1fEPPc$
target triple = "amdgcn-amd-amdhsa"

@hidden_variable = hidden addrspace(1) global i32 1
@hidden_constant = hidden addrspace(4) constant i32 2
@template_variable = linkonce_odr hidden addrspace(1) externally_initialized global i32 3
@count = internal addrspace(1) global i32 1
declare void @missing()

define void @unused() {
  call void @missing()
  ret void
}

define void @unused_but_fine() { ret void }
define void @_ZN2ns1fEPPc(ptr %p) { ret void }

define hidden amdgpu_kernel void @hidden_kernel(ptr %p) {
  %v = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic
  store i32 %v, ptr %p
  ret void
}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"

@count = internal addrspace(1) global i32 2

define internal amdgpu_kernel void @internal_kernel(ptr %p) {
  %v = atomicrmw add ptr addrspace(1) @count, i32 10 monotonic
  store i32 %v, ptr %p
  ret void
}

define linkonce_odr hidden amdgpu_kernel void @linkonce_kernel() { ret void }
