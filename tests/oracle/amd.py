"""Compares Offload's code object with lld's."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from oracle import loader, values
from oracle.findings import Findings
from oracle.links import Links
from oracle.program import DYNAMIC_SHARED_BYTES, LANES, Program, Variable
from run_kernel import CodeObject, Fault
from support import ROCM

# A SIMD's VGPRs, how many of them a wave is given at a time, and the most waves.
_REGISTER_FILES = {
    "gfx90a": (512, 8, 8),
    "gfx942": (512, 8, 8),
    "gfx1030": (1024, 16, 16),
    "gfx1100": (1536, 24, 16),
    "gfx1201": (1536, 24, 16),
}
_SAME_METADATA = [".wavefront_size", ".max_flat_workgroup_size", ".device_enqueue_symbol"]


class _Image:
    def __init__(self, path: Path) -> None:
        self.code = CodeObject(path)
        elf: Any = ELFFile(io.BytesIO(path.read_bytes()))
        self.sections = {it.name: it for it in elf.iter_sections()}
        symbols = self.sections[".dynsym"].iter_symbols()
        self.sizes: dict[str, int] = {it.name: it["st_size"] for it in symbols if it["st_shndx"] != "SHN_UNDEF"}

    def run_structors(self, kind: str) -> None:
        if f"amdgcn.device.{kind}" in self.code.kernels:
            self.code.run(f"amdgcn.device.{kind}", 1, 1, [])

    def launch(self, kernel: str, buffer: NDArray[np.uint32]) -> None:
        self.code.run(kernel, 1, LANES, [buffer], DYNAMIC_SHARED_BYTES, max_instructions=100_000)

    def read(self, variable: str) -> bytes:
        return self.code.variable(variable, np.uint8).tobytes()


def compare(links: Links, found: Findings) -> None:
    program, stock = links.program, _Image(links.by_stock())
    path = links.by_offload("offload.hsaco")
    if objection := loader.objection_to(path, ROCM):
        found.differ("loader", objection)
    try:
        ours = _Image(path)
    except Fault as error:
        found.differ("fault", error)
        return
    values.compare_kernels(program, ours.code.kernels, found)
    _compare_variables(program, ours, stock, found)
    if not program.requested:
        _compare_sections(program, ours, stock, found)
    for name in (it.name for it in program.kernels if it.name in ours.code.kernels):
        _compare_kernel(program, ours.code.kernels[name], stock.code.kernels[name], found)
    values.compare(program, lambda: ours, lambda: stock, ours.sizes.keys() & stock.sizes.keys(), found)


def _compare_variables(program: Program, ours: _Image, stock: _Image, found: Findings) -> None:
    for variable in values.host_variables(program):
        # lld leaves out hidden and unused variables. Offload exports those too, if they come from bitcode.
        is_from_bitcode = all(file and not file.is_compiled for file in [variable.home, *variable.copies])
        is_promised = variable.name in stock.sizes or is_from_bitcode
        if variable.name in ours.sizes or is_promised and not program.requested:
            size = stock.sizes.get(variable.name, len(variable.data))
            found.expect("symbols", f"the size of {variable.name}", ours.sizes.get(variable.name), size)


def _compare_sections(program: Program, ours: _Image, stock: _Image, found: Findings) -> None:
    """What `llvm.used` names must be in its section. Either linker may drop the rest."""
    for variable in program.all(Variable):
        if variable.section and variable.section in stock.sections and variable.kept_by == "llvm.used":
            if variable.section not in ours.sections or variable.data not in ours.sections[variable.section].data():
                found.differ("sections", f"{variable.section} lacks {variable.name}")
            elif variable.numbers:
                kinds = [
                    (it["sh_type"], it["sh_flags"] & 7) for it in (x.sections[variable.section] for x in (ours, stock))
                ]
                found.expect("sections", f"the kind of {variable.section}", *kinds)


def _occupancy(arch: str, kernel: dict[str, Any]) -> int:
    registers, granule, most = _REGISTER_FILES[arch]
    granules = max(-(-int(kernel[".vgpr_count"]) // granule), 1)
    return min(registers // (granules * granule), most)


def _compare_kernel(program: Program, ours: dict[str, Any], stock: dict[str, Any], found: Findings) -> None:
    name, plan = ours[".name"], program.plan
    for key in _SAME_METADATA:
        found.expect("metadata", f"{key} of {name}", ours.get(key), stock.get(key))
    # lld has seen into the files that Offload got as objects, and nothing is promised of speed at -O0.
    if plan.has_compiled_files or plan.level == 0:
        return
    if ours[".uses_dynamic_stack"] and not stock[".uses_dynamic_stack"]:
        found.differ("stack", f"{name} has a dynamic stack")
    if ours[".vgpr_spill_count"] and not stock[".vgpr_spill_count"]:
        found.differ("stack", f"{name} spills {ours['.vgpr_spill_count']} registers")
    found.lose_occupancy += _occupancy(plan.arch, ours) < _occupancy(plan.arch, stock)
