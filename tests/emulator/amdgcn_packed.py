"""The `v_pk_` instructions: two 16-bit operations on the halves of registers, or two 32-bit ones on pairs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from amdgcn_alu import VECTOR, can_clamp, clamped
from amdgcn_wave import Modifiers, Operand, Step, Unsupported, Wave, flags, lookup


def whole_word(x: Operand, t: str) -> Operand:
    """The 32 bits that a constant supplies to an instruction whose elements have type `t`.

    An inline constant is not repeated: a half or a bfloat fills the low half, and an integer instruction gets a
    float's single-precision bits. LLVM's `getInlineEncodingV216` describes this, which the ISA manuals do not.
    """
    if x.kind != "float":
        return x
    bits = int(np.float16(x.value).view(np.uint16) if t == "f16" else np.float32(x.value).view(np.uint32))
    return Operand("literal", bits >> 16 if t == "bf16" else bits)


def _element(x: Operand, high: int, t: str) -> Operand:
    if t.endswith("16"):
        return replace(whole_word(x, t), part=(16 * high, 16))
    if x.kind in ("s", "v"):
        return Operand(x.kind, x.value + high)
    return Operand("int") if high else x


def elements(sources: list[Operand], modifiers: Modifiers, t: str) -> list[list[Operand]]:
    """The sources of the low operation and those of the high one."""
    selects = flags(modifiers, "op_sel"), flags(modifiers, "op_sel_hi", 1)
    negates = flags(modifiers, "neg_lo"), flags(modifiers, "neg_hi")
    return [
        [replace(_element(x, select[i], t), negate=bool(negate[i])) for i, x in enumerate(sources)]
        for select, negate in zip(selects, negates, strict=True)
    ]


def packed(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    plain, t = name.replace("_pk", ""), name.rsplit("_", 1)[1]
    operation = lookup(VECTOR, plain)
    if can_clamp(plain, operation) and modifiers.pop("clamp", None) is not None:
        operation = clamped(operation)
    if name == "v_pk_fmac_f16":
        if ops[1].kind in ("int", "float"):
            raise Unsupported("an inline constant, which processors expand differently here")
        ops.append(ops[0])
    halves = elements(ops[1:], modifiers, t)
    if name == "v_pk_mov_b32":  # each half of the result comes from one source, as op_sel picks
        halves = [[x] for x in halves[0]]
    targets = [replace(_element(ops[0], high, t), extend=t.endswith("16")) for high in (0, 1)]

    def step(w: Wave) -> None:
        results = [operation.compute(*map(w.vector, half, operation.sources)) for half in halves]
        for target, result in zip(targets, results, strict=True):
            w.set_vector(target, operation.result, result)

    return step
