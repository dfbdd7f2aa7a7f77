; A constant's address is insignificant only if every file that mentions it says so.
; LINK: --arch gfx942 -O{0,3}
; RUN: k(zeros(1, i32)) -> [0]
target triple = "amdgcn-amd-amdhsa"
@a = external addrspace(1) constant i32
@b = external addrspace(1) constant i32
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %place = alloca ptr addrspace(1), addrspace(5)
  store volatile ptr addrspace(1) @a, ptr addrspace(5) %place
  %a = load volatile ptr addrspace(1), ptr addrspace(5) %place
  %same = icmp eq ptr addrspace(1) %a, @b
  %value = zext i1 %same to i32
  store i32 %value, ptr addrspace(1) %out
  ret void
}
;--- constants.ll
target triple = "amdgcn-amd-amdhsa"
@a = linkonce_odr hidden unnamed_addr addrspace(1) constant i32 7
@b = linkonce_odr hidden unnamed_addr addrspace(1) constant i32 7
