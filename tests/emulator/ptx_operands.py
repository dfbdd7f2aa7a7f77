"""Turns the operands of an instruction into functions that read, write or locate them for a thread."""

from __future__ import annotations

import re
from collections.abc import Callable

from ptx_alu import SIGNED, mask, signed, wrap
from ptx_link import Program, Symbol, literal
from ptx_memory import WINDOWS, Bytes, is_within
from ptx_parse import NAME, TYPE_BITS, Function, Scope, Variable, integer
from ptx_thread import POISON, WARP_SIZE, Thread
from run_kernel import Fault, Unsupported

Reader = Callable[[Thread], int]
Writer = Callable[[Thread, int], None]
Locator = Callable[[Thread], tuple[Bytes, int]]

_NAME_AND_OFFSET = re.compile(rf"({NAME}(?:\.[xyz])?)(?:\+?(-?\w+))?")
_NUMBERED = re.compile(r"(.*?)(\d+)")
_ADDRESS_MASK = mask(64)


def elements(text: str) -> list[str]:
    """The items of a list in braces or parentheses. Any other operand is a list of one."""
    return [item for item in text.strip("{}()").split(",") if item]


class Operands:
    """What names mean at one instruction."""

    def __init__(self, program: Program, function: Function, scope: Scope) -> None:
        self.program, self.function, self.scope = program, function, scope

    def register(self, name: str) -> tuple[str, int] | None:
        """The key and the width of a register. The key tells apart those of one name in different blocks."""
        numbered = _NUMBERED.fullmatch(name)
        for depth, names in enumerate(self.scope.maps):
            found = names.get(name)
            if found is None and numbered:
                group = names.get(numbered[1] + "<>")
                found = group if isinstance(group, Variable) and int(numbered[2]) < group.size else None
            if isinstance(found, Variable) and found.space == "reg":
                return f"{name} {len(self.scope.maps) - depth}", TYPE_BITS[found.type]
            if found is not None:
                break
        return None

    def symbol(self, name: str) -> Symbol:
        found = self.scope.get(name)
        return found if isinstance(found, Variable) else self.program.resolve(self.function.file, name)

    def label(self, name: str) -> int:
        if not isinstance(index := self.scope.get(name), int):
            raise Fault(f"there is no label {name}")
        return index

    def reader(self, text: str, type: str) -> Reader:
        bits = TYPE_BITS[type]
        if register := self.register(text):
            key, ones = register[0], mask(min(bits, register[1]))
            if type in SIGNED:
                return lambda thread: signed(thread.frame.registers.get(key, POISON), bits)
            return lambda thread: thread.frame.registers.get(key, POISON) & ones
        if text.startswith("!"):
            predicate = self.reader(text[1:], type)
            return lambda thread: 1 - predicate(thread)
        if text.startswith("{"):
            width = bits // len(elements(text))
            parts = [self.reader(item, f"b{width}") for item in elements(text)]
            return lambda thread: sum(part(thread) << width * i for i, part in enumerate(parts))
        if text != "WARP_SZ" and (match := _NAME_AND_OFFSET.fullmatch(text)):
            base, offset = self._named(match[1]), integer(match[2] or "0")
            return lambda thread: wrap(base(thread) + offset, type)
        number = WARP_SIZE if text == "WARP_SZ" else literal(text, type)
        value = int(number != 0) if type == "pred" else wrap(number, type)
        return lambda thread: value

    def _named(self, name: str) -> Reader:
        """The value of a register, ordinary or special, or the address of a symbol in its own space."""
        if self.register(name):
            return self.reader(name, "u64")
        if name.startswith("%") and name not in self.scope and name not in self.function.file.symbols:
            return lambda thread: _special_register(thread, name)
        symbol = self.symbol(name)
        if isinstance(symbol, Variable) and symbol.space in ("local", "param"):
            return lambda thread: thread.frame.addresses[symbol]
        address = self.program.address(symbol)
        return lambda thread: address

    def writer(self, text: str, type: str) -> Writer:
        """A register that is wider than `type` gets the value extended by its sign, or by zeros."""
        bits = TYPE_BITS[type]
        if text == "_":
            return lambda thread, value: None
        if text.startswith("{"):
            width = bits // len(elements(text))
            parts = [self.writer(item, f"b{width}") for item in elements(text)]

            def unpack(thread: Thread, value: int) -> None:
                for index, part in enumerate(parts):
                    part(thread, value >> width * index)

            return unpack
        if not (register := self.register(text)):
            raise Fault(f"{text} is not a declared register")
        key, ones = register[0], mask(bits)

        def write(thread: Thread, value: int) -> None:
            thread.frame.registers[key] = value & ones

        def write_extended(thread: Thread, value: int) -> None:
            thread.frame.registers[key] = signed(value, bits)

        return write_extended if type in SIGNED else write

    def locator(self, text: str, space: str, size: int, writes: bool) -> Locator:
        """Finds the bytes of an operand in brackets. `space` is empty for a generic address."""
        inside, window = text[1:-1], 0
        match = _NAME_AND_OFFSET.fullmatch(inside)
        if not match:
            base, offset = self.reader(inside, "u64"), 0
        else:
            base, offset = self._named(match[1]), integer(match[2] or "0")
        if match and not self.register(match[1]):
            variable = self.symbol(match[1])
            if not isinstance(variable, Variable) or space not in ("", variable.space):
                raise Fault(f"{match[1]} is not in {space or 'any'} memory")
            if variable.space == "param" and not (self.function.is_kernel and variable in self.function.parameters):
                return _parameter_locator(variable, offset, size, writes)
            window = 0 if space else WINDOWS.get(variable.space, 0)
        return lambda thread: thread.locate(space, window + base(thread) + offset & _ADDRESS_MASK, size, writes)


def _parameter_locator(variable: Variable, offset: int, size: int, writes: bool) -> Locator:
    """What a call passes has no address, and is reached by name only."""
    if not is_within(offset, size, writes, variable.size, variable.alignment):
        raise Fault(f"{size}-byte access at offset {offset} of {variable.name}, which has {variable.size} bytes")
    if offset % size or variable.alignment % size:
        raise Fault(f"misaligned {size}-byte access at offset {offset} of {variable.name}")
    return lambda thread: (thread.frame.parameter(variable), offset)


def _special_register(thread: Thread, name: str) -> int:
    if name in thread.special:
        return thread.special[name]
    own = 1 << thread.lane
    masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": -2 * own, "ge": -own}
    if name.startswith("%lanemask_"):
        return masks[name.removeprefix("%lanemask_")]
    raise Unsupported(f"the register {name}")
