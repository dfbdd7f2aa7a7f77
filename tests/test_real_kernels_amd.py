"""Kernels of ggml and rocPRIM compute the same bits from Offload's image as from lld's, and what numpy does.

Only the kernels that run are linked. With OFFLOAD_FULL_CORPUS set, whole units are, and all for both wave sizes.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from amd_launch import Array, Launch
from ggml_launches import GGML
from rocprim_launches import ROCPRIM
from run_kernel import CodeObject
from support import LLVM, ROCM, ROOT, SDK, TESTS, hip, link, needs, run

FULL = bool(os.environ.get("OFFLOAD_FULL_CORPUS"))
UNITS = GGML | {"rocprim": ROCPRIM}
BUILDS = [(unit, "gfx942") for unit in UNITS]
BUILDS += [(unit, "gfx1100") for unit in GGML if FULL or unit in ("norm", "cpy", "ggml_dot")]
# This version of rocPRIM knows no later processor with wavefronts of 32.
BUILDS += [("rocprim", "gfx1030")]


def bitcode(unit: str, arch: str) -> Path:
    if unit == "rocprim":
        include = needs(SDK / "debian/usr/include/rocprim").parent
        # It expects a macro and a field that clang and HIP have dropped.
        flags = [f"-I{include}", f"-D__AMDGCN_WAVEFRONT_SIZE={64 if arch == 'gfx942' else 32}", "-DgcnArch=major"]
        flags += ["-Wno-missing-template-arg-list-after-template-kw"]
    else:
        ggml = needs(SDK / "src/ggml")
        if unit != "ggml_dot":
            return Path(run(ROOT / "benches/get-corpus", arch, unit).stdout.strip())
        folders = ggml / "include", ggml / "src", ggml / "src/ggml-cuda", ROOT / "benches/stub"
        flags = ["-DGGML_USE_HIP", *(f"-I{it}" for it in folders)]
    return hip(TESTS / f"real_kernels/{unit}.hip", arch, "-std=c++17", "-DNDEBUG", *flags)


def kernel_symbols(module: Path) -> dict[str, str]:
    """The symbol of each kernel, by its name without namespaces, return types and parameter lists."""
    symbols = re.findall(
        r"^define .*amdgpu_kernel void @([^(]+)", run(LLVM / "llvm-dis", module, "-o", "-").stdout, re.M
    )
    names = run(LLVM / "llvm-cxxfilt", input="\n".join(symbols)).stdout.splitlines()
    return {re.sub(r" ?\([^()]*\)|void |\w+::", "", name): it for name, it in zip(names, symbols, strict=True)}


class Images:
    """A unit as Offload links it and as lld does."""

    def __init__(self, unit: str, arch: str, folder: Path) -> None:
        needs(ROCM / "amdgcn/bitcode/oclc_isa_version_942.bc")
        module = bitcode(unit, arch)
        self.symbols = kernel_symbols(module)
        unused = [f"--func={symbol}" for name, symbol in self.symbols.items() if name not in UNITS[unit]]
        if unused and not FULL:
            # This table would keep some of them, for the host's sake.
            if "__clang_gpu_used_external" in run(LLVM / "llvm-nm", module).stdout:
                unused.append("--glob=__clang_gpu_used_external")
            run(LLVM / "llvm-extract", "--delete", *unused, module, "-o", folder / "part.bc")
            module = folder / "part.bc"
        run(ROOT / "benches/peer-link", arch, folder / "lld.hsaco", module)
        self.stock = CodeObject(folder / "lld.hsaco")
        self.ours = CodeObject(link(folder / "offload.hsaco", module))


# Not a fixture of the module, which would link before conftest.py has set the environment.
IMAGES: dict[tuple[str, str], Images] = {}


def as_parameter(value: Any, size: int) -> Any:
    if isinstance(value, int):
        return np.array(value, f"i{size}")
    return np.float32(value) if isinstance(value, float) else value


def execute(code: CodeObject, symbol: str, launch: Launch) -> list[Array]:
    """The arguments as the kernel leaves them."""
    slots = code.kernels[symbol][".args"]
    arguments = [as_parameter(value, slot[".size"]) for value, slot in zip(launch.arguments, slots, strict=False)]
    code.run(symbol, launch.grid, launch.block, arguments, launch.shared_bytes)
    return arguments


@pytest.mark.parametrize(
    ("unit", "arch", "kernel"), [(unit, arch, kernel) for unit, arch in BUILDS for kernel in UNITS[unit]]
)
def test_a_kernel(unit: str, arch: str, kernel: str, tmp_path: Path) -> None:
    if (unit, arch) not in IMAGES:
        IMAGES[unit, arch] = Images(unit, arch, tmp_path)
    images = IMAGES[unit, arch]
    stock, ours = (UNITS[unit][kernel](np.random.default_rng(1)) for _ in range(2))
    after_stock = execute(images.stock, images.symbols[kernel], stock)
    after_ours = execute(images.ours, images.symbols[kernel], ours)

    # If these fail, suspect the emulator or the launch, and not Offload.
    values = stock.output if stock.output.dtype.names is None else stock.output["scale"]
    assert np.isfinite(values).all() and np.count_nonzero(values) > values.size / 3 and np.ptp(values.astype("f8")) > 0
    if stock.expected is not None and stock.tolerance:
        np.testing.assert_allclose(stock.output, stock.expected, 0, stock.tolerance * abs(stock.expected).max())
    elif stock.expected is not None:
        np.testing.assert_array_equal(stock.output, stock.expected)

    np.testing.assert_array_equal(ours.output, stock.output)
    assert [it.tobytes() for it in after_ours] == [it.tobytes() for it in after_stock]
