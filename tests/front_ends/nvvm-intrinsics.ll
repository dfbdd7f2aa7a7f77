; Each mode of the intrinsics that only NVVM IR has, in the syntax that libNVVM reads too.
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

define void @k(i32* %ints, float* %floats, i32 %x, i64 %y, float %f) {
  %b = icmp eq i32 %x, 0
  %r0 = call {i32, i1} @llvm.nvvm.shfl.sync.i32(i32 -1, i32 0, i32 %x, i32 1, i32 31)
  %v0 = extractvalue {i32, i1} %r0, 0
  store volatile i32 %v0, i32* %ints
  %r1 = call {i32, i1} @llvm.nvvm.shfl.sync.i32(i32 -1, i32 1, i32 %x, i32 1, i32 31)
  %v1 = extractvalue {i32, i1} %r1, 0
  store volatile i32 %v1, i32* %ints
  %r2 = call {i32, i1} @llvm.nvvm.shfl.sync.i32(i32 -1, i32 2, i32 %x, i32 1, i32 31)
  %v2 = extractvalue {i32, i1} %r2, 0
  store volatile i32 %v2, i32* %ints
  %r3 = call {i32, i1} @llvm.nvvm.shfl.sync.i32(i32 -1, i32 3, i32 %x, i32 1, i32 31)
  %v3 = extractvalue {i32, i1} %r3, 0
  store volatile i32 %v3, i32* %ints
  %r4 = call {i32, i1} @llvm.nvvm.vote.sync(i32 -1, i32 0, i1 %b)
  %p4 = extractvalue {i32, i1} %r4, 1
  %v4 = zext i1 %p4 to i32
  store volatile i32 %v4, i32* %ints
  %r5 = call {i32, i1} @llvm.nvvm.vote.sync(i32 -1, i32 1, i1 %b)
  %p5 = extractvalue {i32, i1} %r5, 1
  %v5 = zext i1 %p5 to i32
  store volatile i32 %v5, i32* %ints
  %r6 = call {i32, i1} @llvm.nvvm.vote.sync(i32 -1, i32 2, i1 %b)
  %p6 = extractvalue {i32, i1} %r6, 1
  %v6 = zext i1 %p6 to i32
  store volatile i32 %v6, i32* %ints
  %r7 = call {i32, i1} @llvm.nvvm.vote.sync(i32 -1, i32 3, i1 %b)
  %v7 = extractvalue {i32, i1} %r7, 0
  store volatile i32 %v7, i32* %ints
  %r8 = call {i32, i1} @llvm.nvvm.match.all.sync.i32(i32 -1, i32 %x)
  %v8 = extractvalue {i32, i1} %r8, 0
  store volatile i32 %v8, i32* %ints
  %r9 = call i32 @llvm.nvvm.match.any.sync.i32(i32 -1, i32 %x)
  store volatile i32 %r9, i32* %ints
  %r10 = call {i32, i1} @llvm.nvvm.match.all.sync.i64(i32 -1, i64 %y)
  %v10 = extractvalue {i32, i1} %r10, 0
  store volatile i32 %v10, i32* %ints
  %r11 = call i32 @llvm.nvvm.match.any.sync.i64(i32 -1, i64 %y)
  store volatile i32 %r11, i32* %ints
  call void @llvm.nvvm.membar(i32 0)
  call void @llvm.nvvm.membar(i32 1)
  call void @llvm.nvvm.membar(i32 2)
  call void @llvm.nvvm.membar(i32 4)
  call void @llvm.nvvm.cluster.barrier(i32 0)
  call void @llvm.nvvm.cluster.barrier(i32 1)
  call void @llvm.nvvm.cluster.barrier(i32 16)
  %r19 = call {i32, i32, i32, i32, i32, i32, i32, i32} @llvm.nvvm.hmma.m16n16k16.ld.a.p0i32(i32* %ints, i32 16, i32 0)
  %v19 = extractvalue {i32, i32, i32, i32, i32, i32, i32, i32} %r19, 0
  store volatile i32 %v19, i32* %ints
  %r20 = call {i32, i32, i32, i32, i32, i32, i32, i32} @llvm.nvvm.hmma.m32n8k16.ld.b.p0i32(i32* %ints, i32 16, i32 1)
  %v20 = extractvalue {i32, i32, i32, i32, i32, i32, i32, i32} %r20, 0
  store volatile i32 %v20, i32* %ints
  %r21 = call {i32, i32, i32, i32} @llvm.nvvm.hmma.m8n32k16.ld.c.f16.p0i32(i32* %ints, i32 32, i32 0)
  %v21 = extractvalue {i32, i32, i32, i32} %r21, 0
  store volatile i32 %v21, i32* %ints
  %r22 = call {float, float, float, float, float, float, float, float} @llvm.nvvm.hmma.m16n16k16.ld.c.f32.p0f32(float* %floats, i32 16, i32 1)
  %v22 = extractvalue {float, float, float, float, float, float, float, float} %r22, 0
  store volatile float %v22, float* %floats
  call void @llvm.nvvm.hmma.m16n16k16.st.c.f16.p0i32(i32* %ints, i32 16, i32 1, i32 %x, i32 %x, i32 %x, i32 %x)
  call void @llvm.nvvm.hmma.m16n16k16.st.c.f32.p0f32(float* %floats, i32 16, i32 0, float %f, float %f, float %f, float %f, float %f, float %f, float %f, float %f)
  %r25 = call {float, float, float, float, float, float, float, float} @llvm.nvvm.hmma.m16n16k16.mma.f32.f16(i32 1, i32 0, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x)
  %v25 = extractvalue {float, float, float, float, float, float, float, float} %r25, 0
  store volatile float %v25, float* %floats
  %r26 = call {i32, i32, i32, i32} @llvm.nvvm.hmma.m32n8k16.mma.f16.f32(i32 2, i32 0, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, i32 %x, float %f, float %f, float %f, float %f, float %f, float %f, float %f, float %f)
  %v26 = extractvalue {i32, i32, i32, i32} %r26, 0
  store volatile i32 %v26, i32* %ints
  ret void
}

