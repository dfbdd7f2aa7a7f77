; Libraries instantiate kernels that are never launched on this target. LLVM gives them no code at all.
; LINK: --arch {gfx942,gfx1100} -O{0,3}
; KERNELS: never
; HAS: s_trap
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @never() { unreachable }
