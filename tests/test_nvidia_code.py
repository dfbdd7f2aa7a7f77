"""The code that NVIDIA's GPUs get: neither debug info nor the PTX version makes it slower, and it computes rightly."""

from __future__ import annotations

import math
import random
import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from check_kernels import load
from jit_support import NVIDIA
from offload_jit import BlockSize, Options, Session
from support import CUDA, LLVM, cuda, link, needs, run
from test_nvidia import built_as, ir, kernel, many_kernels, ptx, report, tool


def machine_code(cubin: Path) -> dict[str, list[str]]:
    functions = tool("cuobjdump", "-sass", cubin).split("Function : ")[1:]
    assert functions
    return {text.split()[0]: re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?);", text) for text in functions}


def sections(cubin: Path) -> str:
    return run(LLVM / "llvm-readelf", "--sections", cubin).stdout


# Debug info


def with_debug_info(code: str, kind: str, file: str = "k.c") -> str:
    """Puts each function in a source file of its own, and each load and store on line 7."""
    nodes = [
        "!llvm.dbg.cu = !{!100}\n!llvm.module.flags = !{!101}",
        f"!100 = distinct !DICompileUnit(language: DW_LANG_C99, file: !102, emissionKind: {kind})",
        '!101 = !{i32 2, !"Debug Info Version", i32 3}',
        f'!102 = !DIFile(filename: "{file}", directory: "/src")\n!103 = !DISubroutineType(types: !{{}})',
    ]
    lines, scope = [], 200
    for line in code.splitlines():
        if start := re.match(r"(define .*@(\w+)\(.*) \{$", line):
            scope += 2
            nodes.append(f'!{scope + 1} = !DIFile(filename: "{start[2]}.c", directory: "/src")')
            nodes.append(
                f'!{scope} = distinct !DISubprogram(name: "{start[2]}", file: !{scope + 1}, line: 1, type: !103, '
                "spFlags: DISPFlagDefinition, unit: !100)"
            )
            line = f"{start[1]} !dbg !{scope} {{"
        elif re.search(r"\b(load|store) ", line):
            line += f", !dbg !DILocation(line: 7, scope: !{scope})"
        lines.append(line)
    return "\n".join(lines + nodes)


SUM = "%a = load i32, ptr %p\n%b = mul i32 %a, %n\n%c = add i32 %b, 3\nstore i32 %c, ptr %p"
KINDS = ["LineTablesOnly", "FullDebug", "DebugDirectivesOnly"]


@pytest.mark.parametrize("kind", KINDS)
def test_debug_info_leaves_the_code_optimised(kind: str, tmp_path: Path) -> None:
    source = ir(tmp_path / "a.ll", with_debug_info(kernel(SUM), kind))
    plain = machine_code(link(tmp_path / "plain.cubin", "--arch", "sm_80", "--strip-debug", source))
    out = link(tmp_path / "out.cubin", "--arch", "sm_80", source)
    assert machine_code(out) == plain
    assert '"/src/k.c", line 7' in tool("nvdisasm", "--print-line-info", out)

    text = ptx(tmp_path, "sm_80", source)
    assert ".target sm_80\n" in text
    assert "$L__tmp" not in text
    tool("ptxas", "-arch=sm_80", "-lineinfo", tmp_path / "out.ptx", "-o", tmp_path / "theirs.cubin")
    assert machine_code(tmp_path / "theirs.cubin") == plain


@pytest.mark.parametrize("form", ["ll", "ptx"])
def test_library_with_debug_info_leaves_the_code_optimised(form: str, tmp_path: Path) -> None:
    main = ir(tmp_path / "a.ll", "declare void @sum(ptr, i32)\n" + kernel("call void @sum(ptr %p, i32 %n)"))
    function = kernel(SUM, "sum").replace("ptx_kernel ", "").replace(") {", ") noinline {")
    libraries = [
        built_as(form, tmp_path / "b", function),
        built_as(form, tmp_path / "c", with_debug_info(function, "FullDebug")),
    ]
    plain, out = (link(tmp_path / f"{it.stem}.cubin", "--arch", "sm_80", main, it) for it in libraries)
    assert machine_code(out) == machine_code(plain)
    assert '"/src/sum.c", line 7' in tool("nvdisasm", "--print-line-info", out)


