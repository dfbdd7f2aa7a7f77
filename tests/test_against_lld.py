"""Links the same input with lld and with offload-ld, and compares what the two mean.

Each allowance here is one of the differences that docs/toolchains.md lists.
"""

from __future__ import annotations

import os
import shlex
import struct
from pathlib import Path
from typing import Any

import pytest
from elftools.elf.elffile import ELFFile

from support import BUILD, LLVM, ROCM, ROOT, SDK, TESTS, compiled, hip, hip_flags, metadata, needs, opencl, run

UNITS = ["pool2d", "im2col"]
if os.environ.get("OFFLOAD_FULL_CORPUS"):
    UNITS += ["unary", "norm", "cpy", "rope", "getrows", "binbcast"]
KERNELS = TESTS / "emulator/kernels.hip"

OPTIONAL = {"hostcall_buffer", "heap_v1", "printf_buffer", "multigrid_sync_arg", "default_queue", "completion_action"}
OPTIONAL = {f"hidden_{name}" for name in OPTIONAL | {"queue_ptr", "dynamic_lds_size"}}
FOLLOW_FROM_THE_CODE = {f".{kind}gpr_{what}count" for kind in "sva" for what in ("", "spill_")}
FOLLOW_FROM_THE_CODE |= {".private_segment_fixed_size"}
LANGUAGE = {".language", ".language_version"}
# What the optimiser could prove about an argument.
INFERRED = {".actual_access"}


class Meaning:
    def __init__(self, path: Path) -> None:
        self.kernels = metadata(path)
        self.exports: dict[str, tuple[str, int | None]] = {}
        self.descriptors: dict[str, bytes] = {}
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            self.header = elf["e_type"], elf["e_flags"], elf["e_ident"]["EI_OSABI"], elf["e_ident"]["EI_ABIVERSION"]
            for symbol in list(elf.get_section_by_name(".dynsym").iter_symbols())[1:]:
                kind = symbol["st_info"]["type"]
                self.exports[symbol.name] = kind, None if kind == "STT_FUNC" else symbol["st_size"]
                if symbol.name.endswith(".kd"):
                    file.seek(next(elf.address_offsets(symbol["st_value"])))
                    descriptor = file.read(64)
                    self.descriptors[symbol.name] = descriptor[:16] + bytes(8) + descriptor[24:]


def fixed_fields(descriptor: bytes) -> dict[str, int]:
    """The fields that do not follow from the code."""
    lds, _, arguments, rsrc1, properties, preload = struct.unpack("<3I36xI4x2H4x", descriptor)
    modes = rsrc1 >> 10
    return {"lds": lds, "arguments": arguments, "modes": modes, "wave32": properties >> 10 & 1, "preload": preload}


def both(tmp_path: Path, arch: str, source: Path) -> tuple[Meaning, Meaning]:
    needs(ROCM / "amdgcn/bitcode/oclc_isa_version_942.bc")
    out = tmp_path / "out.hsaco"
    line = run(ROOT / "benches/peer-link", arch, out, source, env=os.environ | {"PEER_PRINT": "1"}).stdout
    run(LLVM / "ld.lld", *shlex.split(line)[1:])
    theirs = Meaning(out)
    run(BUILD / "offload-ld", *shlex.split(line)[1:])
    return Meaning(out), theirs


def compare(ours: Meaning, theirs: Meaning) -> None:
    assert ours.header == theirs.header
    assert ours.kernels.keys() == theirs.kernels.keys() != set()
    assert theirs.exports.items() <= ours.exports.items()
    assert {kind for name, (kind, _) in ours.exports.items() if name not in theirs.exports} <= {"STT_OBJECT"}
    for name, kernel in ours.kernels.items():
        other = theirs.kernels[name]
        for key in (kernel.keys() | other.keys()) - FOLLOW_FROM_THE_CODE - LANGUAGE - {".args"}:
            assert kernel.get(key) == other.get(key), (name, key)
        mine, lld_s = (
            [{key: value for key, value in slot.items() if key not in INFERRED} for slot in it.get(".args", [])]
            for it in (kernel, other)
        )
        assert mine == [slot for slot in lld_s if slot[".value_kind"] not in OPTIONAL or slot in mine], name
        symbol = kernel[".symbol"]
        assert fixed_fields(ours.descriptors[symbol]) == fixed_fields(theirs.descriptors[symbol]), name


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx1100", "gfx1200"])
def test_the_emulator_s_kernels(tmp_path: Path, arch: str) -> None:
    compare(*both(tmp_path, arch, hip(KERNELS, arch)))


def test_opencl(tmp_path: Path) -> None:
    source = """__attribute__((reqd_work_group_size(8, 4, 1), vec_type_hint(float4)))
    kernel void k(global const float4 *restrict a, constant char *b, local int *c, short d, read_only image2d_t e) {
      local volatile int tile[100];
      tile[d] = c[d] = b[d] + a[d].y;
    }"""
    compare(*both(tmp_path, "gfx1100", opencl(source, "gfx1100", "-cl-kernel-arg-info")))


@pytest.mark.parametrize("unit", UNITS)
def test_the_corpus(tmp_path: Path, unit: str) -> None:
    needs(SDK / "src/ggml")
    compare(*both(tmp_path, "gfx942", Path(run(ROOT / "benches/get-corpus", "gfx942", unit).stdout.strip())))


def test_a_compiled_object_means_exactly_the_same(tmp_path: Path) -> None:
    needs(ROCM / "amdgcn/bitcode/oclc_isa_version_942.bc")
    assembly = compiled(KERNELS, ".s", *hip_flags("gfx942"), "-O3", "-S")
    run(
        LLVM / "llvm-mc", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", assembly, "-o", tmp_path / "k.o"
    )
    ours, theirs = both(tmp_path, "gfx942", tmp_path / "k.o")
    assert vars(ours) == vars(theirs)
