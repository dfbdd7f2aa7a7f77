; One kernel for each thing that a report shows.
target triple = "amdgcn-amd-amdhsa"

@counter = protected addrspace(1) global [3 x i32] zeroinitializer
@from_host = external addrspace(1) global i32
@tile = internal addrspace(3) global [5000 x i32] poison

define protected amdgpu_kernel void @_ZN2ns5scaleIfEEvPT_c(ptr addrspace(1) %p, i8 %by) #0 {
  %v = load i32, ptr addrspace(1) @from_host
  store i32 %v, ptr addrspace(1) %p
  ret void
}

define protected amdgpu_kernel void @tiled() #0 !reqd_work_group_size !0 {
  store volatile i32 1, ptr addrspace(3) @tile
  ret void
}

define protected amdgpu_kernel void @served(ptr addrspace(1) %p) #1 {
  %implicit = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  store ptr addrspace(4) %implicit, ptr addrspace(1) %p
  ret void
}

define protected amdgpu_kernel void @indirect(ptr %f) #0 {
  call void %f()
  ret void
}

define protected amdgpu_kernel void @spilling(ptr addrspace(1) %p) #0 {
  %v = load volatile <32 x i32>, ptr addrspace(1) %p
  %w = load volatile <32 x i32>, ptr addrspace(1) %p
  %x = load volatile <32 x i32>, ptr addrspace(1) %p
  store volatile <32 x i32> %v, ptr addrspace(1) %p
  store volatile <32 x i32> %w, ptr addrspace(1) %p
  store volatile <32 x i32> %x, ptr addrspace(1) %p
  ret void
}

define protected amdgpu_kernel void @few_waves() #0 "amdgpu-waves-per-eu"="1,2" {
  ret void
}

attributes #0 = { "amdgpu-flat-work-group-size"="64,64" "amdgpu-num-vgpr"="24" "amdgpu-no-hostcall-ptr" "amdgpu-no-heap-ptr" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-default-queue" "amdgpu-no-completion-action" "amdgpu-no-queue-ptr" }
attributes #1 = { "amdgpu-no-multigrid-sync-arg" "amdgpu-no-default-queue" "amdgpu-no-completion-action" "amdgpu-no-queue-ptr" }
!0 = !{i32 64, i32 1, i32 1}
