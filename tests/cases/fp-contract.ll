; The product is odd and has a bit more than a float holds, so the sum is 1 if it is fused and 0 if not.
; The three sums are of plain instructions, of ones that say `contract`, and of one expression.
; LINK: --arch {gfx1100 amd.ll,sm_80 nvidia.ll} %s
; RUN: k(zeros(3, f32), f32(4097), f32(4097), f32(4097), f32(-16785408)) -> [0, 1, 1]
; LINK: --arch {gfx942 amd.ll,gfx1100 amd.ll,sm_80 nvidia.ll} %s --fp-contract=fast
; RUN: k(zeros(3, f32), f32(4097), f32(4097), f32(4097), f32(-16785408)) -> [1, 1, 1]
; LINK: --arch {gfx942 amd.ll,gfx1100 amd.ll,sm_80 nvidia.ll} %s --fp-contract=on
; RUN: k(zeros(3, f32), f32(4097), f32(4097), f32(4097), f32(-16785408)) -> [0, 0, 1]
; LINK: --arch {gfx942 amd.ll,gfx1100 amd.ll,sm_80 nvidia.ll} %s --fp-contract=off {-O0,-O3,--fast-math}
; RUN: k(zeros(3, f32), f32(4097), f32(4097), f32(4097), f32(-16785408)) -> [0, 0, 0]
; LACKS: (mul|add)\.f32
define void @sums(ptr addrspace(1) %p, float %x, float %y, float %z, float %addend) {
  %plain.product = fmul float %x, %x
  %plain = fadd float %plain.product, %addend
  store volatile float %plain, ptr addrspace(1) %p
  %marked.product = fmul contract float %y, %y
  %marked = fadd contract float %marked.product, %addend
  %second = getelementptr float, ptr addrspace(1) %p, i32 1
  store volatile float %marked, ptr addrspace(1) %second
  %expression = call float @llvm.fmuladd.f32(float %z, float %z, float %addend)
  %third = getelementptr float, ptr addrspace(1) %p, i32 2
  store volatile float %expression, ptr addrspace(1) %third
  ret void
}
;--- amd.ll
declare void @sums(ptr addrspace(1), float, float, float, float)
define amdgpu_kernel void @k(ptr addrspace(1) %p, float %x, float %y, float %z, float %addend) {
  call void @sums(ptr addrspace(1) %p, float %x, float %y, float %z, float %addend)
  ret void
}
;--- nvidia.ll
declare void @sums(ptr addrspace(1), float, float, float, float)
define ptx_kernel void @k(ptr addrspace(1) %p, float %x, float %y, float %z, float %addend) {
  call void @sums(ptr addrspace(1) %p, float %x, float %y, float %z, float %addend)
  ret void
}
