; An intrinsic means the library's function, whatever another file calls a static one.
; LINK: --arch gfx942 -O{0,3}
; RUN: k(f64([0, 1])) ~> [sin(1) + 100, 1]
target triple = "amdgcn-amd-amdhsa"
define internal double @__ocml_sin_f64(double %x) noinline { ret double 100.0 }
declare double @sine(double)
define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %second = getelementptr double, ptr addrspace(1) %p, i32 1
  %x = load double, ptr addrspace(1) %second
  %own = call double @__ocml_sin_f64(double %x)
  %sine = call double @sine(double %x)
  %sum = fadd double %own, %sine
  store double %sum, ptr addrspace(1) %p
  ret void
}
;--- sine.ll
target triple = "amdgcn-amd-amdhsa"
define double @sine(double %x) {
  %sine = call double @llvm.sin.f64(double %x)
  ret double %sine
}
