"""Runs candle's kernels on random data, from Offload's PTX and from stock LLVM's.

The two must agree with each other, and more roughly with numpy. That shows that the launch does real work.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from ptx_run import PtxModule
from support import ROOT, link, run

ARCH = "sm_90"
ROWS, COLUMNS = 3, 75
COUNT = ROWS * COLUMNS
STORAGE: dict[str, Any] = {"bf16": np.uint16, "f16": np.float16, "f32": np.float32, "f64": np.float64}
STORAGE |= {"u8": np.uint8, "u32": np.uint32, "i64": np.int64}
EPSILON = {"bf16": 2.0**-7, "f16": 2.0**-10, "f32": 2.0**-23, "f64": 2.0**-52}
OUT = object()  # stands for the output among a kernel's arguments

Array = NDArray[Any]
size = np.uint64


@dataclass(frozen=True)
class Launch:
    kernel: str
    arguments: list[Any]
    type: str  # of the output
    expected: Array
    grid: int = 2
    block: int | tuple[int, int] = 32
    shared_bytes: int = 0

    def output(self, code: PtxModule) -> Array:
        out = np.zeros(self.expected.shape, STORAGE[self.type])
        arguments = [out if it is OUT else it.copy() for it in self.arguments]
        code.run(self.kernel, self.grid, self.block, arguments, self.shared_bytes)
        return values_of(out, self.type)


def stored(values: Array, type: str) -> Array:
    """numpy has no bfloat16, which is the upper half of a float."""
    if type == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(STORAGE[type])


def values_of(data: Array, type: str) -> Array:
    return ((data.astype(np.uint32) << 16).view(np.float32) if type == "bf16" else data).astype(np.float64)


def sample(type: str, *shape: int, low: float = -2, high: float = 2, seed: int = 0) -> tuple[Array, Array]:
    """Random data as a kernel takes it, and the same as doubles."""
    data = stored(np.random.default_rng(seed).uniform(low, high, shape or (ROWS, COLUMNS)), type)
    return data, values_of(data, type)


def layout(view: Array) -> Array:
    """The dimensions, then the strides in elements."""
    return np.array([*view.shape, *(stride // view.itemsize for stride in view.strides)], size)


def unary() -> Iterator[Launch]:
    erf = np.vectorize(math.erf)
    functions: dict[str, Callable[[Array], Array]] = {
        "ugelu": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        "ugelu_erf": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
        "usilu": lambda x: x / (1 + np.exp(-x)),
        "usin": np.sin,
    }
    for type in EPSILON:
        data, x = sample(type)
        for name, function in functions.items():
            yield Launch(f"{name}_{type}", [size(COUNT), size(2), layout(x), data, OUT], type, function(x))
    for type in "f32", "f64":
        data, x = sample(type, low=0.1, high=9)
        yield Launch(f"ulog_{type}", [size(COUNT), size(2), layout(x.T), data, OUT], type, np.log(x.T))
        exponent = STORAGE[type](1.75)
        yield Launch(f"upowf_{type}", [size(COUNT), size(2), layout(x), exponent, data, OUT], type, x**1.75)


def reduce() -> Iterator[Launch]:
    for type in EPSILON:
        (data, x), (scale, alpha), (shift, beta) = sample(type), sample(type, COLUMNS, seed=1), sample(type, COLUMNS)
        by_row = [size(COUNT), size(COLUMNS), size(2), layout(x), data, OUT]
        yield Launch(f"fast_sum_{type}", by_row, type, x.sum(axis=1), ROWS, 64)
        softmax = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
        yield Launch(f"softmax_{type}", [data, OUT, np.int32(COLUMNS)], type, softmax, ROWS, (1, 32))
        if type == "f64":  # the norms compute in floats
            continue
        tail = [np.int32(COLUMNS), np.int32(32), np.float32(0)]
        normal = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        yield Launch(f"layernorm_{type}", [data, OUT, scale, shift, *tail], type, normal * alpha + beta, ROWS)
        root_mean_square = np.sqrt((x * x).mean(axis=1, keepdims=True))
        yield Launch(f"rmsnorm_{type}", [data, OUT, scale, *tail], type, x / root_mean_square * alpha, ROWS)
        # Atomic additions sum each column: ROWS numbers that are COLUMNS apart.
        info = np.array([*layout(x), ROWS, COLUMNS], size)
        yield Launch(f"sum_{type}", [size(COUNT), size(2), size(1), info, data, OUT], type, x.sum(axis=0))
    data, x = sample("f32")
    by_row = [size(COUNT), size(COLUMNS), size(2), layout(x), data, OUT]
    yield Launch("fast_argmax_f32", by_row, "u32", x.argmax(axis=1), ROWS, 64)
    yield Launch("fast_min_f32", by_row, "f32", x.min(axis=1), ROWS, 64)


def cast() -> Iterator[Launch]:
    for source, target in ("f32", "bf16"), ("bf16", "f16"), ("f64", "f16"), ("f16", "u8"), ("f32", "i64"):
        data, x = sample(source, low=0, high=250)
        expected = x.T if target in EPSILON else np.trunc(x.T)
        yield Launch(f"cast_{source}_{target}", [size(COUNT), size(2), layout(x.T), data, OUT], target, expected)


def indexing() -> Iterator[Launch]:
    (data, x), (ids, _) = sample("f16"), sample("u32", ROWS, 20, low=0, high=COLUMNS)
    sizes = [size(ROWS), size(COLUMNS), size(20), size(1)]
    yield Launch("is_u32_f16", [size(ids.size), size(2), layout(x), ids[0], data, OUT, *sizes], "f16", x[:, ids[0]])
    yield Launch("gather_u32_f16", [size(ids.size), ids, data, OUT, *sizes], "f16", np.take_along_axis(x, ids, 1))


def sort() -> Iterator[Launch]:
    data, x = sample("f32")
    arguments = [data, OUT, np.int32(COLUMNS), np.int32(128)]
    yield Launch("asort_asc_f32", arguments, "u32", x.argsort(axis=1), ROWS, 64, shared_bytes=4 * 128)


def conv() -> Iterator[Launch]:
    for type in "f16", "f32":
        (data, x), (weights, w) = sample(type, 1, 4, 30), sample(type, 2, 4, 3, seed=1)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], ((0, 0), (1, 1))), 3, axis=1)
        arguments = [size(x.size), size(30), size(1), size(1), size(1), np.concatenate([layout(x), layout(w)])]
        yield Launch(f"conv1d_{type}", [*arguments, data, weights, OUT], type, np.einsum("ilk,oik->ol", windows, w))


@pytest.mark.parametrize("launches", [unary, reduce, cast, indexing, sort, conv])
def test_candle(tmp_path: Path, launches: Callable[[], Iterator[Launch]]) -> None:
    bitcode = run(ROOT / "benches/get-corpus", ARCH, launches.__name__).stdout.strip()
    run(ROOT / "benches/peer-link", ARCH, tmp_path / "stock.ptx", bitcode)
    ours, stock = PtxModule(link(tmp_path / "ours.ptx", "--arch", ARCH, bitcode)), PtxModule(tmp_path / "stock.ptx")
    assert ours.kernels.keys() == stock.kernels.keys()
    for launch in launches():
        found, reference = launch.output(ours), launch.output(stock)
        assert len(np.unique(reference)) > min(reference.size // 2, 20), launch.kernel
        epsilon = EPSILON.get(launch.type, 0)
        error = 4 * epsilon * abs(launch.expected).max()
        np.testing.assert_allclose(reference, launch.expected, rtol=0, atol=error, err_msg=launch.kernel)
        # Each build may fuse other multiplications and additions.
        np.testing.assert_allclose(found, reference, rtol=0, atol=error / 4, err_msg=launch.kernel)
