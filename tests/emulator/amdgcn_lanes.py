"""The AMDGPU instructions that move data between lanes: readlane, permlane, ds_swizzle and ds_permute."""

from __future__ import annotations

import numpy as np

from amdgcn_wave import Builder, Lanes, Modifiers, Operand, Step, Unsupported, Wave, flags


def _read_lane(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    def step(w: Wave) -> None:
        lane = w.scalar(ops[2], "u32") % w.size if name == "v_readlane_b32" else int(w.active.argmax())
        w.set_scalar(ops[0], int(w.vector(ops[1], "u32")[lane]))

    return step


def _write_lane(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    def step(w: Wave) -> None:
        w.v[ops[0].value, w.scalar(ops[2], "u32") % w.size] = w.scalar(ops[1], "u32")

    return step


def _permlane16(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    """Each lane picks a column of its own row of 16, or with `x16` of the other row of its pair."""
    reads_inactive, reads_zero = map(bool, flags(modifiers, "op_sel")[:2])

    def step(w: Wave) -> None:
        lane = np.arange(w.size)
        if "_var_" in name:
            columns = w.vector(ops[2], "u32")
        else:  # two scalars hold four bits for each column
            columns = np.where(lane & 8, w.scalar(ops[3], "u32"), w.scalar(ops[2], "u32")) >> 4 * (lane & 7)
        sources = (lane & ~15 ^ (16 if "x16" in name else 0)) + (columns & 15)
        otherwise = 0 if reads_zero else w.vector(ops[0], "u32")
        value = np.where(w.active[sources] | reads_inactive, w.vector(ops[1], "u32")[sources], otherwise)
        w.set_vector(ops[0], "u32", value)

    return step


def _permlane64(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    def step(w: Wave) -> None:
        if w.size == 64:  # it does nothing in wave32
            w.set_vector(ops[0], "u32", np.roll(w.vector(ops[1], "u32"), 32))

    return step


def _permlane_swap(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    """Exchanges the odd groups of 16 or 32 lanes of the first register with the even ones of the second."""
    width = 16 if "16" in name else 32

    def step(w: Wave) -> None:
        if not w.active.all():
            raise Unsupported("a swap of rows in which lanes are inactive")
        odd, even = w.v[ops[0].value].reshape(-1, width)[1::2], w.v[ops[1].value].reshape(-1, width)[::2]
        odd[:], even[:] = even.copy(), odd.copy()

    return step


def _swizzle_sources(pattern: int) -> Lanes:
    """The lane that each of 32 reads."""
    lane, low, middle, high = np.arange(32), pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31
    if pattern >= 0xE000:  # the steps of an FFT
        return np.array([int(f"{i:05b}"[::-1], 2) >> low.bit_count() | i & low for i in range(32)])
    if pattern >= 0xC000:  # a rotation of the bits outside a mask
        return lane & low | lane + (-middle if high & 1 else middle) & ~low & 31
    if pattern >= 0x8000:  # any order within four lanes
        return lane & ~3 | pattern >> 2 * (lane & 3) & 3
    return (lane & low | middle) ^ high


def _offered(w: Wave, register: Operand) -> Lanes:
    """Inactive lanes give zero to those that read them through the LDS hardware."""
    return np.where(w.active, w.vector(register, "u32"), 0)


def _swizzle(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    half = _swizzle_sources(int(modifiers.pop("offset")))
    sources = np.concatenate([half, half + 32])
    return lambda w: w.set_vector(ops[0], "u32", _offered(w, ops[1])[sources[: w.size]])


def _permute(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    """Each lane names another by a byte address: `ds_bpermute` reads from it, and `ds_permute` writes to it."""
    offset = int(modifiers.pop("offset", "0"), 0)

    def step(w: Wave) -> None:
        # In wave64, gfx10 and gfx11 permute each half on its own.
        span = 32 if w.generation in (10, 11) else w.size
        others = (w.vector(ops[1], "u32") + offset) // 4 % span + np.arange(w.size) // span * span
        if name == "ds_bpermute_b32":
            value = _offered(w, ops[2])[others]
        else:  # of several writers, the highest lane wins
            value = np.zeros(w.size, np.uint32)
            value[others[w.active]] = w.vector(ops[2], "u32")[w.active]
        w.set_vector(ops[0], "u32", value)

    return step


ACROSS_LANES: dict[str, Builder] = {
    "v_readlane_b32": _read_lane,
    "v_readfirstlane_b32": _read_lane,
    "v_writelane_b32": _write_lane,
    "v_permlane16_b32": _permlane16,
    "v_permlanex16_b32": _permlane16,
    "v_permlane16_var_b32": _permlane16,
    "v_permlanex16_var_b32": _permlane16,
    "v_permlane64_b32": _permlane64,
    "v_permlane16_swap_b32": _permlane_swap,
    "v_permlane32_swap_b32": _permlane_swap,
    "ds_swizzle_b32": _swizzle,
    "ds_permute_b32": _permute,
    "ds_bpermute_b32": _permute,
}
