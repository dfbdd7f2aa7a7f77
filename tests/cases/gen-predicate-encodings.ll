; The three encodings of a predicate, the operators, and names that LLVM does not know.
; SAYS: knows no feature time-travel
; LINK: --arch gfx942 -O{0,3}
; RUN: k(zeros(10, i8)) -> [1, 0, 1, 0, 1, 1, 0, 1, 0, 1]
; LINK: --arch gfx1100 -O{0,3}
; RUN: k(zeros(10, i8)) -> [0, 1, 0, 1, 1, 1, 0, 0, 1, 1]
; LINK: --arch gfx1100 --wave-size 64
; RUN: k(zeros(10, i8)) -> [0, 1, 0, 0, 1, 1, 0, 0, 1, 1]
; LINK: --arch gfx11-generic
; RUN: k(zeros(10, i8)) -> [0, 0, 0, 1, 1, 1, 0, 0, 1, 1]
target datalayout = "e-i64:64-n32:64-S32-G1-P4-A0"
target triple = "spirv64-amd-amdhsa"

@llvm.amdgcn.is.gfx942 = external addrspace(1) externally_initialized constant i1
@"llvm.amdgcn.has.gfx11-insts,dpp" = external addrspace(1) externally_initialized constant i1

declare i1 @llvm.spv.named.boolean.spec.constant(i32, i1, metadata) addrspace(4)
declare spir_func i1 @_Z20__spirv_SpecConstantib(i32, i1) addrspace(4)

define spir_kernel void @k(ptr addrspace(1) %out) addrspace(4) {
  %a = call addrspace(4) i1 @llvm.spv.named.boolean.spec.constant(i32 -1, i1 false, metadata !{!"is.gfx942"})
  %b = call addrspace(4) i1 @llvm.spv.named.boolean.spec.constant(i32 -1, i1 false, metadata !{!"is.gfx1100"})
  %c = call addrspace(4) i1 @llvm.spv.named.boolean.spec.constant(i32 -1, i1 false, metadata !{!"has.mai-insts,dpp"})
  %d = call addrspace(4) i1 @llvm.spv.named.boolean.spec.constant(i32 -1, i1 false, metadata !{!"has.gfx11-insts,wavefrontsize32"})
  %e = call addrspace(4) i1 @llvm.spv.named.boolean.spec.constant(i32 -1, i1 false, metadata !{!"has.mai-insts|gfx11-insts"})
  %f = call addrspace(4) i1 @llvm.spv.named.boolean.spec.constant(i32 -1, i1 false, metadata !{!"has."})
  %g = call addrspace(4) i1 @llvm.spv.named.boolean.spec.constant(i32 -1, i1 false, metadata !{!"has.time-travel"})
  %h = load i1, ptr addrspace(1) @llvm.amdgcn.is.gfx942
  %i = load i1, ptr addrspace(1) @"llvm.amdgcn.has.gfx11-insts,dpp"
  %j = call spir_func addrspace(4) i1 @_Z20__spirv_SpecConstantib(i32 -1, i1 false), !llvm.amdgcn.feature.predicate !{!"has.dpp"}
  %a.at = getelementptr i8, ptr addrspace(1) %out, i64 0
  store i1 %a, ptr addrspace(1) %a.at
  %b.at = getelementptr i8, ptr addrspace(1) %out, i64 1
  store i1 %b, ptr addrspace(1) %b.at
  %c.at = getelementptr i8, ptr addrspace(1) %out, i64 2
  store i1 %c, ptr addrspace(1) %c.at
  %d.at = getelementptr i8, ptr addrspace(1) %out, i64 3
  store i1 %d, ptr addrspace(1) %d.at
  %e.at = getelementptr i8, ptr addrspace(1) %out, i64 4
  store i1 %e, ptr addrspace(1) %e.at
  %f.at = getelementptr i8, ptr addrspace(1) %out, i64 5
  store i1 %f, ptr addrspace(1) %f.at
  %g.at = getelementptr i8, ptr addrspace(1) %out, i64 6
  store i1 %g, ptr addrspace(1) %g.at
  %h.at = getelementptr i8, ptr addrspace(1) %out, i64 7
  store i1 %h, ptr addrspace(1) %h.at
  %i.at = getelementptr i8, ptr addrspace(1) %out, i64 8
  store i1 %i, ptr addrspace(1) %i.at
  %j.at = getelementptr i8, ptr addrspace(1) %out, i64 9
  store i1 %j, ptr addrspace(1) %j.at
  ret void
}