@pytest.mark.parametrize("flag", ["-O0", "--device-debug"])
def test_code_for_a_debugger_is_made_on_request(flag: str, tmp_path: Path) -> None:
    source = ir(tmp_path / "a.ll", with_debug_info(kernel(SUM) + kernel(SUM, "second"), "FullDebug"))
    assert ".debug_info" not in sections(link(tmp_path / "fast.cubin", "--arch", "sm_80", source))
    assert ".debug_info" in sections(link(tmp_path / "out.cubin", "--arch", "sm_80", flag, source))
    assert ".target sm_80, debug" in ptx(tmp_path, "sm_80", flag, source)


def test_lines_survive_merging(tmp_path: Path) -> None:
    source = ir(tmp_path / "a.ll", with_debug_info(many_kernels(24, 150, ties=False), "LineTablesOnly"))
    text = ptx(tmp_path, "sm_80", "--save-temps", source)
    assert len(list(tmp_path.glob("*.linked.ll"))) > 2
    files = dict(re.findall(r'\.file\s+(\d+) "/src/(\w+)\.c"', text))
    for entry in text.split(".entry ")[1:]:
        assert {files[number] for number in re.findall(r"\.loc\s+(\d+) 7 ", entry)} == {entry.split("(")[0]}

    out = link(tmp_path / "out.cubin", "--arch", "sm_80", source)
    listings = tool("nvdisasm", "--print-line-info", "--print-code", out).split("\n.text.")[1:]
    assert len(listings) == 24
    for listing in listings:
        assert set(re.findall(r'"/src/(\w+)\.c", line 7', listing)) == {listing.split(":")[0]}


def test_inlined_functions_keep_their_names_and_places_across_units(tmp_path: Path) -> None:
    parts = (
        f"""#line 10 "helper{n}.h"
        static __device__ float helper{n}(float x) {{ return {" + ".join(f"sinf(x + {it})" for it in range(6))}; }}
        #line 20 "kernel{n}.cu"
        extern "C" __global__ void kernel{n}(float *p) {{ *p = helper{n}(*p); }}"""
        for n in range(12)
    )
    source = cuda("\n".join(parts), "sm_90", "-gline-tables-only", "-Xclang", "-fdebug-info-for-profiling")
    text = ptx(tmp_path, "sm_90", "--save-temps", source)
    assert len(list(tmp_path.glob("*.linked.ll"))) > 1
    files = dict(re.findall(r'\.file\s+(\d+) ".*?(\w+)\.\w+"', text))
    entries = re.findall(r"^(\$L__info_string\d+):.*\n((?:\.b8.*\n)+)", text, re.M)
    names = {label: bytes(map(int, re.findall(r"\d+", re.sub(r"\.b8|//.*", "", data)))) for label, data in entries}
    for n, entry in re.findall(r"\.entry kernel(\d+)(.*?)^}", text, re.M | re.S):
        calls = set(re.findall(r"\.loc\s+(\d+) 10 \d+, function_name (\S+), inlined_at (\d+) 20 ", entry))
        ((callee, label, caller),) = calls
        assert (files[callee], files[caller]) == (f"helper{n}", f"kernel{n}")
        assert f"helper{n}f".encode() in names[label]
    out = link(tmp_path / "out.cubin", "--arch", "sm_90", source)
    assert re.search(r'helper7\.h", line 10 inlined at ".*kernel7\.cu", line 20', tool("nvdisasm", "-gi", "-c", out))


# The PTX version


def unary(ty: str, operation: str) -> str:
    return kernel(f"%x = load volatile {ty}, ptr %p\n%y = {operation}\n%z = fmul {ty} %y, %x\nstore {ty} %z, ptr %p")


