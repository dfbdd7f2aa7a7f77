; Features that LLVM 22 does not know, on or off, make no noise, and modes survive.
; LINK: --arch gfx1100 -O{0,3}
; HAS: workgroup_processor_mode: 0
; RUN: k(i32([0])) -> [1]
target triple = "amdgcn-amd-amdhsa"

define void @helper(ptr %p) "target-features"="+flat-address-space,+from-the-future,-fp32-denormals,-sram-ecc,+cumode" {
  store i32 1, ptr %p
  ret void
}

define amdgpu_kernel void @k(ptr %p) "target-features"="-fp32-denormals,+cumode" {
  call void @helper(ptr %p)
  ret void
}
