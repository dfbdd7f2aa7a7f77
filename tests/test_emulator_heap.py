"""Device `malloc` and `free` run on the AMD emulator, through ockl's own allocator."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest

from run_kernel import CodeObject, Fault
from support import SDK, hip, hip_by_clang, link

SOURCE = """#include <hip/hip_runtime.h>
#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * blockDim.x + threadIdx.x)
KERNEL allocate(const long *counts, int **blocks) { blocks[I] = (int *)malloc(counts[I] * sizeof(int)); }
KERNEL release(int **blocks) { free(blocks[I]); }
KERNEL store(int **blocks, const long *places, const int *values) { blocks[I][places[I]] = values[I]; }
KERNEL load(int **blocks, const long *places, int *values) { values[I] = blocks[I][places[I]]; }
"""
LARGE = 1000  # so many integers do not fit in a slab


def allocate(code: CodeObject, counts: list[int]) -> np.ndarray:
    blocks = np.zeros(len(counts), np.uint64)
    code.run("allocate", 1, len(counts), [np.array(counts, np.int64), blocks])
    return blocks


@pytest.mark.parametrize("builder", ["clang", "offload", "offload with a newer ockl"])
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_blocks_are_apart_and_keep_their_values_between_launches(arch: str, builder: str, tmp_path: Path) -> None:
    libraries = ["--rocm-path", SDK / "ockl20"] if "newer" in builder else []
    image = hip_by_clang(SOURCE, arch) if builder == "clang" else link(tmp_path / "out", *libraries, hip(SOURCE, arch))
    code, rng = CodeObject(image), np.random.default_rng(0)
    counts = rng.choice([25, 32, 100, 700, LARGE], 80)
    blocks = allocate(code, counts.tolist())
    # Half of them are given back and taken anew.
    code.run("release", 1, 40, [blocks])
    blocks[:40] = allocate(code, counts[:40].tolist())

    order = blocks.argsort()
    assert blocks.all() and not (blocks % 16).any()
    assert (np.diff(blocks[order]) >= 4 * counts[order][:-1]).all()
    ends, values = [0 * counts, counts - 1], rng.integers(1, 2**31, (2, 80), np.int32)
    loaded = np.zeros_like(values)
    for kernel, data in ("store", values), ("load", loaded):
        for places, row in zip(ends, data, strict=True):
            code.run(kernel, 2, 40, [blocks, places, row])
    np.testing.assert_array_equal(loaded, values)


def test_what_cannot_be_allocated_is_null() -> None:
    assert (allocate(CodeObject(hip_by_clang(SOURCE, "gfx942")), [0, 2**40, LARGE]) != 0).tolist() == [0, 0, 1]


def test_misuse_of_a_large_block_is_a_fault() -> None:
    code, value = CodeObject(hip_by_clang(SOURCE, "gfx942")), np.zeros(1, np.int32)
    block = allocate(code, [LARGE])
    with pytest.raises(Fault, match="of an allocation on the heap"):
        code.run("load", 1, 1, [block, np.array([LARGE]), value])
    code.run("release", 1, 1, [block])
    with pytest.raises(Fault, match="unmapped"):
        code.run("load", 1, 1, [block, np.array([0]), value])
    with pytest.raises(Fault, match="no allocation starts"):
        code.run("release", 1, 1, [block])
