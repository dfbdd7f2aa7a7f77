"""Programs that earlier releases saved must open and run. They are never rebuilt."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest

from check_kernels import load
from support import TESTS, offload


@pytest.mark.parametrize(("saved_for", "arch"), [("gfx942", "gfx942"), ("amdgcnspirv", "gfx1100"), ("sm_80", "sm_80")])
def test_a_program_of_release_0_1_keeps_its_variables_and_flushes_denormals(
    saved_for: str, arch: str, tmp_path: Path
) -> None:
    out = tmp_path / ("out.ptx" if arch.startswith("sm_") else "out.hsaco")
    offload("finalize", "--arch", arch, TESTS / f"saved/{saved_for}.program", "-o", out)
    smallest_normal = np.finfo("f4").tiny
    values, count = np.float32([2, 4, 6, smallest_normal, 0.5]), np.int32([0])
    load(out).run("reverse_and_halve", 1, 4, [values, count])
    assert (list(values[:4]), count[0]) == ([0, 3, 2, 1], 41)
