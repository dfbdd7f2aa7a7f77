"""Tests the PTX interpreter itself: what it refuses, how it links, and its arithmetic against others'."""

from __future__ import annotations

import ctypes
import ctypes.util
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from ptx_alu import operation
from ptx_float import FORMATS
from ptx_parse import TYPE_BITS
from ptx_run import Fault, PtxModule, Unsupported
from support import CUDA, needs, run

HEADER = ".version 8.8\n.target sm_90\n.address_size 64\n"


def kernel(body: str, bounds: str = "") -> str:
    """`%out` holds the one argument, and `%t` the thread's index."""
    return f""".visible .entry k(.param .u64 out) {bounds} {{
        .reg .pred %p; .reg .b16 %h; .reg .b32 %r, %t; .reg .b64 %d, %out;
        ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;
        {body}
    }}"""


def write(folder: Path, *texts: str) -> list[Path]:
    paths = [folder / f"{index}.ptx" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(HEADER + text)
    return paths


def launch(folder: Path, *texts: str, grid: int = 1, block: int = 1) -> list[int]:
    out = np.zeros(4, np.uint32)
    PtxModule(write(folder, *texts)).run("k", grid, block, [out], shared_bytes=8, max_instructions=200_000)
    return out.tolist()


DECLARATIONS = """
.global .align 4 .b8 first[8]; .global .align 4 .b8 second[8]; .const .u32 fixed = 1;
.shared .align 4 .b8 tile[8]; .extern .shared .align 4 .b8 extra[];
.extern .global .u32 nowhere; .extern .func missing();
.func takes_word(.param .b32 x) { ret; }
.func endless() { call endless; }
.func (.param .b64 result) dangling() {
    .local .u32 own; .reg .b64 %d; cvta.local.u64 %d, own; st.param.b64 [result], %d;
}
"""
FAULTS = {
    "ld.u32 %r, [%out+16];": "offset 16 of argument 0, which has 16 bytes, in k: ld.u32 %r",
    "st.u32 [%out+-4], 0;": "offset -4 of argument 0",
    "ld.u32 %r, [%out+2];": "misaligned 4-byte access at offset 2",
    "ld.global.u32 %r, [first+8];": "offset 8 of first",
    "ld.global.u64 %d, [second];": "misaligned 8-byte access at offset 0 of second",
    "ld.shared.v2.u32 {%r, %t}, [tile];": "misaligned 8-byte access at offset 0 of tile",
    "ld.shared.u64 %d, [extra];": "misaligned 8-byte access at offset 0 of dynamic shared",
    "ld.shared.u32 %r, [extra+8];": "offset 8 of dynamic shared",
    ".local .align 2 .b8 own[4]; ld.local.u32 %r, [own];": "misaligned 4-byte access at offset 0 of own",
    "ld.param.u32 %r, [out+8];": "offset 8 of out",
    "{ .param .b32 x; st.param.b64 [x], 0; }": "8-byte access at offset 0 of x",
    "mov.u64 %d, 0; ld.u32 %r, [%d];": "unmapped global address 0x0",
    "mov.u64 %d, tile; ld.u32 %r, [%d];": "unmapped global address",
    "cvta.shared.u64 %d, tile; ld.shared.u32 %r, [%d];": "unmapped shared address",
    "cvta.shared.u64 %d, tile; ld.global.u32 %r, [%d];": "unmapped global address",
    "ld.global.u32 %r, [tile];": "tile is not in global memory",
    "cvta.const.u64 %d, fixed; st.u32 [%d], 0;": "store to const memory",
    ".local .u32 own; atom.add.u32 %r, [own], 1;": "atomic access to local memory",
    "{ .param .b64 x; call (x), dangling; ld.param.b64 %d, [x]; } ld.u32 %r, [%d];": "unmapped local address",
    "ld.u32 %r, [%d];": "unmapped global address 0xdeadbeef",
    "ld.global.u32 %r, [nowhere];": "no file defines nowhere",
    "call missing;": "no file defines missing",
    "call endless;": "calls are nested",
    "{ .param .b64 x; call takes_word, (x); }": "takes_word takes",
    "any: .callprototype _ (); mov.u64 %d, takes_word; call %d, (), any;": "takes_word takes",
    "any: .callprototype _ (); call %out, (), any;": "is not a function",
    "mov.u32 %undeclared, 0;": "not a declared register",
    "trap;": "trap",
    "again: bra again;": "still running",
    "shfl.sync.idx.b32 %r, %t, 0, 31, 1;": "lane 1 is not in its own mask",
    "setp.eq.u32 %p, %t, 0; @%p bar.warp.sync 3; bar.sync 0;": "deadlock",
    "setp.eq.u32 %p, %t, 0; @%p bar.sync 0; @!%p bar.sync 0;": "divided between two barriers",
}


@pytest.mark.parametrize("body", FAULTS)
def test_faults(tmp_path: Path, body: str) -> None:
    with pytest.raises(Fault, match=FAULTS[body]):
        launch(tmp_path, DECLARATIONS + kernel(body), block=2)


@pytest.mark.parametrize("bounds", [".maxntid 16, 2", ".reqntid 64"])
def test_launch_bounds_are_enforced(tmp_path: Path, bounds: str) -> None:
    with pytest.raises(Fault, match="the kernel (allows|requires)"):
        launch(tmp_path, kernel("ret;", bounds), block=33)


@pytest.mark.parametrize(
    "body",
    [
        "fns.b32 %r, %t, 0, 1;",
        "prmt.b32.f4e %r, %t, %t, 1;",
        "ld.mystery.u32 %r, [%out];",
        "mov.u32 %r, %pm0;",
        "barrier.cluster.wait;",
        "cp.async.wait_all;",
    ],
)
def test_the_unknown_is_unsupported_once_it_is_reached(tmp_path: Path, body: str) -> None:
    assert launch(tmp_path, kernel(f"st.u32 [%out], 1; ret; {body}"))[0] == 1
    with pytest.raises(Unsupported):
        launch(tmp_path, kernel(body))


def test_only_global_memory_starts_as_zero(tmp_path: Path) -> None:
    body = """.local .u32 own; st.u32 [%out], %r; ld.local.u32 %r, [own]; st.u32 [%out+4], %r;
        ld.shared.u32 %r, [tile]; st.u32 [%out+8], %r; st.shared.u32 [tile], 0;
        ld.global.u32 %r, [first]; st.u32 [%out+12], %r;"""
    assert [it != 0 for it in launch(tmp_path, DECLARATIONS + kernel(body), grid=2)] == [True, True, True, False]


def test_a_load_may_read_padding_and_a_store_may_not_write_it(tmp_path: Path) -> None:
    odd = ".global .align 4 .b8 odd[3] = {1, 2, 3};"
    *found, padding = launch(tmp_path, odd + kernel("ld.u32 %r, [odd]; st.u32 [%out], %r;"))[0].to_bytes(4, "little")
    assert found == [1, 2, 3] and padding != 0
    with pytest.raises(Fault, match="which has 3 bytes"):
        launch(tmp_path, odd + kernel("st.u32 [odd], 0;"))


def test_a_warp_that_only_arrives_does_not_wait(tmp_path: Path) -> None:
    body = """setp.lt.u32 %p, %t, 32; @%p bra consumer;
        st.shared.u32 [tile], 7; bar.arrive 1, 64; ret;
        consumer: bar.sync 1, 64; ld.shared.u32 %r, [tile]; st.u32 [%out], %r;"""
    assert launch(tmp_path, DECLARATIONS + kernel(body), block=64)[0] == 7


def returning(linkage: str, name: str, value: int) -> str:
    return f"{linkage} .func (.param .b32 result) {name}() {{ st.param.b32 [result], {value}; ret; }}\n"


def test_files_are_linked_by_name(tmp_path: Path) -> None:
    calls = "".join(
        f"{{ .param .b32 x; call (x), {name}; ld.param.b32 %r, [x]; st.u32 [%out+{4 * index}], %r; }}"
        for index, name in enumerate(["own", "replaced", "second_name"])
    )
    user = returning("", "own", 1) + returning(".weak", "replaced", 2) + ".common .global .u32 pool[1];"
    user += ".extern .func (.param .b32 result) second_name();"
    user += kernel(calls + "mov.u64 %d, pool; st.u32 [%d+8], 6; ld.u32 %r, [%d+8]; st.u32 [%out+12], %r;")
    library = returning(".visible", "own", 3) + returning(".visible", "replaced", 4) + returning("", "aliased", 5)
    library += ".visible .func (.param .b32 result) second_name(); .alias second_name, aliased;"
    library += ".common .global .u32 pool[3];"
    assert launch(tmp_path, user, library) == launch(tmp_path, library, user) == [1, 4, 5, 6]
    with pytest.raises(Fault, match="both 0.ptx and 1.ptx define own"):
        launch(tmp_path, library, library)


# Rounding, against the host's processor and C library

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
X86_ROUNDINGS = {"rn": 0, "rm": 0x400, "rp": 0x800, "rz": 0xC00}


@contextmanager
def host_rounding(mode: str) -> Iterator[None]:
    assert LIBM.fesetround(X86_ROUNDINGS[mode]) == 0
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        LIBM.fesetround(X86_ROUNDINGS["rn"])


def awkward_floats(dtype: Any, seed: int) -> Any:
    """Any bits at all, numbers near enough to cancel, and the ends of the range."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    ends = np.array([0, 1, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
    parts = [np.frombuffer(rng.bytes(100 * limits.bits // 8), dtype), rng.normal(size=100).astype(dtype)]
    return rng.permutation(np.concatenate([*parts, *[ends, -ends] * 15]))


@pytest.mark.parametrize("mode", X86_ROUNDINGS)
@pytest.mark.parametrize("bits", [32, 64])
def test_rounding_agrees_with_the_host(bits: int, mode: str) -> None:
    dtype, c_type = (np.float32, ctypes.c_float) if bits == 32 else (np.float64, ctypes.c_double)
    fma = ctypes.CFUNCTYPE(c_type, c_type, c_type, c_type)(("fmaf" if bits == 32 else "fma", LIBM))
    a, b, c = (awkward_floats(dtype, seed) for seed in range(3))
    doubles, whole = awkward_floats(np.float64, 3), np.random.default_rng(4).integers(-(2**63), 2**63, 99)
    with host_rounding(mode):
        cases = {
            "add.{}": (a + b, a, b),
            "sub.{}": (a - b, a, b),
            "mul.{}": (a * b, a, b),
            "div.{}": (a / b, a, b),
            "sqrt.{}": (np.sqrt(a), a),
            "fma.{}": (np.array(list(map(fma, a, b, c)), dtype), a, b, c),
            "cvt.{}.f64": (doubles.astype(dtype), doubles),
            "cvt.{}.s64": (whole.astype(dtype), whole),
        }
    for template, (expected, *operands) in cases.items():
        compute = operation(template.format(f"{mode}.f{bits}")).compute
        columns = [(it if it is whole else it.view(f"u{it.itemsize}")).tolist() for it in operands]
        found = np.array(list(map(compute, *columns)), f"u{bits // 8}")
        same = (found == expected.view(found.dtype)) | np.isnan(found.view(dtype)) & np.isnan(expected)
        assert same.all(), (template, [it[same.argmin()] for it in operands])


# Single instructions, against what ptxas computes when their operands are constants

FOLDED = """
add.s32 add.sat.s32 mul.lo.s32 mul.hi.s32 mul.hi.u32 mul.wide.s16 mul.wide.u16 mad.lo.s32 mad.hi.sat.s32 mul24.lo.s32
mul24.hi.s32 mul24.hi.u32 mad24.lo.u32 sad.s32 sad.u32 div.s32 div.u32 rem.s32 rem.u32 abs.s32 neg.s32 min.s32 max.u32
min.s16 popc.b32 popc.b64 clz.b32 clz.b64 brev.b32 bfind.s32 bfind.u32 bfind.shiftamt.s32 bfind.shiftamt.u64 bfe.s32
bfe.u32 bfi.b32 szext.wrap.s32 szext.clamp.u32 cnot.b32 shl.b32 shr.s32 shr.u32 shr.s16 shl.b16 shf.l.wrap.b32
shf.r.wrap.b32 shf.l.clamp.b32 shf.r.clamp.b32 add.rn.f32 add.rn.ftz.f32 mul.rn.ftz.f32 min.f32 max.f32 min.NaN.f32
max.ftz.f32 abs.ftz.f32 neg.f32 cvt.s32.s8 cvt.u32.s16 cvt.sat.u16.s32 cvt.sat.s16.u32 cvt.rzi.s32.f32 cvt.rni.s32.f32
cvt.rmi.u32.f32 cvt.rpi.s32.f32 cvt.rzi.s32.f64 cvt.rni.u32.f64 cvt.rn.f32.u32 cvt.rn.f32.f64 cvt.rni.f32.f32
cvt.rpi.f32.f32 cvt.sat.f32.f32 cvt.rn.f16.f32 cvt.f32.f16 cvt.rn.bf16.f32 cvt.f32.bf16 cvt.rn.f16x2.f32
cvt.rna.tf32.f32 set.lt.u32.s32 set.hs.f32.u32 set.ltu.u32.f32 set.ne.u32.f32 set.num.s32.f32 set.eq.ftz.u32.f32
slct.b32.s32 slct.b32.f32 testp.normal.f32 testp.subnormal.f32 testp.finite.f32
""".split()
TRIALS = 40


def awkward_bits(rng: random.Random, type: str) -> int:
    bits = TYPE_BITS[type]
    if format := FORMATS.get(type):
        ends = [0, 1, format.infinity, format.nan, format.round(2.5), format.round(rng.uniform(0, 300))]
        magnitude = rng.choice([*ends, rng.randrange(format.infinity)])
        # Which NaN comes of a negative one is unspecified.
        return magnitude if magnitude == format.nan else magnitude | rng.choice([0, format.sign])
    return rng.choice([0, 2**bits - 1, 2 ** (bits - 1), *rng.sample(range(40), 3), *map(rng.getrandbits, [bits] * 3)])


def stored_constants(listing: str) -> dict[int, int]:
    """By offset, the constants that machine code stores. What it leaves to be computed is missing."""
    known = {"RZ": 0}
    stored: dict[int, int] = {}
    for name, target, rest in re.findall(r"\*/\s+(?:@\S+ )?(\S+) ([^,;]+), ([^;]+) ;", listing):
        last = rest.split(", ")[-1].removesuffix(".reuse")
        value = int(last, 16) & 0xFFFFFFFF if re.fullmatch(r"-?0x\w+", last) else known.get(last)
        if name.startswith("STG"):
            offset = re.search(r"\+(0x\w+)", target)
            stored |= {} if value is None else {int(offset[1], 16) if offset else 0: value}
        elif name in ("MOV", "IMAD.MOV.U32") and value is not None:
            known[target] = value
        elif target != "RZ":
            known.pop(target, None)
    return stored


def on_constants(rng: random.Random, opcode: str) -> str:
    """A block that leaves in `%r` what the instruction makes of random operands."""
    found, moves, operands = operation(opcode), "", ""
    for index, type in enumerate(found.sources):
        width = max(TYPE_BITS[type], 16)
        moves += f".reg .b{width} x{index}; mov.b{width} x{index}, {awkward_bits(rng, type):#x}; "
        operands += f", x{index}"
    targets = {1: ("%p", "selp.b32 %r, 1, 0, %p;"), 16: ("%h", "cvt.u32.u16 %r, %h;"), 32: ("%r", "")}
    target, widen = targets[TYPE_BITS[found.result]]
    return f"{{ {moves}{opcode} {target}{operands}; {widen} }}"


def test_instructions_agree_with_ptxas(tmp_path: Path) -> None:
    rng = random.Random(1)
    trials = [on_constants(rng, opcode) for opcode in FOLDED for _ in range(TRIALS)]
    body = "".join(f"{trial} st.volatile.global.b32 [%out+{4 * i}], %r;\n" for i, trial in enumerate(trials))
    (source,), cubin, out = write(tmp_path, kernel(body)), tmp_path / "k.cubin", np.zeros(len(trials), np.uint32)
    PtxModule(source).run("k", 1, 1, [out])
    run(needs(CUDA / "bin/ptxas"), "-arch=sm_120", source, "-o", cubin)
    listing = run(CUDA / "bin/nvdisasm", "-c", "-ndf", cubin).stdout
    folded = {offset // 4: value for offset, value in stored_constants(listing).items()}
    assert {FOLDED[index // TRIALS] for index in folded} == set(FOLDED)
    assert not [(trials[i], hex(out[i]), hex(value)) for i, value in folded.items() if out[i] != value]
