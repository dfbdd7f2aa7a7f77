; Flags and lists of metadata go along with the code, merged as LLVM merges them.
; LINK: --arch gfx942 --emit ll
; HAS: !"level", i32 5
; LACKS: !"level", i32 [13]
; HAS: ^!our\.notes =
; LACKS: Virtual Function Elim
; LINK: --arch gfx942
; HAS: \.language: +OpenCL C
target triple = "amdgcn-amd-amdhsa"
declare void @f()
define amdgpu_kernel void @k() {
  call void @f()
  ret void
}
!llvm.module.flags = !{!0, !3}
!opencl.ocl.version = !{!1}
!our.notes = !{!2}
!0 = !{i32 7, !"level", i32 3}
!1 = !{i32 2, i32 0}
!2 = !{!"a note", ptr @k}
!3 = !{i32 1, !"Virtual Function Elim", i32 1}
;--- other.ll
target triple = "amdgcn-amd-amdhsa"
define void @f() { ret void }
!llvm.module.flags = !{!0}
!0 = !{i32 7, !"level", i32 5}
