"""Random input and numpy's result for kernels of ggml-cuda, by source file, and for real_kernels/ggml_dot.hip."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amd_launch import Array, Launch, Launches, Random, normal

SINGLE, HALF = 1e-5, 1e-3  # tolerances
EPSILON = 1e-3
# The layout of a block of each quantised type. Those with a K hold 256 weights, and the others 32.
BLOCKS: dict[str, np.dtype[Any]] = {
    "q4_0": np.dtype([("scale", "f2"), ("weights", "u1", 16)]),
    "iq4_nl": np.dtype([("scale", "f2"), ("weights", "u1", 16)]),
    "q8_0": np.dtype([("scale", "f2"), ("weights", "i1", 32)]),
    "q8_1": np.dtype([("scale", "f2"), ("sum", "f2"), ("weights", "i1", 32)]),
    "q4_K": np.dtype([("scale", "f2"), ("offset", "f2"), ("parts", "u1", 12), ("weights", "u1", 128)]),
    "q6_K": np.dtype([("weights", "u1", 192), ("parts", "i1", 16), ("scale", "f2")]),
}


def random_blocks(rng: Random, kind: str, *shape: int) -> Array:
    layout = BLOCKS[kind]
    blocks = rng.integers(0, 256, (*shape, layout.itemsize), np.uint8).view(layout)[..., 0]
    for field in layout.names or ():
        if layout[field] == np.float16:
            blocks[field] = rng.uniform(0.01, 0.1, shape)
    return blocks


def dequantized(kind: str, blocks: Array) -> Array | None:
    """The weights, with the blocks of each row joined, for the types that have a simple rule."""
    weights = blocks["weights"]
    if kind == "q4_0":
        weights = np.concatenate([weights & 15, weights >> 4], axis=-1) - 8.0
    elif not kind.startswith("q8"):
        return None
    return np.reshape(weights * blocks["scale"][..., None].astype("f8"), (*blocks.shape[:-1], -1))


def divisor(n: int) -> Array:
    """How ggml passes a divisor: as a multiplier, a shift and itself."""
    shift = (n - 1).bit_length()
    return np.array([2**32 * (2**shift - n) // n + 1, shift, n], np.uint32)


def pool2d(rng: Random) -> Launch:
    """Averages of 3 by 3 windows, 2 apart, with a border of 1."""
    x, out = normal(rng, 3, 9, 11), np.zeros((3, 5, 6), "f4")
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))[:, ::2, ::2]
    arguments = [9, 11, 5, 6, 3, 3, 2, 2, 1, 1, out.size, x, out, 1]
    return Launch(2, 64, arguments, out, windows.mean(axis=(3, 4)), SINGLE)


def im2col(rng: Random) -> Launch:
    """Windows of 3 rows by 2 columns, 2 apart, with a border of 1, from an image of 4 channels."""
    x, out = normal(rng, 4, 5, 4), np.zeros((3, 3, 4, 3, 2), "f2")
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 2), (1, 2))[:, ::2, ::2]
    arguments = [x, out, 4, 4, 5, 3, 3, 2, 3, 1, x[0].size, x.size, 3, 6, 24, 2, 2, 1, 1, 1, 1]
    return Launch((3, 3), 32, arguments, out, windows.transpose(1, 2, 0, 3, 4).astype("f2"))


def standardized(x: Array) -> Array:
    return np.asarray((x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + EPSILON))


def norm(threads: int, compute: Callable[[Array], Array], rng: Random) -> Launch:
    x = normal(rng, 2, threads + 45) + 0.5
    out, columns = np.zeros_like(x), x.shape[1]
    return Launch(2, threads, [x, out, columns, columns, 0, 0, EPSILON], out, compute(x), SINGLE, 256)


def group_norm(rng: Random) -> Launch:
    x, out = normal(rng, 3, 70) + 0.5, np.zeros((3, 70), "f4")
    return Launch(3, 32, [x, out, 70, x.size, EPSILON], out, standardized(x), SINGLE, 256)


def rms_norm_times_plus(rng: Random) -> Launch:
    x, factors, terms, out = normal(rng, 2, 300), normal(rng, 300), normal(rng, 100), np.zeros((2, 300), "f4")
    arguments = [x, out, 300, 300, 0, 0, EPSILON]
    for row in factors, terms:
        arguments += [row, 0, 0, 0, divisor(len(row)), *[divisor(1)] * 3]
    expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPSILON) * factors + np.tile(terms, 3)
    return Launch(2, 256, [*arguments, 1.0], out, expected, SINGLE, 128)


def unary(dtype: str, compute: Callable[[Array], Array], rng: Random) -> Launch:
    x, out = 2 * normal(rng, 200, dtype=dtype), np.zeros(200, dtype)
    return Launch(1, 256, [x, out, 200], out, compute(x.astype("f8")), HALF if dtype == "f2" else SINGLE)


def swiglu(rng: Random) -> Launch:
    x, gates, out = normal(rng, 4, 50), normal(rng, 4, 70), np.zeros((4, 50), "f4")
    return Launch(1, 256, [x, gates, out, 200, 50, 50, 70], out, x / (1 + np.exp(-x)) * gates[:, :50], SINGLE)


def rope(dtype: str, is_neox: bool, rng: Random) -> Launch:
    """Turns pairs of channels: neighbours, or for NeoX one from each half. There are 3 tokens of 2 heads."""
    x, out = normal(rng, 3, 2, 64, dtype=dtype), np.zeros((3, 2, 64), dtype)
    positions, factors = rng.integers(1, 50, 3, np.int32), rng.uniform(1, 2, 32).astype("f4")
    first, second = (np.s_[..., :32], np.s_[..., 32:]) if is_neox else (np.s_[..., ::2], np.s_[..., 1::2])
    turned = (x[first] + 1j * x[second]) * np.exp(1j * positions[:, None, None] * 0.75 ** np.arange(32) / factors)
    expected = np.zeros(x.shape)
    expected[first], expected[second] = turned.real, turned.imag
    arguments = [x, out, 64, 2, 3, *[64, 128, 384] * 2, 64, 0, positions, 1.0, 0.0, 1.0, np.zeros(2, "f4"), 0.75]
    arguments += [factors, np.zeros(1, "i8"), 0, 0]
    return Launch(6, (1, 32), arguments, out, expected, HALF if dtype == "f2" else SINGLE)


def copy_arguments(source: Array, target: Array, rows: int, columns: int) -> list[Any]:
    shapes = [[columns, rows, 1, it.itemsize, it.strides[0], it.nbytes, it.nbytes] for it in (source, target)]
    return [source, target, rows * columns, *shapes[0], *shapes[1]]


def copy_to_half(rng: Random) -> Launch:
    x, out = normal(rng, 5, 30), np.zeros((5, 30), "f2")
    return Launch(3, 64, copy_arguments(x, out, 5, 30), out, x.astype("f2"))


def copy_to_blocks(kind: str, rng: Random) -> Launch:
    x, out = normal(rng, 5, 96), np.zeros((5, 3), BLOCKS[kind])
    expected = None
    if kind == "q8_0":
        expected, groups = np.zeros_like(out), x.reshape(5, 3, 32)
        expected["scale"] = scale = abs(groups).max(axis=2) / np.float32(127)
        expected["weights"] = np.rint(groups * (1 / scale[..., None]))
    return Launch(1, out.size, copy_arguments(x, out, 5, 96), out, expected)


def copy_from_blocks(rng: Random) -> Launch:
    blocks, out = random_blocks(rng, "q4_0", 5, 3), np.zeros((5, 96), "f4")
    return Launch(1, blocks.size, copy_arguments(blocks, out, 5, 96), out, dequantized("q4_0", blocks))


def get_rows(kind: str, threads: int, rng: Random) -> Launch:
    table = random_blocks(rng, kind, 9, 1 if "K" in kind else 8)
    rows, out = rng.integers(0, 9, 4, np.int32), np.zeros((4, 256), "f4")
    arguments = [table, rows, out, 256, 1, divisor(1), 256, 0, 0, table.strides[0], 0, 0, 1, 0, 0]
    return Launch(4, threads, arguments, out, dequantized(kind, table[rows]))


def broadcast(dtype: str, compute: Callable[[Array, Array], Array], rng: Random) -> Launch:
    x, y, out = normal(rng, 2, 3, 40, dtype=dtype), normal(rng, 3, 10), np.zeros((2, 3, 40), dtype)
    sizes = [40, 3, 2, *map(divisor, (1, 10, 3, 1, 1))]
    strides = [40, 120, 240, 1, 40, 120, 240, 1, 10, 30, 30]
    expected = compute(x, np.tile(y, 4)).astype(dtype)
    return Launch(1, (16, 3, 2), [x, y, out, *sizes, *strides, y], out, expected)


def state_space(state: Array, x: Array, steps: Array, decay: Array, into: Array, out_of: Array) -> Array:
    """Mamba's recurrence: the output for each token and channel, and then the last state."""
    outputs = []
    for token, step in enumerate(np.log1p(np.exp(steps.astype("f8")))):
        state = state * np.exp(step[:, None] * decay) + (x[token] * step)[:, None] * into[token]
        outputs.append(state @ out_of[token])
    return np.concatenate([*outputs, state.ravel()])


