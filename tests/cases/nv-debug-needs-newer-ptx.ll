; Full debug info must be written in a PTX version that has all that it uses.
; LINK: --arch sm_{61,75,80} -O0
; HAS: ^\.target sm_\d+, debug
; RUN: k(zeros(1, i32)) -> [1]
; LINK: --arch sm_80 -O0 --emit cubin
; LINK: --arch sm_75
; HAS: ^\.version 6\.3\n\.target sm_75$
; HAS: \.loc\s+1 2 0
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %o) !dbg !4 {
  store i32 1, ptr %o, !dbg !6
  ret void, !dbg !6
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "k.c", directory: ".")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!4 = distinct !DISubprogram(name: "k", scope: !1, file: !1, line: 1, type: !5, spFlags: DISPFlagDefinition, unit: !0)
!5 = !DISubroutineType(types: !{})
!6 = !DILocation(line: 2, scope: !4)