declare {i32, i1} @llvm.nvvm.shfl.sync.i32(i32, i32, i32, i32, i32)
declare {i32, i1} @llvm.nvvm.vote.sync(i32, i32, i1)
declare {i32, i1} @llvm.nvvm.match.all.sync.i32(i32, i32)
declare i32 @llvm.nvvm.match.any.sync.i32(i32, i32)
declare {i32, i1} @llvm.nvvm.match.all.sync.i64(i32, i64)
declare i32 @llvm.nvvm.match.any.sync.i64(i32, i64)
declare void @llvm.nvvm.membar(i32)
declare void @llvm.nvvm.cluster.barrier(i32)
declare {i32, i32, i32, i32, i32, i32, i32, i32} @llvm.nvvm.hmma.m16n16k16.ld.a.p0i32(i32*, i32, i32)
declare {i32, i32, i32, i32, i32, i32, i32, i32} @llvm.nvvm.hmma.m32n8k16.ld.b.p0i32(i32*, i32, i32)
declare {i32, i32, i32, i32} @llvm.nvvm.hmma.m8n32k16.ld.c.f16.p0i32(i32*, i32, i32)
declare {float, float, float, float, float, float, float, float} @llvm.nvvm.hmma.m16n16k16.ld.c.f32.p0f32(float*, i32, i32)
declare void @llvm.nvvm.hmma.m16n16k16.st.c.f16.p0i32(i32*, i32, i32, i32, i32, i32, i32)
declare void @llvm.nvvm.hmma.m16n16k16.st.c.f32.p0f32(float*, i32, i32, float, float, float, float, float, float, float, float)
declare {float, float, float, float, float, float, float, float} @llvm.nvvm.hmma.m16n16k16.mma.f32.f16(i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32)
declare {i32, i32, i32, i32} @llvm.nvvm.hmma.m32n8k16.mma.f16.f32(i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, float, float, float, float, float, float, float, float)

!nvvm.annotations = !{!0}
!nvvmir.version = !{!1}
!0 = !{void (i32*, float*, i32, i64, float)* @k, !"kernel", i32 1}
!1 = !{i32 2, i32 0}
