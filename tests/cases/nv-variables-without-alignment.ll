; LLVM's passes take a large variable with no stated alignment to be aligned to 16, and join the loads.
; LINK: --arch sm_80
; HAS: \.shared \.align 16 \.b8 tile\[
; HAS: \.global \.align 16 \.b8 data\[
; HAS: \.const \.align 16 \.b8 settings\[
; HAS: \.global \.align 8 \.u64 small\b
; RUN: k(zeros(1, f64), f64(100), i32(1)) -> [133]
target triple = "nvptx64-nvidia-cuda"

@before = internal addrspace(3) global [3 x double] undef
@tile = internal addrspace(3) global [4 x double] undef
@small = addrspace(1) global i64 0
@data = addrspace(1) global [3 x double] [double 1.0, double 2.0, double 3.0]
@settings = addrspace(4) externally_initialized global [3 x double] [double 10.0, double 20.0, double 30.0]

define internal double @pair(ptr %p) {
  %q = getelementptr double, ptr %p, i32 1
  %a = load double, ptr %p, align 8
  %b = load double, ptr %q, align 8
  %sum = fadd double %a, %b
  ret double %sum
}

define ptx_kernel void @k(ptr %o, double %x, i32 %i) {
  store volatile double %x, ptr addrspace(3) @before
  store double 0.0, ptr addrspace(3) @tile, align 8
  %at = getelementptr double, ptr addrspace(3) @tile, i32 %i
  store double %x, ptr addrspace(3) %at
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %a = call double @pair(ptr addrspacecast (ptr addrspace(3) @tile to ptr))
  %b = call double @pair(ptr addrspacecast (ptr addrspace(1) @data to ptr))
  %c = call double @pair(ptr addrspacecast (ptr addrspace(4) @settings to ptr))
  %ab = fadd double %a, %b
  %abc = fadd double %ab, %c
  store double %abc, ptr %o
  ret void
}
