"""Runs two images of a program as a host would, and compares what they compute."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from oracle.findings import Findings
from oracle.llvm import StockError
from oracle.program import LANES, SHARED, Program, Variable
from run_kernel import Fault, Unsupported


class Device(Protocol):
    """A loaded image."""

    def run_structors(self, kind: str) -> None:
        """Runs the constructors for "init", and the destructors for "fini"."""

    def launch(self, kernel: str, buffer: NDArray[np.uint32]) -> None: ...

    def read(self, variable: str) -> bytes: ...


def host_variables(program: Program) -> list[Variable]:
    """The variables that the host can name, and that Offload therefore always exports."""
    named = [it for it in program.all(Variable) if it.home and not it.is_local and not it.is_link_once]
    return [it for it in named if it.space != SHARED]


def _observe(device: Device, kernels: list[str], variables: list[str]) -> dict[str, object]:
    seen: dict[str, object] = {}
    device.run_structors("init")
    for kernel in kernels:
        buffer = np.arange(1, LANES + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
        device.launch(kernel, buffer)
        seen[f"the result of {kernel}"] = buffer.tolist()
    device.run_structors("fini")
    return seen | {name: device.read(name).hex() for name in variables}


def compare(
    program: Program, ours: Callable[[], Device], stock: Callable[[], Device], in_both: Collection[str], found: Findings
) -> None:
    """`in_both` has the names that both images export."""
    kernels = program.requested or [it.name for it in program.kernels]
    variables = [it.name for it in host_variables(program) if it.name in in_both and not it.entries]
    try:
        expected = _observe(stock(), kernels, variables)
    except (Fault, Unsupported) as error:
        raise StockError(f"its image does not run: {error}") from None
    try:
        for subject, value in _observe(ours(), kernels, variables).items():
            found.expect("values", subject, value, expected[subject])
    except Fault as error:
        found.differ("fault", error)
    except Unsupported as error:
        found.differ("unsupported", error)


def compare_kernels(program: Program, ours: Collection[str], found: Findings) -> None:
    """Asking for one kernel may bring others along."""
    written = {it.name for it in program.kernels}
    present = {name for name in ours if not name.endswith(("init", "fini"))}
    found.expect("symbols", "the set of missing kernels", set(program.requested or written) - present, set())
    found.expect("symbols", "the set of unexpected kernels", present - written, set())
    found.kernels = len(present)
