"""DPP, the modifiers with which a vector instruction takes its first source from another lane.

DPP16 sees a wavefront as rows of 16 lanes, each with four banks of four lanes. DPP8 permutes each group of eight.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from amdgcn_wave import SPARE, Builder, Lanes, Modifiers, Operand, Step, Wave, to_mask

_LANE = np.arange(64)
_ROW_START, _COLUMN = _LANE & ~15, _LANE & 15
_NONE = -1


def _in_row(column: Lanes | int) -> Lanes:
    return np.where((column >= 0) & (column < 16), _ROW_START + column, _NONE)


def _in_groups(*pattern: int) -> Lanes:
    return np.array([start + place for start in range(0, 64, len(pattern)) for place in pattern])


def _row_broadcast(lane: int) -> Lanes:
    """Lane 15 of each row goes to the next row, or lane 31 to the upper two."""
    return _ROW_START - 1 if lane == 15 else np.where(_LANE > 31, 31, _NONE)


# The lane that each lane reads, given the numbers that follow the modifier.
_SOURCES: dict[str, Callable[..., Lanes]] = {
    "dpp8": _in_groups,
    "quad_perm": _in_groups,
    "row_shl": lambda n: _in_row(_COLUMN + n),
    "row_shr": lambda n: _in_row(_COLUMN - n),
    "row_ror": lambda n: _in_row((_COLUMN - n) % 16),
    "row_share": _in_row,
    "row_newbcast": _in_row,
    "row_xmask": lambda n: _LANE ^ n,
    "row_mirror": lambda: _LANE ^ 15,
    "row_half_mirror": lambda: _LANE ^ 7,
    "row_bcast": _row_broadcast,
    "wave_shl": lambda n: np.where(_LANE + n < 64, _LANE + n, _NONE),
    "wave_shr": lambda n: _LANE - n,
    "wave_rol": lambda n: (_LANE + n) % 64,
    "wave_ror": lambda n: (_LANE - n) % 64,
}


def has_dpp(modifiers: Modifiers) -> bool:
    return not _SOURCES.keys().isdisjoint(modifiers)


def _first_source(name: str, ops: list[Operand]) -> int:
    """It is always a vector register. Before it come the targets, of which only the first can be one."""
    is_compare = name.startswith("v_cmp")
    return next(i for i, x in enumerate(ops) if x.kind == "v" and (i > 0 or is_compare))


def with_dpp(build: Builder, name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    """Gathers the first source into a spare register, and has the plain instruction read that."""
    (control,) = _SOURCES.keys() & modifiers
    sources = _SOURCES[control](*map(int, re.findall(r"\d+", modifiers.pop(control))))
    rows, banks = (int(modifiers.pop(key, "0xf"), 0) for key in ("row_mask", "bank_mask"))
    enabled = rows >> _LANE // 16 & banks >> _COLUMN // 4 & 1 == 1
    reads_inactive = modifiers.pop("fi", "0") == "1"
    # A lane that has no source either reads zero or does not write.
    reads_zero = modifiers.pop("bound_ctrl", None) is not None or control == "dpp8"
    position = _first_source(name, ops)
    source, ops[position] = ops[position], replace(ops[position], value=SPARE)
    plain = build(name, ops, modifiers)

    def step(w: Wave) -> None:
        lanes = sources[: w.size]
        valid = (lanes != _NONE) & (w.active[lanes] | reads_inactive)
        w.v[SPARE : SPARE + source.count] = np.where(valid, w.v[source.value : source.value + source.count, lanes], 0)
        w.muted = to_mask(~(enabled[: w.size] & (valid | reads_zero)))
        plain(w)
        w.muted = 0

    return step