def switch(default: str) -> str:
    cases = " ".join(f"i32 {n}, label %i{8 << n}" for n in range(4))
    blocks = "".join(f"i{8 << n}:\nstore volatile i{8 << n} 1, ptr %p\nret void\n" for n in range(4))
    return kernel(f"switch i32 %n, label %other [{cases}]\n{blocks}other:\n{default}\nend:")


PICK = """define internal i32 @pick(ptr %t, i32 %i) noinline {
  %at = getelementptr i32, ptr %t, i32 %i
  %v = load i32, ptr %at
  ret i32 %v
}
"""
TABLE = (
    "define ptx_kernel void @k(ptr byval([64 x i32]) {} %t, ptr %p, i32 %n) {{\n{}\nstore i32 %v, ptr %p\nret void\n}}"
)
SHORTS = (
    "%a = load volatile <2 x i16>, ptr %p\n%b = load volatile <2 x i16>, ptr %p\n%c = {}\nstore <2 x i16> %c, ptr %p"
)
DIE = """define internal void @die(ptr %p) noreturn noinline {
  store i32 1, ptr %p
  call void @llvm.trap()
  unreachable
}
"""
SCALARS = "".join(
    f"%p{i} = getelementptr i64, ptr %p, i32 {i}\nstore i64 {i}, ptr %p{i}, align {8 if i else 32}\n" for i in range(4)
)
GAINS = {
    "carry": ("sm_52", "4.3", kernel("%a = load i128, ptr %p\n%b = add i128 %a, 77\nstore i128 %b, ptr %p")),
    "jump table": ("sm_61", "6.0", switch("br label %end")),
    "half negation": ("sm_60", "6.0", unary("half", "fneg half %x")),
    "half atomic": ("sm_70", "6.3", kernel("%v = atomicrmw fadd ptr %p, half 1.0 monotonic")),
    "half absolute": ("sm_75", "6.5", unary("<2 x half>", "call <2 x half> @llvm.fabs(<2 x half> %x)")),
    "half exponential": ("sm_75", "7.0", unary("half", "call afn half @llvm.exp2(half %x)")),
    "grid constant": (
        "sm_80",
        "7.7",
        PICK + TABLE.format('"nvvm.grid_constant"', "%v = call i32 @pick(ptr %t, i32 %n)"),
    ),
    "parameter that is only loaded": ("sm_80", "7.0", TABLE.format("", "%v = load i32, ptr %t")),
    "packed sum": ("sm_90", "8.0", kernel(SHORTS.format("add <2 x i16> %a, %b"))),
    "packed minimum": ("sm_90", "8.0", kernel(SHORTS.format("call <2 x i16> @llvm.smin(<2 x i16> %a, <2 x i16> %b)"))),
    "unreachable default": ("sm_80", "8.3", switch("unreachable")),
    "acquiring fence": ("sm_90", "8.6", kernel("fence acquire\nstore i32 1, ptr %p")),
    "acquiring fence on an older sm": ("sm_80", "7.0", kernel("fence acquire\nstore i32 1, ptr %p")),
    "narrow atomic": ("sm_90", "8.6", kernel("%v = cmpxchg ptr %p, i16 1, i16 2 acquire acquire")),
    "wide load": (
        "sm_100",
        "8.8",
        kernel("%v = load <8 x i32>, ptr %p\n%w = add <8 x i32> %v, %v\nstore <8 x i32> %w, ptr %p"),
    ),
    "neighbouring stores": ("sm_120", "8.8", kernel(SCALARS)),
    "narrower load": ("sm_100", "8.6", kernel("%v = load <4 x i32>, ptr %p\nstore volatile <4 x i32> %v, ptr %p")),
}


@pytest.mark.parametrize("gain", GAINS)
def test_version_costs_no_speed(gain: str, tmp_path: Path) -> None:
    arch, version, code = GAINS[gain]
    source = ir(tmp_path / "a.ll", code)
    assert f".version {version}\n" in ptx(tmp_path, arch, source)
    newest = link(tmp_path / "newest.cubin", "--arch", arch, "--ptx-version", "8.8", source)
    assert machine_code(link(tmp_path / "out.cubin", "--arch", arch, source)) == machine_code(newest)


