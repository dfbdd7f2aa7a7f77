"""Reads PTX text. The body of a function stays text until it is first run."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from dataclasses import dataclass, field
from pathlib import Path

from run_kernel import Fault, Unsupported

NAME = r"[A-Za-z_$%][\w$]*"
TYPE_BITS = {f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)}
TYPE_BITS |= {"pred": 1, "b128": 128, "f16": 16, "bf16": 16, "f32": 32, "tf32": 32, "f64": 64}
TYPE_BITS |= {"f16x2": 32, "bf16x2": 32, "s16x2": 32, "u16x2": 32, "e4m3x2": 16, "e5m2x2": 16}

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"', re.S)
_ENDS_WITH_ITS_LINE = re.compile(r"\.(?:version|target|address_size|file|loc)[ \t][^\n]*")
_PUNCTUATION = re.compile(r"[;{=]")
_BRACE = re.compile(r"[{}]")
_ATTRIBUTE = re.compile(r"\.attribute\s*\((?:[^()]|\([^()]*\))*\)")
_HEADER = re.compile(
    rf"(?:\.(\w+)\s+)?\.(entry|func)\s*(?:\(([^)]*)\))?\s*({NAME})\s*(?:\(([^)]*)\))?(.*)",
    re.S,
)
_DIRECTIVES = re.compile(r"(?:\.\w+(?:\s+\d+)?\s*)+")
_DECLARATOR = re.compile(rf"\s*({NAME})\s*(?:<(\d+)>|((?:\[\d*\]\s*)*))\s*")
_STATEMENT = re.compile(rf"\s*(?:([{{}}])|({NAME})\s*:(?!:)|([^;]*);)")
_INSTRUCTION = re.compile(rf"(?:@(!?{NAME})\s+)?([a-z][\w.:]*)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s][^,]*")
_SPACES = {"reg", "param", "local", "shared", "const", "global"}
_HANDLES = {"texref", "surfref", "samplerref"}


@dataclass(eq=False)
class Variable:
    """Anything declared in a state space, so also a register or a parameter."""

    name: str
    linkage: str  # "visible", "weak", "common", "extern", or "" if it is private
    space: str
    type: str
    size: int
    alignment: int
    is_array: bool
    initializer: list[str]
    address: int | None = None  # set once a global, const or shared variable is laid out


@dataclass(eq=False)
class Function:
    name: str
    linkage: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, list[int]]  # such as maxntid
    text: str | None  # None in a declaration
    file: File


@dataclass(eq=False)
class File:
    path: Path
    symbols: dict[str, Variable | Function] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)


# What a name means in a block: a variable, the index of a labelled instruction, or a list of branch targets.
Scope = ChainMap[str, Variable | int | list[str]]


@dataclass(frozen=True)
class Instruction:
    text: str
    scope: Scope

    def parts(self) -> tuple[str | None, str, list[str]]:
        """The guard, the opcode with its modifiers, and the operands."""
        if not (match := _INSTRUCTION.fullmatch(self.text)):
            raise Unsupported("this syntax")
        return match[1], match[2], ["".join(operand.split()) for operand in _OPERAND.findall(match[3])]


@dataclass(frozen=True)
class Body:
    instructions: list[Instruction]
    variables: list[Variable]  # of all its blocks


def integer(text: str) -> int:
    digits = text.removesuffix("U")
    return int(digits, 8) if re.fullmatch(r"-?0[0-7]+", digits) else int(digits, 0)


def _variables(text: str) -> list[Variable]:
    """What one declaration declares. A range of registers, `%r<9>`, gets the name `%r<>` and the size 9."""
    declaration, _, initializer = _ATTRIBUTE.sub("", text).strip().partition("=")
    if not (directives := _DIRECTIVES.match(declaration)):
        raise Unsupported(f"the declaration {declaration}")
    # What follows .ptr describes the memory that is pointed to.
    words = dict(re.findall(r"\.(\w+)(?:\s+(\d+))?", directives[0].partition(".ptr")[0]))
    space = next((word for word in words if word in _SPACES), None)
    element = "u64" if _HANDLES & words.keys() else next((word for word in words if word in TYPE_BITS), None)
    if not space or not element:
        raise Unsupported(f"the declaration {declaration}")
    linkage = next((word for word in words if word in ("visible", "weak", "common", "extern")), "")
    width = max(TYPE_BITS[element] // 8, 1) * (4 if "v4" in words else 2 if "v2" in words else 1)
    values = [] if _HANDLES & words.keys() else re.findall(r"[^{},]+", "".join(initializer.split()))
    found = []
    for declarator in declaration[directives.end() :].split(","):
        if not (match := _DECLARATOR.fullmatch(declarator)):
            raise Unsupported(f"the declaration {declaration}")
        name, registers, dimensions = match.groups("")
        size = width * math.prod(int(it or len(values)) for it in re.findall(r"\[(\d*)\]", dimensions))
        if registers:
            name, size = name + "<>", int(registers)
        alignment = int(words.get("align", width))
        found.append(Variable(name, linkage, space, element, size, alignment, bool(dimensions), values))
    return found


def _function(header: re.Match[str], body: str | None, file: File) -> Function:
    linkage, kind, results, name, parameters, rest = header.groups("")
    lists = [[_variables(it)[0] for it in text.split(",") if it.strip()] for text in (results, parameters)]
    directives = {
        word: [int(number) for number in re.findall(r"\d+", numbers)]
        for word, numbers in re.findall(r"\.(\w+)([\d,\s]*)", rest)
    }
    return Function(name, linkage, kind == "entry", lists[0], lists[1], directives, body, file)


def is_defined(symbol: Variable | Function) -> bool:
    return symbol.text is not None if isinstance(symbol, Function) else symbol.linkage != "extern"


def _declare(file: File, symbol: Variable | Function) -> None:
    earlier = file.symbols.get(symbol.name)
    if not earlier or not is_defined(earlier):
        file.symbols[symbol.name] = symbol
    elif is_defined(symbol):
        raise Fault(f"{file.path.name} defines {symbol.name} twice")


def _closing_brace(text: str, opening: int) -> int:
    depth = 0
    for brace in _BRACE.finditer(text, opening):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise Fault("a brace is not closed")


def parse_file(path: Path) -> File:
    text = _COMMENT_OR_STRING.sub("", path.read_text(errors="replace").rstrip("\0"))
    if not re.match(r"\s*\.version\s", text):
        raise Fault(f"{path.name} is not PTX")
    if not re.search(r"\.address_size\s+64", text):
        raise Unsupported("32-bit addresses")
    text, file, position = _ENDS_WITH_ITS_LINE.sub("", text), File(path), 0
    while mark := _PUNCTUATION.search(text, position):
        end = text.index(";", mark.start()) if mark[0] == "=" else mark.start()
        statement, body = text[position:end].strip(), None
        if mark[0] == "{":
            end = _closing_brace(text, end)
            body = text[mark.end() : end]
        position = end + 1
        if not statement or statement.startswith((".section", ".pragma")):
            continue
        if header := _HEADER.fullmatch(_ATTRIBUTE.sub("", statement)):
            _declare(file, _function(header, body, file))
        elif alias := re.fullmatch(rf"\.alias\s+({NAME})\s*,\s*({NAME})", statement):
            file.aliases[alias[1]] = alias[2]
        else:
            for variable in _variables(statement):
                _declare(file, variable)
    if text[position:].strip():
        raise Fault(f"{path.name} ends within a statement")
    return file


def parse_body(function: Function) -> Body:
    scope: Scope = ChainMap({it.name: it for it in function.parameters + function.results})
    text, body, position, label = (function.text or "").rstrip(), Body([], []), 0, ""
    while position < len(text):
        if not (match := _STATEMENT.match(text, position)):
            raise Fault(f"{function.name} ends within a statement")
        brace, name, statement = match.groups()
        position = match.end()
        if brace:
            scope = scope.new_child() if brace == "{" else scope.parents
        elif name:
            label, scope[name] = name, len(body.instructions)
        elif statement.startswith(".branchtargets"):
            scope[label] = re.findall(NAME, statement.removeprefix(".branchtargets"))
        elif not statement or statement.startswith((".pragma", ".callprototype", ".calltargets")):
            continue
        elif statement.startswith("."):
            for variable in _variables(statement):
                scope[variable.name] = variable
                body.variables.append(variable)
        else:
            body.instructions.append(Instruction(statement.strip(), scope))
    body.instructions.append(Instruction("ret", scope))
    return body
