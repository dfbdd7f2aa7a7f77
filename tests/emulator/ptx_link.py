"""Joins PTX files by their names, as nvlink does, and lays out and initializes their variables."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ptx_alu import mask
from ptx_float import F32, F64, FORMATS
from ptx_memory import WINDOWS, Space, garbage
from ptx_parse import NAME, TYPE_BITS, File, Function, Variable, integer, is_defined
from run_kernel import Fault, Unsupported

Symbol = Variable | Function

_STRENGTH = {"weak": 1, "common": 2, "visible": 3}
_FIRST_GLOBAL, _FIRST_FUNCTION = 0x7F << 32, 1 << 24
_MOST_DYNAMIC_SHARED = 1 << 20


def literal(text: str, type: str) -> int:
    """The bits of a number that is written for an operand or a variable of this type."""
    if match := re.fullmatch(r"0([fFdD])([0-9a-fA-F]+)", text):
        format, bits = F32 if match[1] in "fF" else F64, int(match[2], 16)
        return bits if FORMATS.get(type, format) is format else FORMATS[type].round(format.value(bits))
    try:
        is_decimal = type in FORMATS and "x" not in text.lower()
        return FORMATS[type].round(float(text)) if is_decimal else integer(text)
    except ValueError:
        raise Unsupported(f"the operand {text}") from None


class Program:
    def __init__(self, files: Sequence[File]) -> None:
        self.files = files
        self.spaces = {"global": Space("global", _FIRST_GLOBAL), "const": Space("const"), "shared": Space("shared")}
        self.exported: dict[str, tuple[File, Symbol]] = {}
        self.functions: dict[int, Function] = {}  # those whose address is taken
        self._function_addresses: dict[Function, int] = {}
        for file in files:
            for name, symbol in file.symbols.items():
                if symbol.linkage in _STRENGTH and (is_defined(symbol) or name in file.aliases):
                    self._export(file, symbol)

        variables = [(file, it) for file in files for it in file.symbols.values() if isinstance(it, Variable)]
        chosen = [(file, it) for file, it in variables if self.resolve(file, it.name) is it]
        # Every shared array that no file defines is the one whose size the launch gives.
        dynamic = [it for _, it in chosen if it.space == "shared" and not is_defined(it)]
        alignment = max((it.alignment for it in dynamic), default=1)
        self.dynamic_shared = self.spaces["shared"].map(
            bytearray(), alignment, "dynamic shared memory", _MOST_DYNAMIC_SHARED
        )
        for variable in dynamic:
            variable.address = self.dynamic_shared.start
        self.define([(file, it) for file, it in chosen if is_defined(it)])

    def _export(self, file: File, symbol: Symbol) -> None:
        other_file, other = self.exported.setdefault(symbol.name, (file, symbol))
        if other is symbol:
            return
        if symbol.linkage == other.linkage == "visible":
            raise Fault(f"both {other_file.path.name} and {file.path.name} define {symbol.name}")
        if isinstance(symbol, Variable) and isinstance(other, Variable) and symbol.linkage == other.linkage == "common":
            other.size, other.alignment = max(other.size, symbol.size), max(other.alignment, symbol.alignment)
        elif _STRENGTH[symbol.linkage] > _STRENGTH[other.linkage]:
            self.exported[symbol.name] = file, symbol

    def resolve(self, file: File, name: str) -> Symbol:
        """What a name means in a file. It is a declaration if nothing defines it."""
        if name not in file.symbols:
            raise Fault(f"{name} is not declared")
        symbol = file.symbols[name]
        if symbol.linkage:
            file, symbol = self.exported.get(name, (file, symbol))
        return file.symbols[file.aliases[name]] if name in file.aliases else symbol

    def define(self, variables: Sequence[tuple[File, Variable]]) -> None:
        """All get their addresses first, since an initializer may hold that of another."""
        contents = [garbage(it.size) if it.space == "shared" else bytearray(it.size) for _, it in variables]
        for (_, variable), data in zip(variables, contents, strict=True):
            if variable.space not in self.spaces:
                raise Unsupported(f"the .{variable.space} variable {variable.name} outside a function")
            variable.address = self.spaces[variable.space].map(data, variable.alignment, variable.name).start
        for (file, variable), data in zip(variables, contents, strict=True):
            width = TYPE_BITS[variable.type] // 8
            if width * len(variable.initializer) > variable.size:
                raise Fault(f"the initializer of {variable.name} is too long")
            for index, text in enumerate(variable.initializer):
                value = self._evaluate(file, text, variable.type) & mask(8 * width)
                data[index * width : (index + 1) * width] = value.to_bytes(width, "little")

    def _evaluate(self, file: File, text: str, type: str) -> int:
        if match := re.fullmatch(r"0[xX][fF]{2}((?:00)*)\((.+)\)", text):  # picks one byte
            return self._evaluate(file, match[2], "u64") >> 4 * len(match[1]) & 255
        if match := re.fullmatch(rf"(?:generic\(({NAME})\)|({NAME}))(?:\+?(-?\w+))?", text):
            symbol = self.resolve(file, match[1] or match[2])
            window = WINDOWS.get(symbol.space, 0) if match[1] and isinstance(symbol, Variable) else 0
            return window + self.address(symbol) + integer(match[3] or "0")
        return literal(text, type)

    def address(self, symbol: Symbol) -> int:
        """Where a symbol is in its own space."""
        if isinstance(symbol, Variable):
            if symbol.address is None:
                raise Fault(f"no file defines {symbol.name}")
            return symbol.address
        if symbol.linkage == "weak" and not is_defined(symbol):
            return 0
        address = self._function_addresses.setdefault(symbol, _FIRST_FUNCTION + 256 * len(self.functions))
        self.functions[address] = symbol
        return address
