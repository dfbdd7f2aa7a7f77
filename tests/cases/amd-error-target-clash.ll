; LINK: --arch gfx1100 %s
; ERROR: target clash: amd-error-target-clash.ll was compiled for gfx90a, but the target is gfx1100
; LINK: --arch gfx90a:xnack- %s
; ERROR: xnack clash: the target has off, but amd-error-target-clash.ll has on
; LINK: --arch gfx90a %s no-xnack.ll
; ERROR: xnack clash: amd-error-target-clash.ll has on, but no-xnack.ll has off
; LINK: --arch gfx1100 wave32.ll wave64.ll
; ERROR: wave size clash: wave32.ll has 32, but wave64.ll has 64
; LINK: --arch gfx1100 wave32.ll --wave-size 64
; ERROR: wave size clash: the option has 64, but wave32.ll has 32
; LINK: --arch gfx942 wave32.ll
; ERROR: wave32.ll has wave size 32, which gfx942 lacks
; LINK: --arch gfx11-generic wave32.ll --code-object-version 5
; ERROR: gfx11-generic needs code object version 6
; LINK: --arch gfx942 nv-hidden-kernel.ll
; ERROR: nv-hidden-kernel.ll
; LINK: %s
; HAS: amdhsa.target: +'amdgcn-amd-amdhsa--gfx90a:xnack\+'
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @k() "target-cpu"="gfx90a" "target-features"="+xnack" { ret void }
;--- no-xnack.ll
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @other() "target-cpu"="gfx90a" "target-features"="-xnack" { ret void }
;--- wave32.ll
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @narrow() "target-features"="+wavefrontsize32" { ret void }
;--- wave64.ll
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @wide() "target-features"="+wavefrontsize64" { ret void }
