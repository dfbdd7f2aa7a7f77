"""One launch of a real kernel: what it is given, and what it should compute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.Generator


class Launch(NamedTuple):
    grid: int | tuple[int, ...]
    block: int | tuple[int, ...]
    # A Python int takes the size of its parameter, and a Python float is a C float.
    arguments: list[Any]
    # The argument that the kernel fills.
    output: Array
    # None where numpy would only repeat the kernel's source.
    expected: Array | None
    # The error allowed, relative to the largest expected value.
    tolerance: float = 0
    shared_bytes: int = 0


# By kernel: its demangled name, without return type and parameter lists.
Launches = dict[str, Callable[[Random], Launch]]


def normal(rng: Random, *shape: int, dtype: Any = np.float32) -> Array:
    return rng.standard_normal(shape).astype(dtype)
