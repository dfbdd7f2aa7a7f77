"""Compiles OpenMP for the tests and the benchmarks, and links it with stock LLVM."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from support import CUDA, LLVM, LLVM_22, SDK, TESTS, needs, offload, run

SOURCES = [TESTS / "openmp/regions.c", TESTS / "openmp/callees.c"]
CLANGS = {22: LLVM_22 / "clang", 23: LLVM / "clang"}


def runtime(arch: str) -> Path:
    triple = "nvptx64-nvidia-cuda" if arch.startswith("sm_") else "amdgcn-amd-amdhsa"
    return needs(SDK / "openmp" / triple / "libompdevice.a")


def image_in(folder: Path, arch: str, stem: str = "image") -> Path:
    return folder / (stem + (".ptx" if arch.startswith("sm_") else ".hsaco"))


def device_flags(arch: str) -> list[str]:
    return ["-fopenmp", f"--offload-arch={arch}", f"--cuda-path={CUDA}", "-nogpulib", "-foffload-lto", "-w"]


def bitcode(folder: Path, source: Path, arch: str, *flags: str, clang: int = 22) -> Path:
    out = folder / f"{source.stem}.bc"
    run(
        CLANGS[clang],
        *device_flags(arch),
        "-O3",
        *flags,
        "--offload-device-only",
        "-emit-llvm",
        "-c",
        source,
        "-o",
        out,
    )
    return out


def stock_link(out: Path, arch: str, *inputs: Path) -> list[object]:
    """The command with which LLVM 23 links these."""
    if arch.startswith("sm_"):
        target = [f"--cuda-path={CUDA}", "-arch", arch, "--feature", "+ptx88"]
        return [LLVM / "clang-nvlink-wrapper", *target, "-O3", "--lto-emit-asm", "-o", out, *inputs]
    target = ["-m", "elf64_amdgpu", f"-plugin-opt=mcpu={arch}"]
    return [LLVM / "ld.lld", *target, "--no-undefined", "-shared", "-plugin-opt=O3", "--lto-CGO3", "-o", out, *inputs]


def resources(image: Path, arch: str) -> dict[str, Any]:
    """What `offload inspect` says of each kernel, by the function that has the region."""
    if image.suffix == ".ptx":
        run(CUDA / "bin/ptxas", "-arch", arch, image, "-o", image.with_suffix(".cubin"))
        image = image.with_suffix(".cubin")
    (report,) = json.loads(offload("inspect", "--json", image).stdout)["images"]
    return {function_of(kernel["name"]): kernel for kernel in report["kernels"]}


def function_of(kernel: str) -> str:
    return re.sub(r"^__omp_offloading_[0-9a-f]+_[0-9a-f]+_|_l\d+$", "", kernel)
