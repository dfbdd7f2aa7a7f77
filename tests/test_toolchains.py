"""Builds the samples with the real drivers, by the commands that docs/toolchains.md shows."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from run_kernel import CodeObject
from support import BUILD, CUDA, LLVM, ROCM, ROOT, needs, run

PAGE = (ROOT / "docs/toolchains.md").read_text()
BLOCKS = {section.split("\n")[0]: re.findall(r"```sh\n(.*?)```", section, re.S) for section in re.split(r"\n#+ ", PAGE)}


def build(folder: Path, commands: str) -> None:
    """Runs commands in a copy of the samples, after the set-up for clang. A real device linker would fail the test."""
    shutil.copytree(ROOT / "examples/toolchains", folder, dirs_exist_ok=True)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(BUILD), str(LLVM), os.environ["PATH"]]),
        "HOME": str(folder),
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        # The SDK's HIP runtime may want a newer libstdc++ than the system's, and CMake asks for compiler-rt.
        "CCC_OVERRIDE_OPTIONS": "# +-Wl,--allow-shlib-undefined +--rtlib=libgcc +-Qunused-arguments",
    }
    run("bash", "-ec", BLOCKS["Set up clang"][0] + commands, cwd=folder, env=environment)


def load(code_object: Path) -> CodeObject:
    assert b"Linker: " not in code_object.read_bytes(), "lld signs its work"
    return CodeObject(code_object)


def check_lengths(code_object: Path) -> None:
    x, y = np.arange(128, dtype=np.float32), np.full(128, 4, np.float32)
    out = np.zeros_like(x)
    load(code_object).run("lengths", 2, 64, [x, y, out])
    np.testing.assert_allclose(out, np.hypot(x, y), rtol=1e-6)


def check_hip_program(program: Path) -> None:
    bundle = program.with_suffix(".hipfb")
    run(LLVM / "llvm-objcopy", "--dump-section", f".hip_fatbin={bundle}", program)
    bundler = [LLVM / "clang-offload-bundler", "--type=o", f"--input={bundle}"]
    entries = [entry for entry in run(*bundler, "--list").stdout.split() if "amdgcn" in entry]
    assert sorted(entry.split("--")[1] for entry in entries) == ["gfx1100", "gfx942"]
    for entry in entries:
        run(*bundler, "--unbundle", f"--targets={entry}", f"--output={program}.hsaco")
        check_lengths(Path(f"{program}.hsaco"))


def test_every_block_is_run() -> None:
    once = ["Set up clang", "CMake", "OpenCL C", "CUDA", "Rust for NVIDIA", "Rust for AMD"]
    counts = {"HIP": 2, "HIP with the new driver": 2} | dict.fromkeys(once, 1)
    assert {title: len(blocks) for title, blocks in BLOCKS.items() if blocks} == counts


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("title", ["HIP", "HIP with the new driver"])
def test_hip(tmp_path: Path, title: str, number: int) -> None:
    needs(ROCM / "lib/libamdhip64.so")
    build(tmp_path, BLOCKS[title][number])
    check_hip_program(tmp_path / "lengths")


def test_cmake(tmp_path: Path) -> None:
    needs(ROCM / "lib/cmake/hip-lang")
    build(tmp_path, BLOCKS["CMake"][0])
    check_hip_program(tmp_path / "build/lengths")


def test_a_debug_build_whose_host_link_is_lld_s(tmp_path: Path) -> None:
    needs(ROCM / "lib/libamdhip64.so")
    build(tmp_path, BLOCKS["HIP"][0].replace("-O3", "-O0 -g -gz -ffunction-sections -foffload-lto=thin -fuse-ld=lld"))
    assert "LLD" in run(LLVM / "llvm-readelf", "--string-dump=.comment", tmp_path / "lengths").stdout
    check_hip_program(tmp_path / "lengths")


@pytest.mark.parametrize("lto", ["-flto", ""])
def test_opencl(tmp_path: Path, lto: str) -> None:
    needs(ROCM / "amdgcn/bitcode/opencl.bc")
    build(tmp_path, BLOCKS["OpenCL C"][0].replace("-flto", lto))
    check_lengths(tmp_path / "lengths.hsaco")


@pytest.mark.parametrize("lto", ["-foffload-lto", ""])
def test_cuda(tmp_path: Path, lto: str) -> None:
    needs(CUDA / "lib64/libcudart.so")
    build(tmp_path, BLOCKS["CUDA"][0].replace("-foffload-lto", lto))
    assert any(path.is_file() for path in Path(os.environ["OFFLOAD_CACHE_DIR"]).rglob("*")), "Offload did not run"
    listing = run(needs(CUDA / "bin/cuobjdump"), "--dump-resource-usage", tmp_path / "lengths").stdout
    assert sorted(re.findall(r"arch = (\w+)", listing)) == ["sm_80", "sm_90"]
    assert listing.count("Function lengths:") == 2


def test_rust_for_nvidia(tmp_path: Path) -> None:
    build(tmp_path, BLOCKS["Rust for NVIDIA"][0])
    text = (tmp_path / "kernels.ptx").read_text()
    assert ".visible .entry square(" in text and "mul.rn.f32" in text and ".extern" not in text
    run(needs(CUDA / "bin/ptxas"), "-arch=sm_80", tmp_path / "kernels.ptx", "-o", tmp_path / "kernels.cubin")


@pytest.mark.parametrize("lto", ["-C linker-plugin-lto", ""])
def test_rust_for_amd(tmp_path: Path, lto: str) -> None:
    build(tmp_path, BLOCKS["Rust for AMD"][0].replace("-C linker-plugin-lto", lto))
    out = np.zeros(1, np.float32)
    load(tmp_path / "kernels.hsaco").run("square", 1, 1, [np.float32(7), out])
    assert out == 49
