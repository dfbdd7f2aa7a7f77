; The module flag `nvvm-reflect-ftz` makes libdevice flush denormals. As in LLVM, the module's own arithmetic keeps them.
; LINK: --arch sm_80 -O{0,3}
; RUN: k(zeros(2, f32), f32(-1e-40)) -> [0, f32(-1e-40) * 2]
; LINK: --arch sm_80 --no-flush-denormals
; RUN: k(zeros(2, f32), f32(-1e-40)) -> [-1, f32(-1e-40) * 2]
target triple = "nvptx64-nvidia-cuda"

declare float @__nv_floorf(float)

define ptx_kernel void @k(ptr %o, float %x) {
  %floor = call float @__nv_floorf(float %x)
  store float %floor, ptr %o
  %twice = fadd float %x, %x
  %second = getelementptr float, ptr %o, i32 1
  store float %twice, ptr %second
  ret void
}

!llvm.module.flags = !{!0}
!0 = !{i32 4, !"nvvm-reflect-ftz", i32 1}
