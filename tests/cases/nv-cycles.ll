; PTX declares a variable before its use. A chain is put in order, and a cycle is named.
; LINK: --arch sm_80 -O{0,3} %s
; HAS: last = 7;[^{]* middle = [^{]* first =
; LINK: --arch sm_80 pair.ll
; ERROR: ping -> pong -> ping
; ERROR: pair.ll
; LINK: --arch sm_80 self.ll
; ERROR: ring -> ring
target triple = "nvptx64-nvidia-cuda"

@first = addrspace(1) global ptr addrspace(1) @middle
@middle = addrspace(1) global ptr addrspace(1) @last
@last = addrspace(1) global i32 7
;--- pair.ll
target triple = "nvptx64-nvidia-cuda"

@ping = addrspace(1) global ptr addrspace(1) @pong
@pong = addrspace(1) global ptr addrspace(1) @ping
;--- self.ll
target triple = "nvptx64-nvidia-cuda"

@ring = addrspace(1) global { i64, ptr addrspace(1) } { i64 1, ptr addrspace(1) @ring }
