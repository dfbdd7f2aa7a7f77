"""Compares the code in our images with the peer's."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from elftools.elf.elffile import ELFFile

import check_kernels
from run_kernel import CodeObject, Result
from support import offload


@dataclass(frozen=True)
class Comparison:
    kernels: int = 0
    worse: int = 0
    lose_occupancy: int = 0
    dynamic_stacks: int = 0
    spill: int = 0
    size: int = 0
    peer_size: int = 0

    def __add__(self, other: Comparison) -> Comparison:
        sums = (mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        return Comparison(*sums)

    def cells(self) -> tuple[str, str]:
        """The worse kernels, with how many of them are so in each grave way, and the size against the peer's."""
        ways = {"lose occupancy": self.lose_occupancy, "gain a dynamic stack": self.dynamic_stacks, "spill": self.spill}
        detail = ", ".join(f"{count} {way}" for way, count in ways.items() if count)
        worse = f"{self.worse} of {self.kernels}" + (f" ({detail})" if detail else "")
        return worse, f"{self.size / max(self.peer_size, 1) - 1:+.1%}"


def kernels(image: Path) -> dict[str, Any]:
    """By name, less the suffix that -fgpu-rdc gives to static kernels."""
    (report,) = json.loads(offload("inspect", "--json", image).stdout)["images"]
    return {re.sub(r"\.intern\.\w+$", "", kernel["name"]): kernel for kernel in report["kernels"]}


def code_size(image: Path) -> int:
    with image.open("rb") as file:
        return sum(section["sh_size"] for section in ELFFile(file).iter_sections() if section["sh_flags"] & 4)


def compare(image: Path, peers: Path) -> Comparison:
    """A kernel is worse if it gains scratch, spills or a dynamic stack, or loses occupancy.

    A cubin does not state its occupancy, so there any further register counts.
    """
    mine, theirs = kernels(image), kernels(peers)
    assert mine.keys() == theirs.keys(), f"{image} and {peers} have different kernels"

    def gain(cost: str) -> set[str]:
        return {name for name in mine if (mine[name][cost] or 0) > (theirs[name][cost] or 0)}

    if image.suffix == ".cubin":
        lose_occupancy, others = set(), gain("registers")
    else:
        lose_occupancy = {name for name in mine if mine[name]["occupancy"] < theirs[name]["occupancy"]}
        others = gain("scratch")
    dynamic_stacks, spill = gain("dynamic_stack"), gain("spills")
    return Comparison(
        kernels=len(mine),
        worse=len(lose_occupancy | dynamic_stacks | spill | others),
        lose_occupancy=len(lose_occupancy),
        dynamic_stacks=len(dynamic_stacks),
        spill=len(spill),
        size=code_size(image),
        peer_size=code_size(peers),
    )


class Counting(CodeObject):
    """Counts the instructions that each kernel executes."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.executed: dict[str, int] = {}

    def run(self, kernel_name: str, *arguments: Any, **options: Any) -> Result:
        result = super().run(kernel_name, *arguments, **options)
        self.executed[kernel_name] = result.instructions
        return result


def executed(image: Path) -> dict[str, int]:
    """Runs the emulator's own kernels, with their checks, or those of loops.hip."""
    code = Counting(image)
    for name in code.kernels:
        if name in check_kernels.CHECKS:
            check_kernels.CHECKS[name](code)
        else:
            code.run(name, 2, 64, [np.linspace(0.1, 3, 1024, dtype="f4"), np.zeros(1024, "f4"), np.int32(512)])
    return code.executed
