"""The `v_dot` instructions: the sum of the products of the elements of two registers, and of a third value."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from amdgcn_alu import TYPES, to_bfloat
from amdgcn_packed import elements, whole_word
from amdgcn_wave import Lanes, Modifiers, Operand, Step, Unsupported, Wave, flags


def dot(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    m = re.fullmatch(r"v_dot[248](c|acc)?_([iuf]32|b?f16)_(i|u|iu|f|bf)(4|8|16)", name)
    if not m:
        raise Unsupported("instruction")
    accumulates, result, kind, width = m.groups()
    if accumulates:
        ops.append(ops[0])
    if kind in ("f", "bf"):
        return _of_floats(result, kind + width, ops, modifiers)
    return _of_integers(result, kind, int(width), ops, modifiers)


def _of_integers(result: str, kind: str, width: int, ops: list[Operand], modifiers: Modifiers) -> Step:
    # Where the mnemonic leaves it open, neg_lo says which sources are signed.
    signed = flags(modifiers, "neg_lo") if kind == "iu" else [kind == "i"] * 2
    saturates, limits = modifiers.pop("clamp", None) is not None, np.iinfo(TYPES[result])
    shifts = np.arange(0, 32, width)[:, None]

    def fields(w: Wave, source: int) -> Lanes:
        bits = w.vector(ops[1 + source], "u32") >> shifts & (1 << width) - 1
        return bits - (bits >> width - 1 << width) if signed[source] else bits

    def step(w: Wave) -> None:
        total = (fields(w, 0) * fields(w, 1)).sum(axis=0) + w.vector(ops[3], result)
        w.set_vector(ops[0], result, np.clip(total, limits.min, limits.max) if saturates else total)

    return step


def _read(w: Wave, x: Operand, t: str) -> Lanes:
    if t == "bf16":
        return (w.vector(x, "u16").astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    return w.vector(x, t).astype(np.float64)


def _of_floats(result: str, t: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    """Sums in double precision and rounds once. The ISA does not say how hardware rounds along the way."""
    target, addend = ops[0], ops[3]
    if result == "f32":
        addend = replace(addend, negate=addend.negate or bool(flags(dict(modifiers), "neg_lo")[2]))
    else:  # op_sel picks only the halves of the addend and the target
        halves = flags(modifiers, "op_sel")
        addend = replace(whole_word(addend, t), half=halves[2], negate=addend.negate, absolute=addend.absolute)
        target = replace(target, half=halves[3])
    if any(x.negate or x.absolute for x in ops[1:3]):
        raise Unsupported("a sign modifier on a pair")
    pairs = elements(ops[1:3], modifiers, t)

    def step(w: Wave) -> None:
        total = sum((_read(w, x, t) * _read(w, y, t) for x, y in pairs), _read(w, addend, result))
        if result == "bf16":
            w.set_vector(target, "u16", to_bfloat(total))
        else:
            w.set_vector(target, result, total)

    return step
