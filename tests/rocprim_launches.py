"""Random input and numpy's result for the kernels of real_kernels/rocprim.hip."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from amd_launch import Array, Launch, Launches, Random

BLOCKS, THREADS, ITEMS, WARP = 2, 128, 3, 32
TILE = THREADS * ITEMS


def on_groups(dtype: Any, group: int, compute: Callable[[Array], Array], out: Any = None) -> Callable[[Random], Launch]:
    """A kernel that takes a warp's, a block's or a tile's worth of elements together. `compute` gets them as rows."""

    def launch(rng: Random) -> Launch:
        count = BLOCKS * max(group, THREADS)
        # Floats get whole numbers too, whose sums are exact in any order.
        limit = min(2 ** (8 * np.dtype(dtype).itemsize - 1), 2**14 if np.dtype(dtype).kind == "f" else 2**50)
        data = rng.integers(0 if np.dtype(dtype).kind == "u" else -limit, limit, count).astype(dtype)
        expected = compute(data.reshape(-1, group)).astype(out or dtype).ravel()
        output = np.zeros_like(expected)
        return Launch(BLOCKS, THREADS, [data, output], output, expected)

    return launch


def device_reduce(rng: Random) -> Launch:
    """The first stage, in which each block sums a tile of 256 times 16 elements. The last tile is not full."""
    data, output = rng.integers(-1000, 1000, 9000, np.int32), np.zeros(3, np.int32)
    return Launch(3, 256, [data, len(data), output, 0, 0], output, np.add.reduceat(data, [0, 4096, 8192]))


def device_scan(rng: Random) -> Launch:
    data, output = rng.integers(-1000, 1000, 3000, np.int32), np.zeros(3000, np.int32)
    return Launch(1, 256, [data, len(data), 0, output, 0], output, data.cumsum())


ROCPRIM: Launches = {
    "warp_sum": on_groups("i4", WARP, lambda x: x.sum(axis=1).repeat(WARP)),
    "warp_running_sum": on_groups("f8", WARP, lambda x: x.cumsum(axis=1)),
    "warp_running_maximum": on_groups("i2", WARP, lambda x: np.maximum.accumulate(x, axis=1)),
    "warp_order": on_groups("f4", WARP, np.sort),
    "block_sum": on_groups("f4", TILE, lambda x: x.sum(axis=1)),
    "block_minimum": on_groups("i8", TILE, lambda x: x.min(axis=1)),
    "block_running_sum": on_groups("i4", TILE, lambda x: x.cumsum(axis=1)),
    "block_offsets": on_groups("i8", TILE, lambda x: x.cumsum(axis=1) - x),
    "block_radix_order": on_groups("f4", TILE, np.sort),
    "block_radix_ranks": on_groups("i1", TILE, lambda x: np.argsort(~x, kind="stable"), "i4"),
    "block_bitonic_order": on_groups("i4", THREADS, np.sort),
    "block_counts": on_groups("u1", TILE, lambda x: (x[..., None] == np.arange(THREADS)).sum(axis=1), "u4"),
    "block_transpose": on_groups("i2", TILE, lambda x: x.reshape(-1, ITEMS, THREADS).swapaxes(1, 2)),
    "block_reduce_kernel<false, default_reduce_config<0u, int>, int, int*, int*, int, plus<int>>": device_reduce,
    "single_scan_kernel<false, default_scan_config<0u, int>, int*, int*, plus<int>, int>": device_scan,
}
