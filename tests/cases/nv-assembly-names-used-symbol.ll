; What only inline assembly names is declared before it, if `llvm.used` or `llvm.compiler.used` lists it.
; LINK: --arch sm_80 -O{0,3}
; RUN: k(zeros(3, i32)) -> [5, 6, 7]
; LINK: --arch sm_80 --kernel k
; RUN: k(zeros(3, i32)) -> [5, 6, 7]
; LINK: --arch sm_80 --emit cubin
target triple = "nvptx64-nvidia-cuda"

@table = internal addrspace(1) global i32 5, align 4
@llvm.used = appending global [2 x ptr] [ptr addrspacecast (ptr addrspace(1) @table to ptr), ptr @exported], section "llvm.metadata"
@llvm.compiler.used = appending global [1 x ptr] [ptr @local], section "llvm.metadata"

define ptx_kernel void @k(ptr %o) {
  %a = call i32 asm sideeffect "ld.global.u32 $0, [table];", "=r"()
  %b = call i32 asm sideeffect "{ .param .b32 r; call.uni (r), exported, (); ld.param.b32 $0, [r]; }", "=r"()
  %c = call i32 asm sideeffect "{ .param .b32 r; call.uni (r), local, (); ld.param.b32 $0, [r]; }", "=r"()
  %p = getelementptr i32, ptr %o, i32 1
  %q = getelementptr i32, ptr %o, i32 2
  store i32 %a, ptr %o
  store i32 %b, ptr %p
  store i32 %c, ptr %q
  ret void
}

define i32 @exported() { ret i32 6 }
define internal i32 @local() { ret i32 7 }
