; Inline assembly needs the PTX version that it was compiled for, also once it is inlined into older code.
; LINK: --arch sm_80 -O{0,3}
; HAS: ^\.version 7\.4
target triple = "nvptx64-nvidia-cuda"

declare i32 @fetch(ptr)

define ptx_kernel void @k(ptr %p) "target-cpu"="sm_52" "target-features"="+ptx42" {
  %v = call i32 @fetch(ptr %p)
  store i32 %v, ptr %p
  ret void
}
;--- library.ll
target triple = "nvptx64-nvidia-cuda"

define i32 @fetch(ptr %p) "target-cpu"="sm_75" "target-features"="+ptx74" {
  %v = call i32 asm "ld.global.L2::128B.u32 $0, [$1];", "=r,l"(ptr %p)
  ret i32 %v
}
