"""Random programs mean the same linked by Offload and by stock LLVM. OFFLOAD_SEEDS says how many to try."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import pytest

from support import TESTS, run

SEEDS = int(os.environ.get("OFFLOAD_SEEDS", 100))
BATCH = 25  # seeds share the start-up of a process


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_no_seed_differs_from_stock_llvm(first: int, tmp_path: Path) -> None:
    last = min(first + BATCH, SEEDS) - 1
    report = run(sys.executable, "-m", "oracle", first, last, "--keep", tmp_path, cwd=TESTS).stdout
    totals = re.search(r"(\d+) seeds: 0 differ, (\d+) have no verdict", report)
    assert totals and int(totals[1]) == last - first + 1, report
    # A seed on which stock LLVM fails shows nothing, so there must be few.
    assert int(totals[2]) <= BATCH // 5, report
