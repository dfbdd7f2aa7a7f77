"""The AMD emulator's rarer instructions give what numpy does, in clang's code and in Offload's.

Each case is a kernel of one wavefront. It stores a C expression of the random words `a`, `b` and `c`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

from run_kernel import CodeObject
from support import LLVM, hip, hip_by_clang, link, run

PRELUDE = """
#define VECTOR(name, type) typedef type name __attribute__((ext_vector_type(2)));
VECTOR(u16x2, unsigned short) VECTOR(i16x2, short) VECTOR(f16x2, _Float16) VECTOR(bf16x2, __bf16) VECTOR(f32x2, float)
#define AS(type, x) __builtin_bit_cast(type, x)
#define EACH(operation) __builtin_elementwise_##operation
#define GPU(name) __builtin_amdgcn_##name
#define FIRST(x) unsigned(GPU(readfirstlane)(x))
#define DEVICE __attribute__((device))
#define KERNEL extern "C" __attribute__((global)) void
extern "C" DEVICE unsigned __ockl_wfred_add_u32(unsigned), __ockl_wfscan_add_u32(unsigned, bool);
extern "C" DEVICE unsigned __ockl_wfred_max_u32(unsigned), __ockl_wfscan_xor_u32(unsigned, bool);
static DEVICE unsigned word(_Float16 x) { return AS(unsigned short, x); }
static DEVICE unsigned word(short x) { return (unsigned short)x; }
template <class T> static DEVICE unsigned word(T x) { return AS(unsigned, x); }
"""
CDNA, RDNA, RDNA3_UP, ALL = "gfx9", "gfx1", "gfx1[12]", "gfx"


class Case(NamedTuple):
    targets: str  # a pattern for the processor, which is followed by `-wave32` or `-wave64`
    instruction: str  # a pattern that the kernel's code must match, so that the case tests what it means to
    expression: str
    expected: Callable[..., Any]  # of a, b and c
    element: str = "u32"  # what the words are made of
    only_some_lanes: bool = False  # the others store nothing


def is_active(lane: Any) -> Any:
    """Which lanes take part when only some do."""
    return lane % 5 != 2


def moved(source: Callable[[int], int | None], otherwise: str = "b", some: bool = False) -> Callable[..., Any]:
    """Lane `i` gets the `a` of lane `source(i)`. If there is none or it is inactive, it gets its `b`, or zero."""

    def expected(a: Any, b: Any, _: Any) -> Any:
        sources = [source(i) for i in range(len(a))]
        lacking = [j is None or (some and not is_active(j)) for j in sources]
        return np.where(lacking, b if otherwise == "b" else 0, a[[j or 0 for j in sources]])

    return expected


def left_in_row(i: int) -> int | None:
    return i - 3 if i % 16 >= 3 else None


def dpp_cases() -> list[Case]:
    controls: list[tuple[str, str, int, Callable[[int], int | None]]] = [
        (ALL, "quad_perm", 0b00_11_11_01, lambda i: i // 4 * 4 + [1, 3, 3, 0][i % 4]),
        (ALL, "row_shl:5", 0x105, lambda i: i + 5 if i % 16 < 11 else None),
        (ALL, "row_shr:3", 0x113, left_in_row),
        (ALL, "row_ror:6", 0x126, lambda i: i - 6 if i % 16 >= 6 else i + 10),
        (ALL, "row_mirror", 0x140, lambda i: i // 16 * 16 + 15 - i % 16),
        (ALL, "row_half_mirror", 0x141, lambda i: i // 8 * 8 + 7 - i % 8),
        (ALL, "row_(share|newbcast):9", 0x159, lambda i: i // 16 * 16 + 9),
        (RDNA, "row_xmask:11", 0x16B, lambda i: i ^ 11),
        (CDNA, "wave_shl", 0x130, lambda i: i + 1 if i < 63 else None),
        (CDNA, "wave_rol", 0x134, lambda i: (i + 1) % 64),
        (CDNA, "wave_shr", 0x138, lambda i: i - 1 if i else None),
        (CDNA, "wave_ror", 0x13C, lambda i: (i - 1) % 64),
        (CDNA, "row_bcast:15", 0x142, lambda i: [None, 15, 31, 47][i // 16]),
        (CDNA, "row_bcast:31", 0x143, lambda i: [None, 31][i // 32]),
    ]
    cases = [
        Case(targets, name, f"GPU(update_dpp)(b, a, {control}, 15, 15, false)", moved(source))
        for targets, name, control, source in controls
    ]
    keeps, zeroes = (f"GPU(update_dpp)(b, a, 0x113, 15, 15, {bound})" for bound in ("false", "true"))
    masked = moved(lambda i: i ^ 15 if i // 16 in (1, 2) and i % 16 // 4 != 1 else None)
    order = [3, 3, 7, 0, 1, 6, 2, 5]
    dpp8 = f"GPU(mov_dpp8)(a, {sum(lane << 3 * i for i, lane in enumerate(order))})"
    shifted = "GPU(update_dpp)(0u, a, 0x113, 15, 15, true)"
    return cases + [
        Case(ALL, "bound_ctrl", zeroes, moved(left_in_row, "zero")),
        Case(ALL, "row_shr", keeps, moved(left_in_row, some=True), only_some_lanes=True),
        Case(ALL, "bound_ctrl", zeroes, moved(left_in_row, "zero", some=True), only_some_lanes=True),
        Case(ALL, "row_mask:0x6 bank_mask:0xd", "GPU(update_dpp)(b, a, 0x140, 6, 13, true)", masked),
        Case(ALL, "v_sub.*_dpp", f"{shifted} - b", lambda *x: moved(left_in_row, "zero")(*x) - x[1]),
        Case(
            ALL,
            r"v_mul_f32.*_dpp.* -v",
            f"-AS(float, {shifted}) * AS(float, b)",
            lambda *x: -moved(left_in_row, "zero")(*x).astype("f4") * x[1],
            "f32",
        ),
        Case(
            CDNA,
            "v_mov_b64_dpp",
            "unsigned(GPU(update_dpp)(0ul, (unsigned long)a * b, 0x159, 15, 15, true) >> 16)",
            lambda a, b, _: (a.astype("u8") * b >> 16)[9::16].repeat(16).astype("u4"),
        ),
        Case(RDNA, "dpp8", dpp8, moved(lambda i: i // 8 * 8 + order[i % 8])),
        Case(RDNA, "dpp8", dpp8, moved(lambda i: i // 8 * 8 + order[i % 8], "zero", True), only_some_lanes=True),
    ]


def permlane_cases() -> list[Case]:
    columns = np.random.default_rng(0).integers(0, 16, 16).tolist()
    low, high = (sum(it << 4 * i for i, it in enumerate(half)) for half in (columns[:8], columns[8:]))
    cases = []
    for name, flip in ("permlane16", 0), ("permlanex16", 1):

        def source(i: int, column: int | None = None, flip: int = flip) -> int:
            return (i // 16 ^ flip) * 16 + (columns[i % 16] if column is None else column)

        for flags, expected in {
            "false, false": moved(source, some=True),
            "false, true": moved(source, "zero", some=True),
            "true, false": moved(source),
        }.items():
            cases.append(Case(RDNA, name, f"GPU({name})(b, a, {low}, {high}, {flags})", expected, only_some_lanes=True))
        cases.append(
            Case(
                "gfx12",
                f"{name}_var",
                f"GPU({name}_var)(b, a, c, false, false)",
                lambda a, _, c, source=source: a[[source(i, it % 16) for i, it in enumerate(c.tolist())]],
            )
        )
    for width in 16, 32:
        name = f"permlane{width}_swap"

        def swapped(a: Any, b: Any, half: int, width: int = width) -> Any:
            return np.stack([a.reshape(-1, 2, width)[:, half], b.reshape(-1, 2, width)[:, half]], axis=1).ravel()

        cases += [
            Case("gfx950", name, f"GPU({name})(a, b, 0, 0)[{i}]", lambda a, b, _, i=i, f=swapped: f(a, b, i))
            for i in (0, 1)
        ]
    return [*cases, Case("gfx1[12].*wave64", "permlane64", "GPU(permlane64)(a)", moved(lambda i: (i + 32) % 64))]


def swizzle_cases() -> list[Case]:
    patterns: dict[int, Callable[[int], int]] = {
        0x041F: lambda i: i ^ 1,
        0x1C1F: lambda i: i // 8 * 8 + 7 - i % 8,
        0x00B0: lambda i: i // 16 * 16 + 5,
        0x801B: lambda i: i // 4 * 4 + 3 - i % 4,
        0xC060: lambda i: i // 32 * 32 + (i + 3) % 32,
        0xC438: lambda i: i // 8 * 8 + (i - 1) % 8,
        0xE000: lambda i: i // 32 * 32 + sum((i >> bit & 1) << 4 - bit for bit in range(5)),
    }
    return [
        *(
            Case(ALL, "ds_swizzle", f"GPU(ds_swizzle)(a, {pattern})", moved(source, "zero", some), only_some_lanes=some)
            for pattern, source in patterns.items()
            for some in (False, True)
        ),
        Case(ALL, "ds_permute", "GPU(ds_permute)(4 * (lane & 32 | (lane + 7) % 32), a)", moved(seven_before)),
        Case(ALL, "ds_bpermute", "GPU(ds_bpermute)(4 * (lane & 32 | (lane + 25) % 32), a)", moved(seven_before)),
        Case("gfx(9|12).*wave64", "ds_bpermute", "GPU(ds_bpermute)(4 * (lane ^ 33), a)", moved(lambda i: i ^ 33)),
    ]


def seven_before(i: int) -> int:
    return i // 32 * 32 + (i - 7) % 32


def library_cases() -> list[Case]:
    """AMD wrote these for its hardware, so they hold our reading of the manuals to someone else's."""
    return [
        Case(ALL, "_dpp", "__ockl_wfred_add_u32(a)", lambda a, *_: np.full_like(a, a.sum(dtype="u4"))),
        Case(ALL, "_dpp", "__ockl_wfred_max_u32(a)", lambda a, *_: np.full_like(a, a.max())),
        Case(ALL, "_dpp", "__ockl_wfscan_add_u32(a, true)", lambda a, *_: a.cumsum(dtype="u4")),
        Case(ALL, "_dpp", "__ockl_wfscan_xor_u32(a, false)", lambda a, *_: np.bitwise_xor.accumulate(a) ^ a),
    ]


