#!/bin/sh
# Compiles the kernels once for each vendor, links them for every target in offload.toml, and holds them to [check].
# It needs offload in PATH, clang 22, and ROCM_PATH and CUDA_PATH. It needs no GPU.
set -eu
cd "$(dirname "$0")"
mkdir -p build
compile() { "${CLANG:-clang-22}" --offload-device-only -fgpu-rdc -nogpulib -O3 -emit-llvm -c "$@" kernels.cpp; }

compile -x hip --rocm-path="$ROCM_PATH" --offload-arch=amdgcnspirv --no-gpu-bundle-output -o build/amd.bc
compile -x cuda --cuda-path="$CUDA_PATH" --offload-arch=sm_80 -Wno-unknown-cuda-version -o build/nvidia.bc

offload link build/amd.bc -o build/kernels.hipfb
offload link build/nvidia.bc -o build/kernels.fatbin
offload check build/kernels.hipfb build/kernels.fatbin --junit build/checks.xml