def test_version_lets_a_function_say_that_it_never_returns(tmp_path: Path) -> None:
    text = ptx(tmp_path, "sm_75", ir(tmp_path / "a.ll", DIE + kernel("call void @die(ptr %p)")))
    assert ".version 6.4\n" in text
    assert ".noreturn" in text


def test_version_for_speed_stays_within_ptxas(tmp_path: Path) -> None:
    older = tmp_path / "cuda/bin/ptxas"
    older.parent.mkdir(parents=True)
    older.write_text(f"""#!/bin/sh
[ "$1" = probe.ptx ] && echo "Unsupported .version 99.9; current version is '8.7'" && exit 1
exec "{needs(CUDA / "bin/ptxas")}" "$@"
""")
    older.chmod(0o755)
    arguments = ["--arch", "sm_100", ir(tmp_path / "a.ll", GAINS["wide load"][2])]
    assert ".256" in tool("cuobjdump", "-sass", link(tmp_path / "new.cubin", *arguments))
    out = link(tmp_path / "old.cubin", *arguments, "--cuda-path", tmp_path / "cuda")
    assert ".256" not in tool("cuobjdump", "-sass", out)


# Integers of more than 64 bits

FLOATS: dict[str, Any] = {"half": np.float16, "float": np.float32, "double": np.float64}


def elementwise(folder: Path, level: str, types: tuple[str, str], operation: str, values: list[bytes]) -> list[bytes]:
    """What an operation on %x gives for each value. Values and results take 32 bytes each."""
    code = f"""define ptx_kernel void @k(ptr %p) {{
      %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %at = getelementptr [32 x i8], ptr %p, i32 %i
      %x = load {types[0]}, ptr %at, align 8
      %y = {operation}
      store {types[1]} %y, ptr %at, align 8
      ret void
    }}"""
    ptx(folder, "sm_80", level, ir(folder / "a.ll", code))
    data = np.frombuffer(b"".join(value.ljust(32, b"\0") for value in values), np.uint8).copy()
    load(folder / "out.ptx").run("k", args=[data], grid=1, block=len(values))
    return [row.tobytes() for row in data.reshape(-1, 32)]


def nearest(number: int, ty: Any) -> float:
    """Rounded once, with ties to even."""
    unit = 1 << max(0, abs(number).bit_length() - np.finfo(ty).nmant - 1)
    rounded = round(Fraction(number, unit)) * unit
    return float(rounded) if abs(rounded) <= int(np.finfo(ty).max) else math.copysign(math.inf, number)


def limits(bits: int, sign: str) -> tuple[int, int]:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if sign == "s" else (0, (1 << bits) - 1)


WIDE = [(128, "half", "-O3"), (128, "float", "-O0"), (128, "float", "-O3"), (128, "double", "-O3")]
WIDE += [(72, "double", "-O3"), (256, "float", "-O3")]


@pytest.mark.parametrize("sign", "su")
@pytest.mark.parametrize(("bits", "ty", "level"), WIDE)
def test_wide_integer_to_float(bits: int, ty: str, level: str, sign: str, tmp_path: Path) -> None:
    (least, most), dice, precision = limits(bits, sign), random.Random(1), np.finfo(FLOATS[ty]).nmant + 1
    ties = [(1 << top) + (odd << top - precision) for top in (60, 63, 64, 70, bits - 2) for odd in (1, 3)]
    numbers = [0, 1, 2049, 65519, 65520, (1 << 64) - 1, *(tie + step for tie in ties for step in (-1, 0, 1))]
    numbers += [dice.getrandbits(dice.randrange(1, bits)) for _ in range(60)]
    numbers = [least, most, *numbers, *(-number for number in numbers if least)]
    values = [number.to_bytes(32, "little", signed=number < 0) for number in numbers]
    results = elementwise(tmp_path, level, (f"i{bits}", ty), f"{sign}itofp i{bits} %x to {ty}", values)
    assert [float(np.frombuffer(it, FLOATS[ty])[0]) for it in results] == [nearest(it, FLOATS[ty]) for it in numbers]