def saturated(x: Any, dtype: Any) -> Any:
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def swapped_halves(x: Any) -> Any:
    return x.reshape(-1, 2)[:, ::-1].ravel()


def packed_cases() -> list[Case]:
    def case(element: str, instruction: str, expression: str, expected: Callable[..., Any]) -> Case:
        return Case(
            ALL, f"v_pk_{instruction}", re.sub(r"\b[abc]\b", rf"AS({element}x2, \g<0>)", expression), expected, element
        )

    def pair(x: Any, low: float, high: float) -> Any:
        return np.resize(np.array([low, high], x.dtype), len(x))

    return [
        case("u16", "add_u16", "a + b", lambda a, b, _: a + b),
        case("u16", "sub_[ui]16.*op_sel", "a - b.yx", lambda a, b, _: a - swapped_halves(b)),
        case("u16", "mad_u16", "a * b + c", lambda a, b, c: a * b + c),
        case("u16", "mul_lo_u16", "a * u16x2{1234, 77}", lambda a, *_: a * pair(a, 1234, 77)),
        case("u16", "mul_lo_u16", "a * 7", lambda a, *_: a * 7),
        case("u16", "max_u16", "EACH(max)(a, u16x2{0, 0x4000})", lambda a, *_: np.maximum(a, pair(a, 0, 0x4000))),
        case("i16", "min_i16", "EACH(min)(a, i16x2{-3, -1})", lambda a, *_: np.minimum(a, pair(a, -3, -1))),
        case("u16", "lshlrev_b16", "a << (b & 15)", lambda a, b, _: a << (b & 15)),
        case("u16", "lshrrev_b16", "a >> (b & 15)", lambda a, b, _: a >> (b & 15)),
        case("i16", "ashrrev_i16", "a >> (b & 15)", lambda a, b, _: a >> (b & 15)),
        case("u16", "sub_u16.*clamp", "EACH(sub_sat)(a, b)", lambda a, b, _: saturated(a.astype(int) - b, "u2")),
        case("i16", "add_i16.*clamp", "EACH(add_sat)(a, b)", lambda a, b, _: saturated(a.astype(int) + b, "i2")),
        case("f16", "add_f16.*neg_lo", "a - b.yx", lambda a, b, _: a - swapped_halves(b)),
        case("f16", "mul_f16", "a * f16x2{3, -0.75}", lambda a, *_: a * pair(a, 3, -0.75)),
        case("f16", "mul_f16", "a * 4", lambda a, *_: a * 4),
        case("f16", "fmac?_f16", "EACH(fma)(a, b, c)", lambda a, b, c: (a.astype("f8") * b + c).astype("f2")),
        case(
            "f16",
            ".*clamp",
            "EACH(min)(EACH(max)(a * b, f16x2{0, 0}), f16x2{1, 1})",
            lambda a, b, _: np.where(a * b > 0, np.minimum(a * b, 1), 0),
        ),
        Case(
            CDNA,
            "v_pk_(add|fma)_f32",
            "({ f32x2 x = {AS(float, a), AS(float, b)}, y = x.yx * AS(float, c) - x; y.x / y.y; })",
            lambda a, b, c: (b * c - a) / (a * c - b),
            "f32",
        ),
    ]


