; An instruction of a newer GPU is an error with its path, whether or not clang has a builtin for it.
; LINK: --arch sm_75 -O{0,3} %s
; ERROR: sm_75 lacks __nvvm_redux_sync_add, which needs sm_80
; ERROR: reached from k (nv-newer-sm.ll)
; ERROR: by way of sum (nv-newer-sm.ll)
; LINK: --arch sm_80 %s
; HAS: redux\.sync
; RUN: k(zeros(1, i32), i32(3), block=32) -> [3 * 32]
; LINK: --arch sm_80 -O{0,3} elect.ll
; ERROR: sm_80
; ERROR: llvm.nvvm.elect.sync
; ERROR: by way of leader (elect.ll)
target triple = "nvptx64-nvidia-cuda"

define ptx_kernel void @k(ptr %p, i32 %x) {
  %v = call i32 @sum(i32 %x)
  store i32 %v, ptr %p
  ret void
}

define internal i32 @sum(i32 %x) convergent {
  %v = call i32 @llvm.nvvm.redux.sync.add(i32 %x, i32 -1)
  ret i32 %v
}
;--- elect.ll
target triple = "nvptx64-nvidia-cuda"

define ptx_kernel void @k(ptr %p) {
  %v = call i1 @leader()
  store i1 %v, ptr %p
  ret void
}

define internal i1 @leader() convergent {
  %pair = call { i32, i1 } @llvm.nvvm.elect.sync(i32 -1)
  %v = extractvalue { i32, i1 } %pair, 1
  ret i1 %v
}
