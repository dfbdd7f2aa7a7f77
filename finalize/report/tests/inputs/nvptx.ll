; One kernel for each thing that a report shows.
target triple = "nvptx64-nvidia-cuda"

@counter = addrspace(1) global [3 x i32] [i32 1, i32 2, i32 3]
@table = addrspace(1) global [1 x ptr] [ptr @print]
@tile = internal addrspace(3) global [5000 x i32] undef
@own = internal addrspace(3) global [2 x i64] undef

declare i32 @vprintf(ptr, ptr)
declare ptr @malloc(i64)

define void @print(ptr %p) noinline {
  call i32 @vprintf(ptr %p, ptr null)
  ret void
}

define void @recurse(ptr %p, i32 %n) noinline {
  %done = icmp eq i32 %n, 0
  br i1 %done, label %end, label %again
again:
  %m = sub i32 %n, 1
  call void @recurse(ptr %p, i32 %m)
  store volatile i32 %n, ptr addrspace(3) @tile
  br label %end
end:
  ret void
}

define ptx_kernel void @plain(i8 %b, ptr %p, i32 %n, ptr byval([3 x double]) align 16 %s) "nvvm.maxntid"="128,2" {
  store i32 %n, ptr %p
  ret void
}

define ptx_kernel void @large(i32 %n, ptr byval([3000 x double]) align 8 %s) {
  ret void
}

define ptx_kernel void @tiled() "nvvm.reqntid"="64" {
  store volatile i32 1, ptr addrspace(3) @tile
  store volatile i64 1, ptr addrspace(3) @own
  ret void
}

define ptx_kernel void @served() {
  %p = call ptr @malloc(i64 8)
  call void @print(ptr %p)
  ret void
}

define ptx_kernel void @recursive(ptr %p, i32 %n) {
  call void @recurse(ptr %p, i32 %n)
  ret void
}

define ptx_kernel void @indirect(ptr %f) {
  call void %f(ptr %f)
  ret void
}

define ptx_kernel void @spilling(ptr %p) "nvvm.maxnreg"="24" {
  %v0 = load volatile <4 x i32>, ptr %p
  %v1 = load volatile <4 x i32>, ptr %p
  %v2 = load volatile <4 x i32>, ptr %p
  %v3 = load volatile <4 x i32>, ptr %p
  %v4 = load volatile <4 x i32>, ptr %p
  %v5 = load volatile <4 x i32>, ptr %p
  %v6 = load volatile <4 x i32>, ptr %p
  store volatile <4 x i32> %v0, ptr %p
  store volatile <4 x i32> %v1, ptr %p
  store volatile <4 x i32> %v2, ptr %p
  store volatile <4 x i32> %v3, ptr %p
  store volatile <4 x i32> %v4, ptr %p
  store volatile <4 x i32> %v5, ptr %p
  store volatile <4 x i32> %v6, ptr %p
  ret void
}
