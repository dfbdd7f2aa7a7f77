; LINK: --arch sm_90 %s
; ERROR: k calls llvm.nvvm.membar, but its operand 1 is not a constant
; LINK: --arch sm_90 reserved.ll
; ERROR: k calls llvm.nvvm.membar, but 3 has no meaning as its operand 1
; LINK: --arch sm_90 mistyped.ll
; ERROR: k calls llvm.nvvm.shfl.sync.i32, but it does not have the type
; LINK: --arch sm_80 cluster.ll
; ERROR: sm_80 lacks
define ptx_kernel void @k(i32 %mode) {
  call void @llvm.nvvm.membar(i32 %mode)
  ret void
}
declare void @llvm.nvvm.membar(i32)
;--- reserved.ll
define ptx_kernel void @k() {
  call void @llvm.nvvm.membar(i32 3)
  ret void
}
declare void @llvm.nvvm.membar(i32)
;--- mistyped.ll
define ptx_kernel void @k() {
  call i32 @llvm.nvvm.shfl.sync.i32(i32 -1, i32 0, i64 0, i32 0, i32 31)
  ret void
}
declare i32 @llvm.nvvm.shfl.sync.i32(i32, i32, i64, i32, i32)
;--- cluster.ll
define ptx_kernel void @k() {
  call void @llvm.nvvm.cluster.barrier(i32 0)
  ret void
}
declare void @llvm.nvvm.cluster.barrier(i32)
