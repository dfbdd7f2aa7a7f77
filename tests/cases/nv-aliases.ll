; A kernel that is exported through an alias is an entry under that name, with its bounds.
; LINK: --arch sm_{70,90} -O{0,3}
; SAYS: the host cannot look up same_counter
; KERNELS: public open second
; HAS: entry public\([^{]*\.maxntid 32
; RUN: public(zeros(1, i32)) -> [1]
; RUN: open(zeros(1, i32)) -> [2]
; RUN: second(zeros(1, i32)) -> [2]
target triple = "nvptx64-nvidia-cuda"

@public = alias void (ptr), ptr @private
@second = alias void (ptr), ptr @open
@other_name = alias i32 (), ptr @helper
@same_counter = alias i32, ptr addrspace(1) @counter
@counter = addrspace(1) global i32 1

define i32 @helper() noinline {
  %v = load volatile i32, ptr addrspace(1) @same_counter
  ret i32 %v
}

define internal ptx_kernel void @private(ptr %p) "nvvm.maxntid"="32" {
  %v = call i32 @other_name()
  store i32 %v, ptr %p
  ret void
}

define ptx_kernel void @open(ptr %p) {
  store i32 2, ptr %p
  ret void
}
