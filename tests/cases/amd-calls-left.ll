; LINK: --arch gfx942 --list-calls
; SAYS: the callee is noinline
; SAYS: the callee is recursive
; SAYS: it goes through a pointer
; SAYS: "amdgpu-ieee" is "true" in the caller but "false" in the callee
; SAYS: the denormal mode for float is ieee in the caller but preservesign in the callee
; SILENT-ON: inlined_away
; SILENT-ON: too large
; LINK: --arch gfx942 --list-calls -O0
; SAYS: nothing is inlined at -O0
target triple = "amdgcn-amd-amdhsa"

define void @inlined_away(ptr %p) {
  store volatile i32 0, ptr %p
  ret void
}

define void @kept(ptr %p) noinline {
  store volatile i32 1, ptr %p
  ret void
}

define void @other_mode(ptr %p) "amdgpu-ieee"="false" {
  store volatile i32 2, ptr %p
  ret void
}

define void @flushes(ptr %p) "denormal-fp-math-f32"="preserve-sign,preserve-sign" {
  store volatile i32 3, ptr %p
  ret void
}

define void @walk(ptr %p) {
  %next = load ptr, ptr %p
  %end = icmp eq ptr %next, null
  br i1 %end, label %done, label %more
more:
  call void @walk(ptr %next)
  store volatile i32 4, ptr %p
  br label %done
done:
  ret void
}

define amdgpu_kernel void @k(ptr %p, ptr %f) {
  call void @inlined_away(ptr %p)
  call void @kept(ptr %p)
  call void @other_mode(ptr %p)
  call void @flushes(ptr %p)
  call void @walk(ptr %p)
  call void %f(ptr %p)
  ret void
}
