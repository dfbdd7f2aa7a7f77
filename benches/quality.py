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
    size: int = 0
    peer_size: int = 0

    def __add__(self, other: Comparison) -> Comparison:
        sums = (mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        return Comparison(*sums)

    def cells(self) -> tuple[str, str]:
        return f"{self.worse} of {self.kernels}", f"{self.size / max(self.peer_size, 1) - 1:+.1%}"


def kernels(image: Path) -> dict[str, Any]:
    """By name, less the suffix that -fgpu-rdc gives to static kernels."""
    (report,) = json.loads(offload("inspect", "--json", image).stdout)["images"]
    return {re.sub(r"\.intern\.\w+$", "", kernel["name"]): kernel for kernel in report["kernels"]}


def code_size(image: Path) -> int:
    with image.open("rb") as file:
        return sum(section["sh_size"] for section in ELFFile(file).iter_sections() if section["sh_flags"] & 4)


def compare(image: Path, peers: Path) -> Comparison:
    """A kernel is worse if it loses occupancy or gains scratch, or in a cubin if it gains registers or spills."""
    mine, theirs = kernels(image), kernels(peers)
    assert mine.keys() == theirs.keys(), f"{image} and {peers} have different kernels"
    costs = {"registers": 1, "spills": 1} if image.suffix == ".cubin" else {"occupancy": -1, "scratch": 1}
    worse = sum(any(sign * (mine[name][key] - theirs[name][key]) > 0 for key, sign in costs.items()) for name in mine)
    return Comparison(len(mine), worse, code_size(image), code_size(peers))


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
