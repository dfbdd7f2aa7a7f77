; Full debug info has differences of labels, which need PTX 7.5.
; LINK: --arch sm_{61,75,80} -O0
; HAS: ^\.version 7\.5\n\.target sm_\d+, debug
; RUN: k(zeros(1, i32)) -> [1]
; LINK: --arch sm_80 -O0 --emit cubin
; LINK: --arch sm_80 -O0 --ptx-version 7.4
; ERROR: a difference of labels in a debug section needs PTX 7.5, not 7.4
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
