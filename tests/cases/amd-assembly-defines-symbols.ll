; Module-level assembly takes part in resolution: it beats a weak definition, meets a weak reference, and keeps what
; it refers to. Inline assembly in another file may use its macros.
; LINK: --arch gfx942 -O{0,3}
; RUN: k(zeros(4, i32)) -> [1, 2, 3, 4]
target triple = "amdgcn-amd-amdhsa"
@strong = weak protected addrspace(1) global i32 -1
@maybe = extern_weak protected addrspace(1) global i32
@pointer = external protected addrspace(1) global ptr addrspace(1)
@target = linkonce_odr hidden addrspace(1) global i32 3

define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %strong = load i32, ptr addrspace(1) @strong
  %maybe = load i32, ptr addrspace(1) @maybe
  %pointer = load ptr addrspace(1), ptr addrspace(1) @pointer
  %target = load i32, ptr addrspace(1) %pointer
  %four = call i32 asm "four $0", "=v"()
  %v0 = insertelement <4 x i32> poison, i32 %strong, i32 0
  %v1 = insertelement <4 x i32> %v0, i32 %maybe, i32 1
  %v2 = insertelement <4 x i32> %v1, i32 %target, i32 2
  %v3 = insertelement <4 x i32> %v2, i32 %four, i32 3
  store <4 x i32> %v3, ptr addrspace(1) %out, align 4
  ret void
}
;--- assembly.ll
target triple = "amdgcn-amd-amdhsa"
module asm ".macro four to"
module asm "v_mov_b32 \5Cto, 4"
module asm ".endm"
module asm ".data"
module asm ".p2align 3"
module asm ".globl strong, maybe, pointer"
module asm "pointer: .quad target"
module asm "strong: .long 1"
module asm "maybe: .long 2"
module asm ".text"
