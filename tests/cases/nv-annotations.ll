; The old annotations and the new attributes both mark kernels and launch bounds; variables keep theirs.
; LINK: --arch sm_80 -O{0,3}
; KERNELS: old new
; HAS: entry old\([^{]*\.maxntid 128, 2[^{]*\.minnctapersm 3
; HAS: entry new\([^{]*\.reqntid 64[^{]*\.maxnreg 40
; HAS: \.attribute\(\.managed\).* total
; HAS: \.texref picture
; HAS: tex\.1d
target triple = "nvptx64-nvidia-cuda"

@total = addrspace(1) externally_initialized global i32 3
@picture = addrspace(1) externally_initialized global i64 undef

define void @old(ptr %p) {
  %handle = call i64 @llvm.nvvm.texsurf.handle.internal.p1(ptr addrspace(1) @picture)
  %texel = call { float, float, float, float } @llvm.nvvm.tex.unified.1d.v4f32.s32(i64 %handle, i32 0)
  %red = extractvalue { float, float, float, float } %texel, 0
  store float %red, ptr %p
  ret void
}

define ptx_kernel void @new() "nvvm.reqntid"="64" "nvvm.maxnreg"="40" {
  store i32 1, ptr addrspace(1) @total
  ret void
}

!nvvm.annotations = !{!0, !1, !2, !3}
!0 = !{ptr @old, !"kernel", i32 1}
!1 = !{ptr @old, !"maxntidx", i32 128, !"maxntidy", i32 2, !"minctasm", i32 3}
!2 = !{ptr addrspace(1) @total, !"managed", i32 1}
!3 = !{ptr addrspace(1) @picture, !"texture", i32 1}
