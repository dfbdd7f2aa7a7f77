"""Random programs give the same values split, unsplit and through lld. OFFLOAD_SEEDS says how many to try."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import pytest

from random_program import LANES, generate
from run_kernel import CodeObject
from support import LLVM, link, run

TARGETS = [("gfx942", "-O3"), ("gfx1100", "-O2"), ("gfx90a", "-O0"), ("gfx1201", "-O1")]


def values(image: Path) -> dict[str, list[int]]:
    """What each kernel stores when all run in turn."""
    code, results = CodeObject(image), {}
    for kernel in sorted(code.kernels):
        code.run(kernel, 1, LANES, [buffer := np.arange(LANES, dtype=np.int32)])
        results[kernel] = buffer.tolist()
    return results


@pytest.mark.parametrize("seed", range(int(os.environ.get("OFFLOAD_SEEDS", 4))))
def test_splitting_changes_no_value(seed: int, tmp_path: Path) -> None:
    (arch, level), files = TARGETS[seed % len(TARGETS)], []
    for number, text in enumerate(generate(seed)):
        files.append(tmp_path / f"{number}.bc")
        run(LLVM / "opt", "-o", files[-1], input=text)

    split = link(tmp_path / "split", "--arch", arch, level, "--save-temps", *files)
    assert len(list(tmp_path.glob("split.*.o"))) > 2

    whole = link(tmp_path / "whole.bc", "--arch", arch, level, *files)
    run(LLVM / "llc", level, f"-mcpu={arch}", "-filetype=obj", whole, "-o", tmp_path / "whole.o")
    run(LLVM / "ld.lld", "-shared", tmp_path / "whole.o", "-o", tmp_path / "unsplit")
    peer = ["-shared", "--no-undefined", f"-plugin-opt=mcpu={arch}", "-plugin-opt=-amdgpu-internalize-symbols"]
    run(LLVM / "ld.lld", *peer, *files, "-o", tmp_path / "lld")

    expected = values(tmp_path / "lld")
    assert len({tuple(it) for it in expected.values()}) == 24
    assert values(split) == expected
    assert values(tmp_path / "unsplit") == expected
