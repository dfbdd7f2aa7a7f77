; Names that PTX forbids become legal, the same way in each file, and never those of others.
; LINK: --arch sm_80 -O{0,3}
; KERNELS: a_$_b a_$_b$1 _$_1st
; HAS: \.visible \.global .* my_\$_count
target triple = "nvptx64-nvidia-cuda"

@my.count = external addrspace(1) global i32
@"9 lives" = internal addrspace(1) global i32 9
@"tile<4>" = internal addrspace(3) global i32 poison
@"7up" = internal addrspace(3) global i32 poison
@0 = private addrspace(1) constant [2 x i32] [i32 5, i32 6]

declare i32 @"core::fmt<é>"(i32)

define ptx_kernel void @a.b(ptr %p, i32 %i) {
  %v = call i32 @"core::fmt<é>"(i32 %i)
  %w = call i32 @"2nd"(i32 %v)
  store i32 %w, ptr addrspace(1) @my.count
  store volatile i32 %w, ptr addrspace(1) @"9 lives"
  store volatile i32 %w, ptr addrspace(3) @"tile<4>"
  store volatile i32 %w, ptr addrspace(3) @"7up"
  ret void
}

define internal i32 @"2nd"(i32 %i) noinline {
  %at = getelementptr i32, ptr addrspace(1) @0, i32 %i
  %v = load i32, ptr addrspace(1) %at
  ret i32 %v
}

define ptx_kernel void @"a_$_b"() {
  ret void
}

define ptx_kernel void @"1st"() {
  ret void
}
;--- other.ll
target triple = "nvptx64-nvidia-cuda"

@my.count = addrspace(1) global i32 0

define i32 @"core::fmt<é>"(i32 %i) noinline {
  %v = load i32, ptr addrspace(1) @my.count
  %r = add i32 %v, %i
  ret i32 %r
}