def ssm_scan(channels: int, size: int, heads: int | None, rng: Random) -> Launch:
    """Three tokens. Mamba 2 shares the step and the decay among the channels of a head."""
    states, x, steps = normal(rng, 2, channels, size), normal(rng, 3, channels), normal(rng, 3, heads or channels)
    decay = -abs(normal(rng, heads, 1) if heads else normal(rng, channels, size))
    into, out_of, each = normal(rng, 3, size), normal(rng, 3, size), channels // len(decay)
    expected = state_space(states[1], x, steps.repeat(each, 1), decay.repeat(each, 0), into, out_of)
    out = np.zeros(len(expected), "f4")
    arguments: list[Any] = [states, x, steps, decay, into, out_of, np.ones(1, "i4"), out]
    arguments += [4 * each * size, states.strides[0], x.strides[0], x.nbytes, steps.strides[0], steps.nbytes]
    arguments += [decay.strides[0], *[into.strides[0], into.nbytes] * 2, x.nbytes]
    arguments += [heads, each, 1, 3, 1] if heads else [channels, 3]
    return Launch(channels // 4 if heads else 1, 128, arguments, out, expected, SINGLE)


def row_times_vector(kind: str, rng: Random) -> Launch:
    rows, vector = random_blocks(rng, kind, 4, 1 if "K" in kind else 8), random_blocks(rng, "q8_1", 8)
    vector["sum"] = vector["scale"] * vector["weights"].sum(axis=1)
    out, weights = np.zeros(4, "f4"), dequantized(kind, rows)
    expected = None if weights is None else weights @ np.asarray(dequantized("q8_1", vector))
    return Launch(4, 32, [rows, vector, out], out, expected, HALF)


GGML: dict[str, Launches] = {
    "pool2d": {"pool2d_nchw_kernel<float, float>": pool2d},
    "im2col": {"im2col_kernel<__half>": im2col},
    "norm": {
        "norm_f32<1024>": partial(norm, 1024, standardized),
        "l2_norm_f32<32>": partial(norm, 32, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
        "group_norm_f32<32>": group_norm,
        "rms_norm_f32<256, true, true, false>": rms_norm_times_plus,
    },
    "unary": {
        "unary_op_kernel<&op_gelu_erf, float>": partial(
            unary, "f4", lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
        ),
        "unary_op_kernel<&op_tanh, __half>": partial(unary, "f2", np.tanh),
        "unary_gated_op_kernel<&op_silu, float>": swiglu,
    },
    "rope": {
        "rope_norm<true, true, __half, __half>": partial(rope, "f2", False),
        "rope_neox<true, true, float, float>": partial(rope, "f4", True),
    },
    "cpy": {
        "cpy_scalar<&cpy_1_scalar<float, __half>>": copy_to_half,
        "cpy_f32_q<&cpy_blck_f32_q8_0, 32>": partial(copy_to_blocks, "q8_0"),
        "cpy_f32_q<&cpy_blck_f32_q4_0, 32>": partial(copy_to_blocks, "q4_0"),
        "cpy_q_f32<&cpy_blck_q_f32<&dequantize_q4_0, 32>, 32>": copy_from_blocks,
    },
    "getrows": {
        "k_get_rows<32, 1, &dequantize_q8_0, float>": partial(get_rows, "q8_0", 128),
        "k_get_rows_kq<float, &dequantize_q4_K<float>>": partial(get_rows, "q4_K", 32),
        "k_get_rows_kq<float, &dequantize_q6_K<float>>": partial(get_rows, "q6_K", 64),
    },
    "binbcast": {
        "k_bin_bcast<&op_add, __half, float, __half, float const*>": partial(broadcast, "f2", np.add),
        "k_bin_bcast<&op_div, float, float, float, float const*>": partial(broadcast, "f4", np.divide),
    },
    "ssm-scan": {
        "ssm_scan_f32<128ul, 16ul, 3ul>": partial(ssm_scan, 128, 16, None),
        "ssm_scan_f32_group<4, 128>": partial(ssm_scan, 8, 128, 2),
    },
    "ggml_dot": {f"dot_{kind}": partial(row_times_vector, kind) for kind in ("q4_0", "q8_0", "iq4_nl", "q4_K", "q6_K")},
}