@pytest.mark.parametrize("saturates", [False, True])
@pytest.mark.parametrize("sign", "su")
@pytest.mark.parametrize(("bits", "ty", "level"), WIDE)
def test_float_to_wide_integer(bits: int, ty: str, level: str, sign: str, saturates: bool, tmp_path: Path) -> None:
    (least, most), dice = limits(bits, sign), random.Random(1)
    numbers = [0, 1e-40, 0.75, 1, 2.0**63, 2.0**64, 2.0 ** (bits - 1), 2.0**bits, math.inf, math.nan]
    numbers += [dice.random() * 2.0 ** dice.randrange(top) for top in (16, bits + 4) for _ in range(30)]
    with np.errstate(over="ignore"):
        floats = [FLOATS[ty](number * factor) for number in numbers for factor in (1, -1)]
    operation = f"call i{bits} @llvm.fpto{sign}i.sat({ty} %x)"
    if not saturates:
        floats = [it for it in floats if math.isfinite(it) and least <= int(it) <= most]
        operation = f"fpto{sign}i {ty} %x to i{bits}"
    results = elementwise(tmp_path, level, (ty, f"i{bits}"), operation, [it.tobytes() for it in floats])
    expected = [0 if math.isnan(it) else int(max(least, min(most, float(it)))) for it in floats]
    assert [int.from_bytes(it[: bits // 8], "little", signed=sign == "s") for it in results] == expected


def test_vector_of_wide_integers_converts(tmp_path: Path) -> None:
    value = (3 << 100).to_bytes(16, "little") + (-5).to_bytes(16, "little", signed=True)
    types = ("<2 x i128>", "<2 x double>")
    (result,) = elementwise(tmp_path, "-O3", types, "sitofp <2 x i128> %x to <2 x double>", [value])
    assert list(np.frombuffer(result)[:2]) == [3 * 2.0**100, -5]


@pytest.mark.parametrize("operation", ["udiv", "urem"])
def test_wide_division(operation: str, tmp_path: Path) -> None:
    divisor, numbers = (1 << 70) + 12345, [0, 1 << 70, (1 << 127) + 99, (1 << 128) - 1]
    values = [number.to_bytes(16, "little") for number in numbers]
    results = elementwise(tmp_path, "-O3", ("i128", "i128"), f"{operation} i128 %x, {divisor}", values)
    expected = [divmod(number, divisor)[operation == "urem"] for number in numbers]
    assert [int.from_bytes(it[:16], "little") for it in results] == expected


# Common variables


def common(name: str, size: int, alignment: int, linkage: str = "common") -> str:
    variable = f"@c = {linkage} addrspace(1) global [{size} x i8] zeroinitializer, align {alignment}\n"
    return variable + kernel("store volatile i32 1, ptr addrspace(1) @c", name)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("large", "aligned"), [("cubin", "cubin"), ("ptx", "ptx"), ("ptx", "ll"), ("ll", "ptx"), ("ll", "cubin")]
)
def test_commons_get_the_largest_size_and_alignment(large: str, aligned: str, order: int, tmp_path: Path) -> None:
    inputs = [
        built_as(large, tmp_path / "a", common("a", 80, 4)),
        built_as(aligned, tmp_path / "b", common("b", 8, 64)),
    ]
    out = link(tmp_path / "out.cubin", "--arch", "sm_80", *inputs[::order])
    assert report(out)["variables"] == [{"name": "c", "size": 80}]
    assert re.search(r"\.nv\.global .* 64$", sections(out), re.M)


@pytest.mark.parametrize("arch", ["sm_80", "sm_100"])
def test_commons_yield_to_a_strong_variable_of_zeros(arch: str, tmp_path: Path) -> None:
    inputs = [built_as("ptx", tmp_path / name, common(name, size, 4)) for name, size in [("a", 8), ("b", 16)]]
    assert report(link(tmp_path / "out.cubin", "--arch", arch, *inputs))["variables"] == [{"name": "c", "size": 16}]
    out = link(tmp_path / "out.cubin", "--arch", arch, ir(tmp_path / "d.ll", common("d", 32, 4, "")), *inputs)
    assert report(out)["variables"] == [{"name": "c", "size": 32}]
    assert report(out)["imports"] == []


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("linkage", ["", "weak"])
@pytest.mark.parametrize(("first", "second"), [("cubin", "cubin"), ("ptx", "ll"), ("ll", "ptx")])
def test_common_beats_weak_and_yields_to_strong(
    first: str, second: str, linkage: str, order: int, tmp_path: Path
) -> None:
    other = common("b", 8, 4, linkage).replace("zeroinitializer", 'c"abcdefgh"')
    inputs = [built_as(first, tmp_path / "a", common("a", 8, 4)), built_as(second, tmp_path / "b", other)]
    out = link(tmp_path / "out.cubin", "--arch", "sm_80", *inputs[::order])
    assert report(out)["variables"] == [{"name": "c", "size": 8}]
    where = re.search(r" (\d+) c$", run(LLVM / "llvm-readelf", "--symbols", out).stdout, re.M)
    assert where
    content = run(LLVM / "llvm-readelf", f"--string-dump={where[1]}", out, status=None)
    assert ("abcdefgh" in content.stdout) == (linkage != "weak")


# A bound block size


def test_block_size_stays_out_of_what_other_kernels_can_call(tmp_path: Path) -> None:
    size = "%v = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()\nret i32 %v"
    calls = "".join(
        f"%{name} = call i32 @{name}()\nstore volatile i32 %{name}, ptr %p\n" for name in ("own", "exported", "taken")
    )
    code = f"""define internal i32 @own() noinline {{\n{size}\n}}
        define internal i32 @inner() noinline {{\n{size}\n}}
        define internal i32 @taken() noinline {{\n{size}\n}}
        define i32 @exported() noinline {{\n%v = call i32 @inner()\nret i32 %v\n}}
        {kernel(calls + "store volatile ptr @taken, ptr %p")}"""
    program, options = Session().link([ir(tmp_path / "a.ll", code)]), Options(exports=["exported"], level=0)
    text = program.finalize(NVIDIA, bindings=[BlockSize("k", 96, 1, 1)], options=options).data.decode()
    bodies = dict(re.findall(r" (\w+)\(\)\n\{\n(.*?)^\}", text, re.M | re.S))
    assert {name for name, body in bodies.items() if "%ntid.x" in body} == {"inner", "taken"}
    assert ", 96;" in bodies["own"]


# Names in inline assembly


def test_what_assembly_names_survives_merging_and_groups(tmp_path: Path) -> None:
    head = """@count = internal addrspace(1) global i32 5
        define internal i32 @seven() { ret i32 7 }
        @llvm.used = appending global [2 x ptr] [ptr addrspacecast (ptr addrspace(1) @count to ptr), ptr @seven]
    """
    add = "{ .param .b32 r; call.uni (r), seven, (); ld.param.b32 $0, [r]; atom.global.add.u32 $0, [count], $0; }"
    named = re.sub(
        r"store i32 %v150, ptr %p",
        lambda store: f'{store[0]}\n%old = call i32 asm sideeffect "{add}", "=r"()\nstore volatile i32 %old, ptr %p',
        many_kernels(4, 150, ties=False).replace("@k", "@named"),
    )
    inputs = [ir(tmp_path / "a.ll", head + named), ir(tmp_path / "b.ll", many_kernels(24, 150, ties=False))]
    ptx(tmp_path, "sm_80", "--save-temps", *inputs)
    assert len(list(tmp_path.glob("*.linked.ll"))) > 2
    code, out = load(tmp_path / "out.ptx"), np.zeros(1, np.int32)
    for number in range(4):
        code.run(f"named{number}", args=[out, np.int32(0)], grid=1, block=1)
        assert out[0] == 5 + 7 * number

    cubin = link(tmp_path / "out.cubin", "--arch", "sm_80", *inputs)
    assert len(report(cubin)["kernels"]) == 28
    assert len(re.findall(r" count$", run(LLVM / "llvm-readelf", "--symbols", cubin).stdout, re.M)) == 1