def dot_cases() -> list[Case]:
    def fields(x: Any, width: int, signed: bool) -> Any:
        parts = np.array([x.astype(int) // 2**shift % 2**width for shift in range(0, 32, width)])
        return np.where(signed & (parts >= 2 ** (width - 1)), parts - 2**width, parts)

    def integers(targets: str, name: str, arguments: str, signs: tuple[bool, bool], clamp: bool) -> Case:
        width, dtype = 32 // int(name[-1]), "u4" if name[0] == "u" else "i4"
        # An addend this near to a limit makes some lanes saturate.
        limit = int(np.iinfo(dtype).max)

        def expected(a: Any, b: Any, c: Any) -> Any:
            total = (fields(a, width, signs[0]) * fields(b, width, signs[1])).sum(axis=0) + limit - c % 4**width
            return saturated(total, dtype) if clamp else total.astype(dtype)

        call = f"GPU({name})({arguments}, {limit}u - c % {min(4**width, 2**31)}u, {int(clamp)})"
        return Case(targets, f"v_dot{name[-1]}", call, lambda a, b, c: expected(a, b, c.astype(int) % 2**31))

    def products(a: Any, b: Any) -> Any:
        return (a.astype("f8") * b).reshape(-1, 2).sum(axis=1)

    def bfloats(x: Any) -> Any:
        return (x.view("u2").astype("u4") << 16).view("f4")

    cases = []
    for clamp in False, True:
        cases += [
            integers("gfx(9|10)", "sdot2", "AS(i16x2, a), AS(i16x2, b)", (True, True), clamp),
            integers("gfx(9|10)", "udot2", "AS(u16x2, a), AS(u16x2, b)", (False, False), clamp),
        ]
        for count in 4, 8:
            cases += [
                integers(ALL, f"udot{count}", "a, b", (False, False), clamp),
                integers("gfx(9|10)", f"sdot{count}", "a, b", (True, True), clamp),
                integers(RDNA3_UP, f"sudot{count}", "true, a, false, b", (True, False), clamp),
                integers(RDNA3_UP, f"sudot{count}", "true, a, true, b", (True, True), clamp),
            ]
    halves, shorts = "AS(f16x2, a), AS(f16x2, b)", "AS(i16x2, a), AS(i16x2, b)"
    return cases + [
        Case(
            ALL,
            "v_dot2.*_f32_f16",
            f"GPU(fdot2)({halves}, AS(f16x2, c).x, false)",
            lambda a, b, c: (products(a, b) + c[::2]).astype("f4"),
            "f16",
        ),
        Case(
            ALL,
            "v_dot2.*_f32_f16",
            "GPU(fdot2)(-AS(f16x2, a), f16x2{2, 2}, 1, false)",
            lambda a, *_: (products(-a, 2) + 1).astype("f4"),
            "f16",
        ),
        Case(
            RDNA3_UP,
            "v_dot2_f16_f16",
            f"GPU(fdot2_f16_f16)({halves}, AS(f16x2, c).y)",
            lambda a, b, c: (products(a, b) + c[1::2]).astype("f2").view("u2").astype("u4"),
            "f16",
        ),
        Case(
            f"gfx950|{RDNA3_UP}",
            "v_dot2.*_f32_bf16",
            f"GPU(fdot2_f32_bf16)({shorts}, 0.5f, false)",
            lambda a, b, _: (products(bfloats(a), bfloats(b)) + 0.5).astype("f4"),
            "bf16",
        ),
        Case(
            RDNA3_UP,
            "v_dot2_bf16_bf16",
            f"GPU(fdot2_bf16_bf16)({shorts}, AS(i16x2, c).x)",
            lambda a, b, c: to_bfloat(products(bfloats(a), bfloats(b)) + bfloats(c)[::2]).astype("u4"),
            "bf16",
        ),
    ]


def indexing_cases() -> list[Case]:
    """Arrays that stay in registers. `table[i]` starts as `a + i * b`."""
    table = "unsigned __attribute__((ext_vector_type(16))) table; for (int i = 0; i < 16; ++i) table[i] = a + i * b;"
    read = "table[FIRST(c) % 16];"
    write = "table[FIRST(c) % 16] = c; unsigned sum = 0; for (int i = 0; i < 16; ++i) sum += table[i] * i; sum;"

    def after_read(a: Any, b: Any, c: Any) -> Any:
        return a + c[0] % 16 * b

    def after_write(a: Any, b: Any, c: Any) -> Any:
        return sum((c if i == c[0] % 16 else a + i * b) * i for i in range(16))

    return [
        Case(ALL, "v_movrels|gpr_idx.SRC0", f"({{ {table} {read} }})", after_read),
        Case(ALL, "v_movreld|gpr_idx.DST", f"({{ {table} {write} }})", after_write),
    ]


def arithmetic_cases() -> list[Case]:
    floats = "AS(float, a), AS(float, b)"
    return [
        Case(ALL, "v_sub.*clamp", "EACH(sub_sat)(a, b)", lambda a, b, _: saturated(a.astype(int) - b, "u4")),
        Case(
            ALL,
            "v_add.*clamp",
            "EACH(add_sat)(int(a), int(b))",
            lambda a, b, _: saturated(a.astype(int) + b, "i4"),
            "i32",
        ),
        Case(
            ALL, "v_sad_u32", "(a > b ? a - b : b - a) + c", lambda a, b, c: (abs(a.astype(int) - b) + c).astype("u4")
        ),
        Case(
            ALL,
            "s_pack_hh",
            "u16x2{AS(u16x2, FIRST(a)).y, AS(u16x2, FIRST(b)).y} * AS(u16x2, c)",
            lambda a, b, c: np.resize([a[1], b[1]], len(c)) * c,
            "u16",
        ),
        Case(
            "gfx950|gfx12",
            "v_minimum3_f32",
            f"EACH(minimum)(EACH(minimum)({floats}), AS(float, c))",
            lambda *x: np.min(x, axis=0),
            "f32",
        ),
        Case(
            "gfx950",
            "v_cvt_pk_f16_f32",
            f"__builtin_convertvector(f32x2{{{floats}}} * 1.1f + 1, f16x2)",
            lambda a, b, _: (np.stack([a, b], 1).astype("f8") * np.float32(1.1) + 1).astype("f4").astype("f2").ravel(),
            "f32",
        ),
        Case(
            "gfx950",
            "v_cvt_pk_bf16_f32",
            f"__builtin_convertvector(f32x2{{{floats}}} * 37, bf16x2)",
            lambda a, b, _: to_bfloat(np.stack([a, b], 1).ravel() * 37),
            "f32",
        ),
    ]


def to_bfloat(x: Any) -> Any:
    mantissa, exponent = np.frexp(x)
    return (np.ldexp(np.rint(mantissa * 256) / 256, exponent).astype("f4").view("u4") >> 16).astype("u2")


CASES = [*dpp_cases(), *permlane_cases(), *swizzle_cases(), *library_cases(), *packed_cases(), *dot_cases()]
CASES += [*indexing_cases(), *arithmetic_cases()]


def random_words(rng: np.random.Generator, element: str, lanes: int) -> Any:
    """Floats are odd multiples of 1/16, so that a sum of a few products is exact in single precision."""
    if element[0] in "ui":
        return rng.integers(0, 2**32, lanes, np.uint32).view(f"{element[0]}{int(element[1:]) // 8}")
    values = (2 * rng.integers(-32, 32, lanes if element == "f32" else 2 * lanes) + 1) / 16
    return to_bfloat(values) if element == "bf16" else values.astype("f4" if element == "f32" else "f2")


def kernel(index: int, case: Case) -> str:
    # The empty assembly keeps the loads before the branch, so that inactive lanes hold their values too.
    return f"""KERNEL case{index}(unsigned *as, unsigned *bs, unsigned *cs, unsigned *out) {{
      unsigned lane = GPU(workitem_id_x)(), a = as[lane], b = bs[lane], c = cs[lane];
      asm volatile("" : "+v"(a), "+v"(b), "+v"(c));
      if ({"lane % 5 != 2" if case.only_some_lanes else "true"}) out[lane] = word({case.expression});
    }}\n"""


@pytest.mark.parametrize("builder", ["clang", "offload"])
@pytest.mark.parametrize(
    ("arch", "lanes"),
    [("gfx942", 64), ("gfx950", 64), ("gfx1030", 32), *itertools.product(["gfx1100", "gfx1201"], [32, 64])],
)
def test_each_instruction(arch: str, lanes: int, builder: str, tmp_path: Path) -> None:
    cases = {index: case for index, case in enumerate(CASES) if re.match(case.targets, f"{arch}-wave{lanes}")}
    source = PRELUDE + "".join(kernel(index, case) for index, case in cases.items())
    flags = ["-nogpuinc", *(["-mwavefrontsize64"] if lanes == 64 else [])]
    image = (
        hip_by_clang(source, arch, *flags) if builder == "clang" else link(tmp_path / "out", hip(source, arch, *flags))
    )
    listings = dict(re.findall(r"<(case\d+)>:\n((?:.+\n)+)", run(LLVM / "llvm-objdump", "-d", image).stdout))
    code, rng, wrong = CodeObject(image), np.random.default_rng(1), []
    for index, case in cases.items():
        inputs, out = [random_words(rng, case.element, lanes) for _ in "abc"], np.zeros(lanes, np.uint32)
        code.run(f"case{index}", 1, lanes, [*inputs, out])
        expected = np.where(
            is_active(np.arange(lanes)) | (not case.only_some_lanes), case.expected(*inputs).view("u4"), 0
        )
        if not re.search(case.instruction, listings[f"case{index}"]):
            wrong.append(f"{case.expression} does not use {case.instruction}")
        if (lanes_wrong := np.flatnonzero(out != expected)).size:
            wrong.append(f"{case.expression} is wrong in lanes {lanes_wrong.tolist()}")
    assert wrong == []
