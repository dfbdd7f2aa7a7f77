; The optimiser could join small powers into one that needs the library, after its functions were chosen.
; LINK: --arch gfx942 -O{0,3}
; RUN: product(zeros(1, f64), f64(2)) -> [2.0**27]
; RUN: either(zeros(1, f64), f64(2), i32(0)) -> [2.0**-3]
; RUN: either(zeros(1, f64), f64(2), i32(1)) -> [1]
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @product(ptr addrspace(1) %out, double %x) optsize {
  %a = call fast double @llvm.powi.f64.i32(double %x, i32 13)
  %b = call fast double @llvm.powi.f64.i32(double %x, i32 14)
  %product = fmul fast double %a, %b
  store double %product, ptr addrspace(1) %out
  ret void
}
define amdgpu_kernel void @either(ptr addrspace(1) %out, double %x, i32 %which) {
  %is_first = icmp eq i32 %which, 0
  br i1 %is_first, label %first, label %second
first:
  %a = call double @llvm.powi.f64.i32(double %x, i32 -3)
  br label %done
second:
  %b = call double @llvm.powi.f64.i32(double %x, i32 0)
  br label %done
done:
  %value = phi double [ %a, %first ], [ %b, %second ]
  store double %value, ptr addrspace(1) %out
  ret void
}
