"""Turns a line of LLVM's AMDGPU disassembly into a function that executes it on a wavefront.

Control flow and plain arithmetic are here, and each other family of instructions has its own file.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from amdgcn_alu import LOGIC, SCALAR, VECTOR, Operation, can_clamp, clamped, scaled
from amdgcn_dot import dot
from amdgcn_dpp import has_dpp, with_dpp
from amdgcn_indexing import relative_move, set_index_mode, vector_move
from amdgcn_lanes import ACROSS_LANES
from amdgcn_memory import memory_access
from amdgcn_packed import packed
from amdgcn_wave import (
    AGPR,
    NAMED,
    Builder,
    Fault,
    Lanes,
    Modifiers,
    Operand,
    Step,
    Unsupported,
    Wave,
    flags,
    lookup,
    parse_operand,
)

_EVENTS = {"s_endpgm": "end", "s_barrier": "barrier", "s_barrier_wait": "barrier", "s_sleep": "sleep"}
_NO_EFFECT = re.compile(
    r"[sv]_nop|s_wait.*|s_delay_alu|s_clause|s_barrier_signal|s_setprio|s_set_inst_prefetch_distance"
    r"|(buffer|global)_(gl[01]_inv|inv|wb|wbl2)|buffer_(wbinvl1_vol|invl2)|s_inst_prefetch"
    r"|s_sendmsg sendmsg\(MSG_DEALLOC_VGPRS\)|s_setreg_b32 hwreg\(HW_REG_FLAT_SCR_.*"
    r"|s_setreg_imm32_b32 hwreg\(HW_REG_MODE, 4, 2\).*"
)
_CLOCK = re.compile(r"s_mem(?:real)?time (\S+)|s_sendmsg_rtn_b\d+ (\S+), sendmsg\(MSG_RTN_GET_REALTIME\)")
_PARTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)} | {f"BYTE_{i}": (8 * i, 8) for i in range(4)}
_BRANCHES: dict[str, Callable[[Wave], Any]] = {
    "s_branch": lambda w: True,
    "s_cbranch_scc0": lambda w: not w.scc,
    "s_cbranch_scc1": lambda w: w.scc,
    "s_cbranch_execz": lambda w: not w.exec,
    "s_cbranch_execnz": lambda w: w.exec,
    "s_cbranch_vccz": lambda w: not w.scalar(NAMED["vcc"], f"b{w.size}"),
    "s_cbranch_vccnz": lambda w: w.scalar(NAMED["vcc"], f"b{w.size}"),
}


@lru_cache(maxsize=1 << 16)  # steps hold no state, so that launches and code objects share them
def translate(text: str, vgprs: int, agprs: int) -> Step:
    """Turns a line of disassembly into a step, for a kernel that allocates so many registers."""
    if " :: " in text:
        first, second = (half.replace("v_dual_", "v_") for half in text.split(" :: "))
        target = parse_operand(first.split()[1].rstrip(",")).value
        return _dual(translate(first, vgprs, agprs), translate(second, vgprs, agprs), target)
    name, _, rest = text.partition(" ")
    if _NO_EFFECT.fullmatch(name) or _NO_EFFECT.fullmatch(text):
        return lambda w: None
    if name in _EVENTS:
        return lambda w: _EVENTS[name]
    if name in ("s_trap", "s_code_end", "v_illegal") or name.startswith("."):
        raise Fault("trap or invalid instruction")
    if clock := _CLOCK.fullmatch(text):
        register = parse_operand(clock[1] or clock[2])
        return lambda w: w.set_scalar(register, next(w.clock))
    if name in ("s_set_gpr_idx_on", "s_set_gpr_idx_off"):
        return set_index_mode(rest)
    tokens = rest.split()
    count = rest.count(", ") + 1
    operands = [parse_operand(token.rstrip(",")) for token in tokens[:count]]
    modifiers = {key: value for key, _, value in (token.partition(":") for token in tokens[count:])}
    for x in operands:
        if x.kind == "v" and x.value + x.count > (AGPR + agprs if x.value >= AGPR else vgprs):
            raise Fault(f"the kernel descriptor allocates only {vgprs} VGPRs and {agprs} AGPRs")
    name = re.sub(r"(_e32|_e64|_sdwa|_dpp)+$", "", name)
    build = vector_move if name == "v_mov_b32" and not modifiers else _builder(name)
    step = with_dpp(build, name, operands, modifiers) if has_dpp(modifiers) else build(name, operands, modifiers)
    if modifiers:
        raise Unsupported(f"modifier {', '.join(modifiers)}")
    return step


def _builder(name: str) -> Builder:
    if name in ACROSS_LANES:
        return ACROSS_LANES[name]
    if name.startswith(("global_", "flat_", "scratch_", "buffer_", "ds_", "s_load_")):
        return memory_access
    if name.startswith("v_pk_"):
        return packed
    if name.startswith("v_dot"):
        return dot
    if name.startswith("v_movrel"):
        return relative_move
    return _scalar if name.startswith("s_") else _vector


def _dual(first: Step, second: Step, target: int) -> Step:
    def step(w: Wave) -> None:
        before = w.v[target].copy()
        first(w)
        after, w.v[target] = w.v[target].copy(), before
        second(w)
        w.v[target] = after

    return step


def _scalar(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    def branch(w: Wave) -> None:
        if _BRANCHES[name](w):
            w.pc += 4 * w.scalar(ops[0], "i16")

    def jump(w: Wave) -> None:
        target = w.pc if name == "s_getpc_b64" else w.scalar(ops[-1], "b64")
        if name != "s_setpc_b64":
            w.set_scalar(ops[0], w.pc)
        w.pc = target

    def save_exec(w: Wave) -> None:
        before = w.exec
        w.set_scalar(w.exec_register, LOGIC[name[2:-13]](w.scalar(ops[1], name[-3:]), before))
        w.set_scalar(ops[0], before)
        w.scc = int(w.exec != 0)

    def write_exec(w: Wave) -> None:
        w.set_scalar(w.exec_register, LOGIC[name[2:-11]](w.scalar(ops[1], name[-3:]), w.exec))
        w.set_scalar(ops[0], w.exec)
        w.scc = int(w.exec != 0)

    def compare_floats(w: Wave) -> None:
        w.scc = int(operation.compute(*map(w.vector, ops, operation.sources))[0])

    def arithmetic(w: Wave) -> None:
        value = operation.compute(*(w.scc if t == "scc" else w.scalar(x, t) for x, t in sources))
        if operation.sets_scc:
            value, w.scc = value[0], int(value[1])
        if operation.result != "b1":
            w.set_scalar(ops[0], value)

    if name in _BRANCHES:
        return branch
    if name in ("s_getpc_b64", "s_setpc_b64", "s_swappc_b64"):
        return jump
    if name[2:-13] in LOGIC and "_saveexec_" in name:
        return save_exec
    if name[2:-11] in LOGIC and "_wrexec_" in name:
        return write_exec
    if re.search(r"_f(16|32)", name):
        operation: Operation = lookup(VECTOR, "v" + name[1:])
        return compare_floats if operation.result == "mask" else _vector("v" + name[1:], ops, modifiers)
    if m := re.fullmatch(r"s_(mov|add|mul|cmp)k(_.*)", name):  # forms with a 16-bit immediate
        name, value = f"s_{m[1]}{m[2]}", ops[1].value & 0xFFFF
        ops = [ops[0], Operand("int", value - (value >> 15 << 16) if name.endswith("i32") else value)]
    operation = lookup(SCALAR, name)
    inputs = ops if operation.result == "b1" else ops[1:] + ops[:1] * 2  # some read their destination
    sources = list(zip(inputs, operation.sources, strict=False))
    return arithmetic


def _vector(name: str, ops: list[Operand], modifiers: Modifiers) -> Step:
    def truth_table(*inputs: Lanes) -> Any:
        rows = [[x if row >> 2 - i & 1 else ~x for i, x in enumerate(inputs)] for row in range(8) if table >> row & 1]
        return sum((x & y & z for x, y, z in rows), inputs[0] & 0)

    def arithmetic(w: Wave) -> None:
        value = operation.compute(*map(w.vector, sources, operation.sources))
        if carries:
            value, carry = value
        w.set_vector(target or w.exec_register, operation.result, value)
        if carries:
            w.set_vector(ops[1], "mask", carry)
        if sets_exec and target:
            w.set_vector(w.exec_register, "mask", value)

    if name.startswith("v_bitop3_"):
        table = int(modifiers.pop("bitop3", "0"), 0)
        operation = Operation(name[-3:], [name[-3:]] * 3, truth_table)
    elif name.startswith("v_fma_mix"):  # op_sel_hi says which sources are halves
        types = ["f16" if is_half else "f32" for is_half in flags(modifiers, "op_sel_hi")[:3]]
        fused = VECTOR["v_fma_f32"].compute
        operation = Operation(name[-3:], types, lambda *x: fused(*(it.astype(np.float32) for it in x)))
        ops[1:] = [replace(x, half=half) for x, half in zip(ops[1:], flags(modifiers, "op_sel"), strict=False)]
        if name[-3:] == "f16":
            ops[0] = replace(ops[0], part=(16 * ("mixhi" in name), 16), extend=True)
    else:
        operation = lookup(VECTOR, name.replace("v_cmpx_", "v_cmp_"))
    sets_exec, carries = name.startswith("v_cmpx_"), bool(re.search(r"_co_|div_scale|mad_[ui]64", name))
    target = None if sets_exec and len(ops) == 2 else ops[0]
    sources = ops[bool(target) + carries :]
    if "op_sel" in modifiers:
        halves = flags(modifiers, "op_sel")
        sources = [replace(x, half=half) if half else x for x, half in zip(sources, halves, strict=False)]
        target = replace(target, half=1) if target and halves[-1] else target
    for i, x in enumerate(sources):
        if f"src{i}_sel" in modifiers:
            sources[i] = replace(x, part=_PARTS[modifiers.pop(f"src{i}_sel")])
    if target and "dst_sel" in modifiers:
        preserve = lookup({"UNUSED_PAD": False, "UNUSED_PRESERVE": True}, modifiers.pop("dst_unused"))
        target = replace(target, part=_PARTS[modifiers.pop("dst_sel")], extend=preserve)
    if len(sources) < len(operation.sources):
        sources.append(NAMED["vcc"] if operation.sources[-1] == "mask" else ops[0])
    if operation.result[0] == "f":
        operation = scaled(operation, int(modifiers.pop("mul", "1")) / int(modifiers.pop("div", "1")))
    if can_clamp(name, operation) and modifiers.pop("clamp", None) is not None:
        operation = clamped(operation)
    return arithmetic
