"""Runs CUDA kernels on the PTX interpreter: as stock clang builds them, which tests it, and as Offload links them."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from check_kernels import CHECKS, expect, integers
from ptx_run import Fault, PtxModule
from support import CUDA, TESTS, compiled, cuda, link

Build = Callable[..., PtxModule]


@pytest.fixture(params=["clang", "offload"])
def build(request: pytest.FixtureRequest, tmp_path: Path) -> Build:
    def by_clang(source: Path | str, arch: str, level: str, *flags: str) -> PtxModule:
        language = ["-x", "cuda", "--cuda-device-only", f"--cuda-path={CUDA}", "--cuda-feature=+ptx88"]
        return PtxModule(compiled(source, ".ptx", *language, f"--offload-arch={arch}", level, "-S", *flags))

    def by_offload(source: Path | str, arch: str, level: str, *flags: str) -> PtxModule:
        return PtxModule(link(tmp_path / "out.ptx", "--arch", arch, level, cuda(source, arch, level, *flags)))

    return by_clang if request.param == "clang" else by_offload


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_emulators_kernels(build: Build, arch: str, level: str) -> None:
    code = build(TESTS / "emulator/kernels.hip", arch, level)
    assert set(code.kernels) == set(CHECKS)
    for check in CHECKS.values():
        check(code)


def check_structs(code: PtxModule) -> None:
    mixed = np.dtype([("tag", "i1"), ("pair", "i2", 2), ("weight", "f8"), ("values", "i4", 5)], align=True)
    values, out = integers(5), np.zeros(5, np.int32)
    given = np.array((-3, [100, -200], 4.0, values), mixed)
    code.run("structs", 1, 5, [out, given, given])
    expect(out, 2 * values - 3 + np.resize([100, -200], 5) + 2 * 4 + values[::-1] - np.arange(5))


def check_spaces(code: PtxModule) -> None:
    shared, const, local, in_global = 1, 2, 3, 4
    out = np.zeros(6, np.int32)
    code.run("spaces", 1, 1, [out, np.int32(7)])
    expect(out // 10, [30, 60, 40, 7, 8, 9])
    expect(out % 10, [in_global, const, in_global, shared, local, local])


def check_lanes(code: PtxModule) -> None:
    x, i, out = integers(64), np.arange(64), np.zeros((9, 64), np.int32)
    code.run("lanes", 1, 64, [x, out])
    warp, bits = x.reshape(2, 32).repeat(32, axis=0), 1 << np.arange(32)
    expect(out[0], x[i - 3 * (i % 8 >= 3)])
    expect(out[1], x[i + 5 * (i % 16 < 11)])
    expect(out[2], x[i // 4 * 4 + 6 % 4])
    expect(out[3], (warp > 0) @ bits)
    expect(out[4], (warp & 3 == x[:, None] & 3) @ bits)
    expect(out[5], warp.min(axis=1))
    expect(out[6], (x > 0).sum())
    expect(out[7], np.where(i & 1, warp[:, 1::2].sum(axis=1), i >= 32))
    expect(out[8], (x > 0) * (warp > 0).sum(axis=1))


def check_relay(code: PtxModule) -> None:
    out = np.zeros(12, np.int32)
    code.run("relay", 1, 12, [np.array([11, 0], np.int32), out])
    expect(out[::-1], np.arange(12) % 5)


def check_wide(code: PtxModule) -> None:
    given, out = np.random.default_rng(3).integers(0, 256, (8, 2, 16), np.uint8), np.zeros((8, 4, 16), np.uint8)
    code.run("wide", 1, 8, [given, out])
    for pair, results in zip(given, out, strict=True):
        a, b, *found = (int.from_bytes(it.tobytes(), "little") for it in [*pair, *results])
        assert found == [it % 2**128 for it in (a + b, a - b, a * b, a // (b >> 40))]


def check_the_drivers_functions(code: PtxModule) -> None:
    assert code.run("formats", 1, 1, [np.int32(2)]).output == f"c|   -2|{2 << 40}|0x2|ab  |2.5e-01|{2**32 - 2}%\n"
    out = np.zeros(1, np.int32)
    code.run("allocate", 1, 1, [np.int32(6)])
    with pytest.raises(Fault, match="assertion failed: index >= 0"):
        code.run("release", 1, 1, [out, np.int32(-1)])
    with pytest.raises(Fault, match="offset 24 of a block from malloc"):
        code.run("release", 1, 1, [out, np.int32(6)])
    code.run("release", 1, 1, [out, np.int32(5)])
    expect(out, 5 * 5)
    with pytest.raises(Fault, match="unmapped"):
        code.run("release", 1, 1, [out, np.int32(5)])


@pytest.mark.parametrize("flags", ["-O0", "-O0 -g", "-O3"])
def test_what_only_cuda_has(build: Build, flags: str) -> None:
    code = build(TESTS / "emulator/ptx_features.cu", "sm_90", *flags.split())
    for check in check_structs, check_spaces, check_lanes, check_relay, check_wide, check_the_drivers_functions:
        check(code)


# Each takes a number between 0 and 1.
FUNCTIONS: dict[str, Callable[[float], float]] = {
    name: getattr(math, name)
    for name in "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp expm1 log log2 log10 log1p erf erfc".split()
}
FUNCTIONS |= {"tgamma": math.gamma, "cbrt": np.cbrt, "rsqrt": lambda x: x**-0.5, "exp10": lambda x: 10**x}


@pytest.mark.parametrize("real, suffix, dtype", [("float", "f", np.float32), ("double", "", np.float64)])
def test_libdevice(build: Build, real: str, suffix: str, dtype: Any) -> None:
    calls = "".join(f"out[{i}][threadIdx.x] = {name}{suffix}(in[threadIdx.x]);" for i, name in enumerate(FUNCTIONS))
    code = build(f'extern "C" __global__ void k({real} *in, {real} (*out)[16]) {{ {calls} }}', "sm_80", "-O3")
    given, out = np.random.default_rng(4).random(16).astype(dtype), np.zeros((len(FUNCTIONS), 16), dtype)
    code.run("k", 1, 16, [given, out])
    for found, function in zip(out, FUNCTIONS.values(), strict=True):
        expect(found, [function(float(x)) for x in given], ulps=5)


SMALL_FLOATS = """
#include <cuda_fp8.h>
extern "C" __global__ void k(const float *in, float (*out)[256]) {
  int i = threadIdx.x;
  __nv_bfloat16 x = __float2bfloat16_rz(in[i]), y = in[255 - i];
  out[0][i] = x;
  out[1][i] = __hmul(x, y);
  out[2][i] = __high2float(__hmax2({y, x}, {x, y}));
  out[3][i] = float(__nv_fp8_e4m3(in[i]));
  out[4][i] = float(__nv_fp8_e5m2(in[i]));
}
"""


def test_small_floats_agree_with_the_headers_software_for_older_gpus(build: Build) -> None:
    given = (np.random.default_rng(5).normal(size=256) * np.geomspace(1e-6, 1e6, 256)).astype(np.float32)
    given[:3] = np.inf, -np.inf, np.nan
    in_software, by_instructions = np.zeros((2, 5, 256), np.float32)
    build(SMALL_FLOATS, "sm_75", "-O3").run("k", 1, 256, [given, in_software])
    build(SMALL_FLOATS, "sm_90", "-O3").run("k", 1, 256, [given, by_instructions])
    np.testing.assert_array_equal(by_instructions, in_software)
    assert all(len(np.unique(row)) > 50 for row in in_software)
