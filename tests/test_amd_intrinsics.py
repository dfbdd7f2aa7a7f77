"""Math intrinsics give the C library's values, and a target intrinsic is refused just where the processor lacks it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from run_kernel import CodeObject
from support import LLVM, ROOT, SDK, link, link_error, needs, run

TRIPLE = 'target triple = "amdgcn-amd-amdhsa"\n'
X, Y = np.array([0.3, 0.9, -0.75, 1e4]), np.array([1.5, -2.0, 3.0, 0.25])
# What computes `%r` from `%x` and `%y` of type T, and what numpy says that is.
MATH: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    name: (f"%r = call T @llvm.{name}(T %x)", lambda x, _, name=name: getattr(np, name)(x))
    for name in "sin cos tan asin acos atan sinh cosh tanh exp exp2 log log2 log10".split()
} | {
    "exp10": ("%r = call T @llvm.exp10(T %y)", lambda _, y: 10**y),
    "atan2": ("%r = call T @llvm.atan2(T %x, T %y)", np.atan2),
    "pow": ("%r = call T @llvm.pow(T %x, T %y)", np.pow),
    "frem": ("%r = frem T %x, %y", np.fmod),
    "powi": ("%r = call T @llvm.powi(T %y, i32 %n)", lambda _, y: y**-3),
    "powi_short": ("%s = trunc i32 %n to i16\n%r = call T @llvm.powi(T %y, i16 %s)", lambda _, y: y**-3),
    "powi_small": ("%r = call T @llvm.powi(T %y, i32 3)", lambda _, y: y**3),
    "powi_large": ("%r = call T @llvm.powi(T %x, i32 15)", lambda x, _: x**15),
}
PAIRS: dict[str, Callable[[Any], Any]] = {
    "sincos": lambda x: (np.sin(x), np.cos(x)),
    "sincospi": lambda x: (np.sin(np.pi * np.fmod(x, 2)), np.cos(np.pi * np.fmod(x, 2))),
    "modf": np.modf,
}
MATH |= {
    f"{name}_{half}": (
        f"%both = call {{T, T}} @llvm.{name}(T %x)\n%r = extractvalue {{T, T}} %both, {half}",
        lambda x, _, compute=compute, half=half: compute(x)[half],
    )
    for name, compute in PAIRS.items()
    for half in (0, 1)
}


@pytest.mark.parametrize(
    ("element", "dtype", "lanes", "options"),
    [
        ("double", np.float64, 1, ["--arch", "gfx942"]),
        ("double", np.float64, 2, ["--arch", "gfx1201", "--rocm-path", SDK / "ockl20"]),
        ("float", np.float32, 1, ["--arch", "gfx1100", "-O0"]),
        ("float", np.float32, 4, ["--arch", "gfx90a"]),
        ("half", np.float16, 2, ["--arch", "gfx942", "-O1"]),
    ],
    ids=["double", "double vector", "float at -O0", "float vector", "half vector"],
)
def test_math(element: str, dtype: Any, lanes: int, options: list[object], tmp_path: Path) -> None:
    kernels = [
        f"""define amdgpu_kernel void @{name}(ptr addrspace(1) %xs, ptr addrspace(1) %ys, i32 %n) optsize {{
          %i = call i32 @llvm.amdgcn.workitem.id.x()
          %at = getelementptr T, ptr addrspace(1) %xs, i32 %i
          %other = getelementptr T, ptr addrspace(1) %ys, i32 %i
          %x = load T, ptr addrspace(1) %at
          %y = load T, ptr addrspace(1) %other
          {code}
          store T %r, ptr addrspace(1) %at
          ret void
        }}\n""".replace("T", element if lanes == 1 else f"<{lanes} x {element}>")
        for name, (code, _) in MATH.items()
    ]
    (tmp_path / "math.ll").write_text(TRIPLE + "".join(kernels))
    code = CodeObject(link(tmp_path / "out", *options, tmp_path / "math.ll"))
    for name, (_, compute) in MATH.items():
        x, y = (X if "modf" not in name else np.array([-2.25, 7.5, -np.inf, np.nan])).astype(dtype), Y.astype(dtype)
        with np.errstate(all="ignore"):
            expected = compute(x.astype(np.float64), y.astype(np.float64)).astype(dtype)
        code.run(name, 1, 4 // lanes, [x, y, np.int32(-3)])
        np.testing.assert_allclose(x, expected, rtol=8 * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.parametrize(
    ("call", "having", "lacking"),
    [
        ("i32 @llvm.amdgcn.sdot4(i32 %x, i32 %x, i32 %x, i1 false)", "gfx906 gfx1100 gfx1201", "gfx900 gfx1010"),
        ("i32 @llvm.amdgcn.s.sendmsg.rtn(i32 128)", "gfx1100", "gfx942 gfx1030"),
        ("i64 @llvm.amdgcn.s.memtime()", "gfx942 gfx1030", "gfx1100"),
        ("i32 @llvm.amdgcn.cluster.id.x()", "gfx1250", "gfx1201"),
        ("void @llvm.amdgcn.buffer.wbinvl1.vol()", "gfx90a", "gfx942 gfx1030"),
        ("void @llvm.amdgcn.s.dcache.wb.vol()", "gfx90a", "gfx1010"),
        ("i32 @llvm.amdgcn.ds.add.gs.reg.rtn(i32 %x, i32 0)", "gfx1100", "gfx942 gfx1201"),
        ("{i32, i32} @llvm.amdgcn.ds.bvh.stack.rtn(i32 %x, i32 %x, <4 x i32> %four, i32 0)", "gfx1100", "gfx1250"),
        (
            "i32 @llvm.amdgcn.raw.buffer.atomic.sub.clamp.u32(i32 %x, <4 x i32> %four, i32 0, i32 0, i32 0)",
            "gfx1030",
            "gfx942 gfx1010",
        ),
        ("float @llvm.amdgcn.image.load.1d(i32 1, i32 %x, <8 x i32> %eight, i32 0, i32 0)", "gfx90a", "gfx942 gfx1250"),
        (
            "<8 x i32> @llvm.amdgcn.wmma.i32.16x16x16.iu8"
            "(i1 0, <4 x i32> %four, i1 0, <4 x i32> %four, <8 x i32> %eight, i1 0)",
            "gfx1100",
            "gfx942 gfx1201",
        ),
    ],
    ids=lambda text: text.split("amdgcn.")[1].split("(")[0] if "@" in text else "",
)
def test_target_intrinsics(call: str, having: str, lacking: str, tmp_path: Path) -> None:
    result = call.split(" @")[0]
    body = f"call {call}" if result == "void" else f"%r = call {call}\nstore {result} %r, ptr %p"
    source = tmp_path / "in.ll"
    parameters = "ptr %p, i32 %x, <4 x i32> %four, <8 x i32> %eight"
    source.write_text(f"{TRIPLE}define amdgpu_kernel void @k({parameters}) {{\n{body}\nret void\n}}")
    for arch in having.split():
        # The assembler checks each instruction against the processor, which the code generator does not.
        assembly = link(tmp_path / "out.s", "--arch", arch, "--emit", "asm", source)
        run(LLVM / "llvm-mc", "-triple=amdgcn-amd-amdhsa", f"-mcpu={arch}", assembly)
    for arch in lacking.split():
        message = link_error(tmp_path / "out", "--arch", arch, source)
        assert f"{arch} lacks" in message or f"{arch} has no instruction" in message
        assert f"reached from k ({source})" in message


def test_the_table_of_builtins_is_clangs() -> None:
    needs(LLVM.parent / "include/clang/Basic/BuiltinsAMDGPU.inc")
    assert (
        run(sys.executable, ROOT / "tools/builtin-table").stdout == (ROOT / "llvm/src/release/builtins.txt").read_text()
    )
