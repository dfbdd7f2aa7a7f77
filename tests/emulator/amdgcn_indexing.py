"""Moves whose register is picked at run time, which is how LLVM indexes an array that it keeps in registers.

RDNA has `movrel` instructions. CDNA has a mode, which LLVM turns on around plain moves only.
"""

from __future__ import annotations

from dataclasses import replace

from amdgcn_wave import AGPR, M0, SPARE, Modifiers, Operand, Step, Wave, lookup, parse_operand

_SHIFTED = {"gpr_idx(DST)": "target", "gpr_idx(SRC0)": "source"}


def _move(w: Wave, target: Operand, source: Operand, shifted: str, index: int) -> None:
    """An index out of range is no fault: the write is dropped, or the first register is read."""
    if shifted == "source":
        source = replace(source, value=source.value + index if source.value + index < AGPR else 0)
    else:
        target = replace(target, value=target.value + index if target.value + index < AGPR else SPARE)
    w.set_vector(target, "b32", w.vector(source, "b32"))


def relative_move(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    shifted = lookup({"movrels": "source", "movreld": "target"}, name.split("_")[1])
    return lambda w: _move(w, ops[0], ops[1], shifted, w.s[M0])


def vector_move(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    def step(w: Wave) -> None:
        if w.indexed:
            _move(w, ops[0], ops[1], w.indexed, w.s[M0] & 255)
        else:
            w.set_vector(ops[0], "b32", w.vector(ops[1], "b32"))

    return step


def set_index_mode(operands: str) -> Step:
    """`s_set_gpr_idx_on`, or without operands `s_set_gpr_idx_off`."""

    def turn_off(w: Wave) -> None:
        w.indexed = ""

    def turn_on(w: Wave) -> None:
        w.indexed, w.s[M0] = shifted, w.s[M0] & ~255 | w.scalar(index, "u32") & 255

    if not operands:
        return turn_off
    register, mode = operands.split(", ")
    index, shifted = parse_operand(register), lookup(_SHIFTED, mode)
    return turn_on
