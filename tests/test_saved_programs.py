"""Programs that earlier releases saved must open and run. They are never rebuilt."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest

from check_kernels import load
from support import TESTS, offload


def finalized(saved_for: str, arch: str, out: Path, *options: str) -> Path:
    offload("finalize", "--arch", arch, TESTS / f"saved/{saved_for}.program", "-o", out, *options)
    return out


targets = pytest.mark.parametrize(
    ("saved_for", "arch"), [("gfx942", "gfx942"), ("amdgcnspirv", "gfx1100"), ("sm_80", "sm_80")]
)


@targets
def test_a_program_of_release_0_1_runs(saved_for: str, arch: str, tmp_path: Path) -> None:
    image = finalized(saved_for, arch, tmp_path / ("out.ptx" if arch.startswith("sm_") else "out.hsaco"))
    values, count = np.float32([2, 4, 6, 8, 0.5]), np.int32([0])
    load(image).run("reverse_and_halve", 1, 4, [values, count])
    assert (list(values[:4]), count[0]) == ([4, 3, 2, 1], 41)


@targets
def test_it_still_flushes_denormals(saved_for: str, arch: str, tmp_path: Path) -> None:
    kind, sign = ("ptx", "mul.ftz.f32") if arch.startswith("sm_") else ("asm", "float_denorm_mode_32 0")
    assert sign in finalized(saved_for, arch, tmp_path / "out", "--emit", kind).read_text()
