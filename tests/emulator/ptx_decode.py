"""Turns each PTX instruction into a step: a function that carries it out for one thread."""

from __future__ import annotations

import re
from collections.abc import Callable

from ptx_alu import LOGIC, Compute, Opcode, comparison, mask, operation, wrap
from ptx_link import Program
from ptx_memory import WINDOWS, from_generic, garbage
from ptx_operands import Operands, elements
from ptx_parse import TYPE_BITS, Function, Instruction, Variable, is_defined, parse_body
from ptx_sync import SYNCHRONIZING
from ptx_thread import POISON, Code, Step, Thread
from run_kernel import Fault, Unsupported

# One thread runs at a time, so neither ordering nor caching can change a result.
_ORDERING = {"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "mmio"}
_SCOPES = {"cta", "cluster", "gpu", "gl", "sys"}
_CACHING = {"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2"}
_WITHOUT_EFFECT = {"membar", "fence", "prefetch", "prefetchu", "pmevent"}


class Decoder:
    """Holds the code of a program's functions, so that nothing is parsed or decoded twice."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._code: dict[Function, Code] = {}

    def code(self, function: Function) -> Code:
        if function not in self._code:
            body = parse_body(function)
            self.program.define([(function.file, it) for it in body.variables if it.space in self.program.spaces])
            on_stack = [it for it in body.variables if it.space == "local"]
            if not function.is_kernel:
                # A parameter moves to local memory if its address is taken.
                taken = re.findall(r"\b(?:mov|cvta)\.[^,;]*,\s*([\w$]+)", function.text or "")
                on_stack += [it for it in function.parameters + function.results if it.name in taken]
            self._code[function] = Code(function, body.instructions, [None] * len(body.instructions), on_stack)
        return self._code[function]

    def step(self, function: Function, instruction: Instruction) -> Step:
        guard, text, operands = instruction.parts()
        names, opcode = Operands(self.program, function, instruction.scope), Opcode(text)
        if opcode.name in _WITHOUT_EFFECT:
            return lambda thread: None
        if opcode.name == "call":
            step = self._call(opcode, operands, names)
        elif opcode.take("cc") or opcode.name in ("addc", "subc", "madc"):
            step = _with_carry(opcode, operands, names)
        elif opcode.name in _DECODERS:
            step = _DECODERS[opcode.name](opcode, operands, names)
        else:
            step, opcode = _compute(text, operands, names), Opcode(opcode.name)
        opcode.finish()
        if not guard:
            return step
        predicate = names.reader(guard, "pred")
        return lambda thread: step(thread) if predicate(thread) else None

    def _call(self, opcode: Opcode, operands: list[str], names: Operands) -> Step:
        opcode.take("uni")
        returned, target, passed, *_ = [*([] if operands[0].startswith("(") else ["()"]), *operands, "()"]
        results = _call_parameters(returned, names)
        arguments = _call_parameters(passed if passed.startswith("(") else "()", names)
        if not names.register(target):
            if not isinstance(callee := names.symbol(target), Function):
                raise Fault(f"{target} is not a function")
            _check_call(callee, results, arguments)
            return lambda thread: self._invoke(thread, callee, results, arguments)
        pointer = names.reader(target, "u64")

        def call_indirectly(thread: Thread) -> None:
            if not (found := self.program.functions.get(pointer(thread))):
                raise Fault(f"call to {pointer(thread):#x}, which is not a function")
            _check_call(found, results, arguments)
            self._invoke(thread, found, results, arguments)

        return call_indirectly

    def _invoke(self, thread: Thread, callee: Function, results: list[Variable], arguments: list[Variable]) -> None:
        # They are taken away, so that the next call from here starts with garbage again.
        values = [thread.frame.parameters.pop(it, garbage(it.size)) for it in arguments]
        if is_defined(callee):
            thread.callers.append(thread.frame)
            thread.enter(self.code(callee), dict(zip(callee.parameters, values, strict=True)), results)
            return
        value = thread.system.call(thread, callee.name, [int.from_bytes(it, "little") for it in values])
        for result in results:
            thread.frame.parameter(result)[:] = (value & mask(8 * result.size)).to_bytes(result.size, "little")


def _call_parameters(text: str, names: Operands) -> list[Variable]:
    found = [names.scope.get(name) for name in elements(text)]
    variables = [it for it in found if isinstance(it, Variable) and it.space == "param"]
    if len(variables) != len(found):
        raise Unsupported("a call that passes registers")
    return variables


def _check_call(callee: Function, results: list[Variable], arguments: list[Variable]) -> None:
    """Sizes and alignments decide which registers and stack slots a call uses, so both sides must agree on them."""
    if callee.is_kernel:
        raise Fault(f"call to the kernel {callee.name}")
    for kind, ours, theirs in ("takes", arguments, callee.parameters), ("returns", results, callee.results):
        given, wanted = ([(it.size, it.alignment) for it in side] for side in (ours, theirs))
        if given != wanted:
            raise Fault(f"{callee.name} {kind} the sizes and alignments {wanted}, not {given}")


# Registers


def _compute(text: str, operands: list[str], names: Operands) -> Step:
    found = operation(text)
    if len(operands) != 1 + len(found.sources):
        raise Unsupported(f"{text} with {len(operands)} operands")
    write, compute = names.writer(operands[0], found.result), found.compute
    sources = [names.reader(*pair) for pair in zip(operands[1:], found.sources, strict=True)]
    match sources:  # the usual counts are spelled out for speed
        case [a]:
            return lambda thread: write(thread, compute(a(thread)))
        case [a, b]:
            return lambda thread: write(thread, compute(a(thread), b(thread)))
    return lambda thread: write(thread, compute(*[source(thread) for source in sources]))


def _with_carry(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    name, type, is_high = opcode.name, opcode.types[0], opcode.take("lo", "hi") == "hi"
    bits, takes_carry, sets_carry = TYPE_BITS[type], name.endswith("c"), ".cc" in opcode.text
    write, sources = names.writer(operands[0], type), [names.reader(it, type) for it in operands[1:]]

    def step(thread: Thread) -> None:
        values = [source(thread) for source in sources]
        first = values[0] * values[1] >> bits * is_high if name.startswith("mad") else values[0]
        second = (values[-1] & mask(bits)) + (thread.carry if takes_carry else 0)
        total = (first & mask(bits)) + (-second if name.startswith("sub") else second)
        write(thread, total)
        if sets_carry:
            thread.carry = total >> bits & 1

    return step


def _move(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    write, read = names.writer(operands[0], opcode.types[0]), names.reader(operands[1], opcode.types[0])
    return lambda thread: write(thread, read(thread))


def _set_predicate(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    type = opcode.types[0]
    test, combine = comparison(opcode, type.removesuffix("x2")), LOGIC.get(opcode.take(*LOGIC))
    targets = [names.writer(it, "pred") for it in operands[0].split("|")]
    a, b = names.reader(operands[1], type), names.reader(operands[2], type)
    if len(targets) == 1 and not combine:
        return lambda thread: targets[0](thread, test(a(thread), b(thread)))
    third = names.reader(operands[3], "pred") if combine else None

    def step(thread: Thread) -> None:
        x, y = a(thread), b(thread)
        is_pair = type.endswith("x2")
        values = [test(x & 0xFFFF, y & 0xFFFF), test(x >> 16, y >> 16)] if is_pair else [test(x, y), 1 - test(x, y)]
        if combine and third:
            values = [combine(value, third(thread)) for value in values]
        for write, value in zip(targets, values, strict=False):
            write(thread, value)

    return step


# Memory


def _space(opcode: Opcode) -> str:
    """The state space that an instruction names, or the empty string."""
    spaces = "global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func"
    return opcode.take(*spaces).partition("::")[0]


def _load_or_store(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    opcode.ignore(_ORDERING | _SCOPES | _CACHING)
    type, count, stores = opcode.types[0], int(opcode.take("v2", "v4", "v8")[1:] or 1), opcode.name == "st"
    bits, (place, values) = TYPE_BITS[type], operands[:2] if stores else operands[1::-1]
    size, items = count * bits // 8, elements(values)
    if len(items) != count:
        raise Fault(f"{len(items)} values for a vector of {count}")
    locate = names.locator(place, _space(opcode), size, stores)
    if stores:
        sources, ones = [(names.reader(it, type), bits * i) for i, it in enumerate(items)], mask(bits)

        def store(thread: Thread) -> None:
            data, offset = locate(thread)
            value = sum([(read(thread) & ones) << shift for read, shift in sources])
            data[offset : offset + size] = value.to_bytes(size, "little")

        return store
    targets = [(names.writer(it, type), bits * i) for i, it in enumerate(items)]

    def load(thread: Thread) -> None:
        data, offset = locate(thread)
        value = int.from_bytes(data[offset : offset + size], "little")
        if offset + size > len(data):
            value |= POISON << 8 * (len(data) - offset)
        for write, shift in targets:
            write(thread, value >> shift)

    return load


def _atomic(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    opcode.ignore(_ORDERING | _SCOPES | {"noftz"})
    type, space = opcode.types[0], _space(opcode)
    updates: dict[str, Compute] = {
        "exch": lambda old, new: new,
        "cas": lambda old, expected, new: new if old == expected else old,
        "inc": lambda old, limit: 0 if old >= limit else old + 1,
        "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    }
    name = opcode.take(*updates, *LOGIC, "add", "min", "max")
    in_shared = updates.get(name) or operation(f"{name}.{type}").compute
    # Adding f32 flushes subnormal numbers in global memory only.
    in_global = operation("add.ftz.f32").compute if (name, type) == ("add", "f32") else in_shared
    target, place, *rest = operands if opcode.name == "atom" else ["_", *operands]
    size, write, sources = TYPE_BITS[type] // 8, names.writer(target, type), [names.reader(it, type) for it in rest]
    locate = names.locator(place, space, size, True)

    def step(thread: Thread) -> None:
        data, offset = locate(thread)
        if thread.spaces["local"].holds(data):
            raise Fault("atomic access to local memory")
        old = wrap(int.from_bytes(data[offset : offset + size], "little"), type)
        update = in_shared if thread.spaces["shared"].holds(data) else in_global
        new = update(old, *[source(thread) for source in sources])
        data[offset : offset + size] = (new & mask(8 * size)).to_bytes(size, "little")
        write(thread, old)

    return step


def _convert_address(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    shift = WINDOWS.get(_space(opcode), 0) * (-1 if opcode.take("to") else 1)
    write, read = names.writer(operands[0], opcode.types[0]), names.reader(operands[1], opcode.types[0])
    return lambda thread: write(thread, read(thread) + shift)


def _is_in_space(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    space, write, read = _space(opcode), names.writer(operands[0], "pred"), names.reader(operands[1], "u64")
    # The window of kernel parameters lies within the global one.
    spaces = (space, "param") if space == "global" else (space,)
    return lambda thread: write(thread, from_generic(read(thread))[0] in spaces)


def _stack(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    """A saved stack pointer is here the number of local regions."""
    type = opcode.types[0]
    if opcode.name == "stackrestore":
        saved = names.reader(operands[0], type)
        return lambda thread: thread.spaces["local"].pop_to(saved(thread))
    write = names.writer(operands[0], type)
    if opcode.name == "stacksave":
        return lambda thread: write(thread, len(thread.spaces["local"].regions))
    size, alignment = names.reader(operands[1], type), max([8, *map(int, operands[2:])])

    def allocate(thread: Thread) -> None:
        if size(thread) > 512 << 10:
            raise Fault(f"alloca of {size(thread)} bytes, which is more than a thread can have")
        write(thread, thread.spaces["local"].map(garbage(size(thread)), alignment, "a block from alloca").start)

    return allocate


# Control


def _branch(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    opcode.take("uni")
    target = names.label(operands[0])

    def step(thread: Thread) -> None:
        thread.frame.pc = target

    return step


def _branch_by_index(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    opcode.ignore({"idx", "uni"})
    if not isinstance(labels := names.scope.get(operands[1]), list):
        raise Fault(f"{operands[1]} is not a list of branch targets")
    index, targets = names.reader(operands[0], "u32"), [names.label(it) for it in labels]

    def step(thread: Thread) -> None:
        if index(thread) >= len(targets):
            raise Fault(f"branch to target {index(thread)} of {len(targets)}")
        thread.frame.pc = targets[index(thread)]

    return step


def _return(opcode: Opcode, operands: list[str], names: Operands) -> Step:
    opcode.take("uni")
    return Thread.leave


def _exit(thread: Thread) -> bool:
    thread.has_ended = True
    return True


def _trap(thread: Thread) -> None:
    raise Fault("trap")


_DECODERS: dict[str, Callable[[Opcode, list[str], Operands], Step]] = {
    "mov": _move, "setp": _set_predicate,
    "ld": _load_or_store, "ldu": _load_or_store, "st": _load_or_store, "atom": _atomic, "red": _atomic,
    "cvta": _convert_address, "isspacep": _is_in_space, "alloca": _stack, "stacksave": _stack, "stackrestore": _stack,
    "bra": _branch, "brx": _branch_by_index, "ret": _return,
    "exit": lambda *_: _exit, "trap": lambda *_: _trap, "brkpt": lambda *_: _trap,
    "nanosleep": lambda *_: lambda thread: True,
    **SYNCHRONIZING,
}  # fmt: skip
