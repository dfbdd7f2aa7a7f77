"""The PTX instructions that only compute: from values to a value.

A value is an integer. It is negative only if its type is signed, and a floating-point value is its bits.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

import numpy as np

from ptx_float import BYTE_FORMATS, F32, F64, FORMATS, TF32, Format, quotient, root
from ptx_parse import TYPE_BITS
from run_kernel import Unsupported

Compute = Callable[..., int]
SIGNED = {"s8", "s16", "s32", "s64"}
ROUNDINGS = ("rn", "rz", "rm", "rp")
LOGIC: dict[str, Compute] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class Opcode:
    """An instruction's name, types and modifiers. Decoding takes the modifiers it knows, and none may be left."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.name, *words = text.split(".")
        self.types = [word for word in words if word in TYPE_BITS]
        self._modifiers = [word for word in words if word not in TYPE_BITS]

    def take(self, *choices: str) -> str:
        """The first modifier that is one of `choices`, or the empty string."""
        found = next((word for word in self._modifiers if word in choices), "")
        if found:
            self._modifiers.remove(found)
        return found

    def ignore(self, prefixes: Collection[str]) -> None:
        self._modifiers = [word for word in self._modifiers if word.partition("::")[0] not in prefixes]

    def finish(self) -> None:
        if self._modifiers:
            raise Unsupported(f"the modifier .{self._modifiers[0]}")


@dataclass(frozen=True)
class Operation:
    result: str
    sources: list[str]
    compute: Compute  # the caller wraps what it returns to the result's type


def mask(bits: int) -> int:
    return (1 << bits) - 1


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half & 2 * half - 1) - half


def wrap(value: int, type: str) -> int:
    return signed(value, TYPE_BITS[type]) if type in SIGNED else value & mask(TYPE_BITS[type])


def _clamp(value: float, type: str) -> int:
    bits = TYPE_BITS[type]
    low = -(1 << bits - 1) if type in SIGNED else 0
    return int(max(low, min(value, low + mask(bits))))


def _both_halves(single: Operation, type: str) -> Operation:
    """An operation on 16 bits, done to each half of 32."""

    def compute(*values: int) -> int:
        low, high = (single.compute(*[wrap(it >> shift, single.sources[0]) for it in values]) for shift in (0, 16))
        return low & 0xFFFF | high << 16

    return Operation(type, [type] * len(single.sources), compute)


# Integers and bits


def _divide(a: int, b: int) -> int:
    """Rounds toward zero. Division by zero does not trap, and its result is unspecified."""
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _multiply(opcode: Opcode, type: str) -> Operation:
    bits, part, saturates = TYPE_BITS[type], opcode.take("lo", "hi", "wide"), opcode.take("sat")
    result = f"{type[0]}{2 * bits}" if part == "wide" else type
    is_narrow = opcode.name.endswith("24")
    shift = 0 if part != "hi" else 16 if is_narrow else bits

    def compute(a: int, b: int, c: int = 0) -> int:
        if is_narrow:
            a, b = (signed(it, 24) if type in SIGNED else it & mask(24) for it in (a, b))
        return _clamp(wrap(a * b >> shift, type) + c, type) if saturates else (a * b >> shift) + c

    return Operation(result, [type, type, result][: 3 if opcode.name.startswith("mad") else 2], compute)


def _extract_field(type: str, value: int, start: int, length: int) -> int:
    start, length = start & 255, length & 255
    return signed(value >> start, length) if type in SIGNED and length else value >> start & mask(length)


def _insert_field(field: int, base: int, start: int, length: int) -> int:
    place = mask(length & 255) << (start & 255)
    return base & ~place | field << (start & 255) & place


def _permute(a: int, b: int, selectors: int) -> int:
    result = 0
    for index in range(4):
        selector = selectors >> 4 * index
        byte = (b << 32 | a) >> 8 * (selector & 7) & 255
        result |= (255 * (byte >> 7) if selector & 8 else byte) << 8 * index
    return result


def _look_up(a: int, b: int, c: int, table: int) -> int:
    rows = [row for row in range(8) if table >> row & 1]
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)


def _dot(opcode: Opcode) -> Operation:
    count, first = int(opcode.name[2]), 2 * (opcode.take("lo", "hi") == "hi")
    width, (a_type, b_type) = 32 // count, opcode.types

    def compute(a: int, b: int, c: int) -> int:
        return c + sum(
            _extract_field(a_type, a, width * i, width) * _extract_field(b_type, b, 8 * (first + i), 8)
            for i in range(count)
        )

    return Operation("b32", [a_type, b_type, "b32"], compute)


def _integer(opcode: Opcode, type: str) -> Operation:
    bits, name = TYPE_BITS[type], opcode.name

    def alike(count: int, compute: Compute) -> Operation:
        return Operation(type, [type] * count, compute)

    match name:
        case "add" | "sub":
            plain = operator.add if name == "add" else operator.sub
            return alike(2, (lambda a, b: _clamp(plain(a, b), type)) if opcode.take("sat") else plain)
        case "mul" | "mad" | "mul24" | "mad24":
            return _multiply(opcode, type)
        case "div":
            return alike(2, _divide)
        case "rem":
            return alike(2, lambda a, b: a - b * _divide(a, b) if b else -1)
        case "sad":
            return alike(3, lambda a, b, c: abs(a - b) + c)
        case "abs":
            return alike(1, abs)
        case "neg":
            return alike(1, operator.neg)
        case "min" | "max":
            pick = min if name == "min" else max
            return alike(2, (lambda a, b: max(pick(a, b), 0)) if opcode.take("relu") else pick)
        case "and" | "or" | "xor":
            return alike(2, LOGIC[name])
        case "not":
            return alike(1, operator.invert)
        case "cnot":
            return alike(1, operator.not_)
        case "lop3":
            return alike(4, _look_up)
        case "prmt":
            return alike(3, _permute)
        case "shl":
            return Operation(type, [type, "u32"], lambda a, count: a << min(count, bits))
        case "shr":
            return Operation(type, [type, "u32"], operator.rshift)
        case "popc":
            return Operation("u32", [type], int.bit_count)
        case "clz":
            return Operation("u32", [type], lambda a: bits - a.bit_length())
        case "brev":
            return alike(1, lambda a: int(f"{a:0{bits}b}"[::-1], 2))
        case "bfind":
            if opcode.take("shiftamt"):
                return Operation("u32", [type], lambda a: bits - max(a, ~a).bit_length() if max(a, ~a) else -1)
            return Operation("u32", [type], lambda a: max(a, ~a).bit_length() - 1)
        case "bfe":
            return Operation(type, [type, "u32", "u32"], lambda *values: _extract_field(type, *values))
        case "bfi":
            return Operation(type, [type, type, "u32", "u32"], _insert_field)
        case "dp4a" | "dp2a":
            return _dot(opcode)
        case "shf" | "szext" | "bmsk":
            limit: Compute = (lambda n: min(n, 32)) if opcode.take("clamp", "wrap") == "clamp" else (lambda n: n & 31)
            if name == "szext":
                return Operation(type, [type, "u32"], lambda a, count: _extract_field(type, a, 0, limit(count)))
            if name == "bmsk":
                return alike(2, lambda start, count: mask(limit(count)) << limit(start))
            if opcode.take("l", "r") == "l":
                return alike(3, lambda low, high, count: (high << 32 | low) << limit(count) >> 32)
            return alike(3, lambda low, high, count: (high << 32 | low) >> limit(count))
    raise Unsupported(f"the instruction {opcode.text}")


# Floating point

# These are as exact as their type allows, which hardware is not.
_APPROXIMATE: dict[str, Callable[[float], float]] = {
    "ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": math.tanh,
    "rsqrt": lambda a: quotient(1, root(a)),
}  # fmt: skip


def _reader(format: Format, flushes: bool) -> Callable[[int], float]:
    return (lambda bits: format.value(format.flushed(bits))) if flushes else format.value


def _finisher(opcode: Opcode, format: Format, flushes: bool) -> Callable[[int], int]:
    """What .ftz, .sat, .relu and .satfinite do to a result."""
    saturates, rectifies, stays_finite = opcode.take("sat"), opcode.take("relu"), opcode.take("satfinite")

    def finish(bits: int) -> int:
        if flushes:
            bits = format.flushed(bits)
        if saturates:
            return format.round(min(format.value(bits), 1.0)) if format.value(bits) > 0 else 0
        if rectifies and bits & format.sign:
            return 0
        return bits - 1 if stays_finite and bits & ~format.sign == format.infinity else bits

    return finish


def _extreme(opcode: Opcode, format: Format) -> Compute:
    pick, keeps_nan = min if opcode.name == "min" else max, opcode.take("NaN")

    def compute(a: float, b: float) -> int:
        numbers = [it for it in (a, b) if it == it]
        if len(numbers) < (2 if keeps_nan else 1):
            return format.nan
        return format.round(pick(numbers, key=lambda it: (it, math.copysign(1, it))))

    return compute


def _arithmetic(opcode: Opcode, format: Format) -> tuple[int, Compute]:
    """The number of operands, and a function from Python floats to bits."""
    mode = opcode.take(*ROUNDINGS) or "rn"
    match opcode.name:
        case "add":
            return 2, lambda a, b: format.add(mode, a, b)
        case "sub":
            return 2, lambda a, b: format.add(mode, a, -b)
        case "mul":
            return 2, lambda a, b: format.multiply(mode, a, b)
        case "fma" | "mad":
            return 3, lambda a, b, c: format.fma(mode, a, b, c)
        case "div":
            if opcode.take("approx", "full") == "approx":  # it multiplies by a reciprocal, which may underflow
                return 2, lambda a, b: format.round(a * math.copysign(0, b) if abs(b) > 2.0**126 else quotient(a, b))
            return 2, lambda a, b: format.divide(mode, a, b)
        case "rcp":
            opcode.take("approx")
            return 1, lambda a: format.divide(mode, 1.0, a)
        case "sqrt":
            opcode.take("approx")
            return 1, lambda a: format.square_root(mode, a)
        case "min" | "max":
            return 2, _extreme(opcode, format)
        case name if name in _APPROXIMATE and opcode.take("approx"):
            return 1, lambda a: format.round(float(_APPROXIMATE[name](a)))
    raise Unsupported(f"the instruction {opcode.text}")


def _test(opcode: Opcode, format: Format) -> Compute:
    infinity, normal = format.infinity, 1 << format.fraction_bits
    tests: dict[str, Compute] = {
        "finite": lambda a: a < infinity,
        "infinite": lambda a: a == infinity,
        "number": lambda a: a <= infinity,
        "notanumber": lambda a: a > infinity,
        "normal": lambda a: a == 0 or normal <= a < infinity,
        "subnormal": lambda a: 0 < a < normal,
    }
    test = tests[opcode.take(*tests)]
    return lambda a: test(a & ~format.sign)


def _floating(opcode: Opcode, type: str) -> Operation:
    format, flushes = FORMATS[type], bool(opcode.take("ftz"))
    read, finish, sign = _reader(format, flushes), _finisher(opcode, format, flushes), format.sign
    match opcode.name:
        case "abs":
            return Operation(type, [type], lambda a: finish(a & ~sign))
        case "neg":
            return Operation(type, [type], lambda a: finish(a ^ sign))
        case "copysign":
            return Operation(type, [type, type], lambda a, b: a & sign | b & ~sign)
        case "testp":
            return Operation("pred", [type], _test(opcode, format))
    count, compute = _arithmetic(opcode, format)
    if format is F64 and flushes:  # rcp and rsqrt, in the forms that read and write only the upper word
        return Operation(type, [type], lambda a: finish(compute(read(a >> 32 << 32))) >> 32 << 32)
    return Operation(type, [type] * count, lambda *values: finish(compute(*map(read, values))))


# Conversions

_TO_INTEGER: dict[str, Callable[[float], int]] = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}


def _convert_to_integer(opcode: Opcode, result: str, source: str) -> Compute:
    saturates = opcode.take("sat")
    if source not in FORMATS:
        return (lambda a: _clamp(a, result)) if saturates else int
    read, whole = _reader(FORMATS[source], bool(opcode.take("ftz"))), _TO_INTEGER[opcode.take(*_TO_INTEGER)]
    for_nan = 1 << TYPE_BITS[result] - 1 if source == "f64" or TYPE_BITS[result] == 64 else 0

    def compute(bits: int) -> int:
        number = read(bits)
        return for_nan if number != number else _clamp(whole(number) if math.isfinite(number) else number, result)

    return compute


def _convert_to_float(opcode: Opcode, format: Format, source: str) -> Compute:
    mode, flushes = opcode.take(*ROUNDINGS, "rna") or "rn", bool(opcode.take("ftz"))
    finish = _finisher(opcode, format, flushes and format is F32)
    if source not in FORMATS:
        return lambda a: finish(format.round_ratio(a, 1, mode))
    read, whole = _reader(FORMATS[source], flushes and source == "f32"), _TO_INTEGER.get(opcode.take(*_TO_INTEGER))

    def compute(bits: int) -> int:
        number = read(bits)
        if whole and math.isfinite(number):
            number = math.copysign(whole(number), number)
        return finish(format.round(number, mode))

    return compute


def _convert_byte_pairs(opcode: Opcode, result: str, source: str) -> Operation:
    """To or from two 8-bit floats. What is too large for one becomes the largest that is finite."""
    opcode.ignore({"rn", "satfinite"})
    half, is_widening = FORMATS["f16"], result == "f16x2"
    small = BYTE_FORMATS[(source if is_widening else result)[:-2]]
    finish, largest = _finisher(opcode, half if is_widening else small, False), small.value(small.infinity - 1)

    def widen(byte: int) -> int:
        return finish(half.round(small.value(byte)))

    def narrow(number: float) -> int:
        return finish(small.round(math.copysign(largest, number) if abs(number) > largest else number))

    if is_widening:
        return Operation(result, [source], lambda a: widen(a >> 8) << 16 | widen(a & 255))
    if source == "f16x2":
        return Operation(result, [source], lambda a: narrow(half.value(a >> 16)) << 8 | narrow(half.value(a & 0xFFFF)))
    return Operation(result, [source, source], lambda high, low: narrow(F32.value(high)) << 8 | narrow(F32.value(low)))


def _convert(opcode: Opcode) -> Operation:
    if len(opcode.types) != 2:
        raise Unsupported(f"the instruction {opcode.text}")
    result, source = opcode.types
    if result[:-2] in BYTE_FORMATS or source[:-2] in BYTE_FORMATS:
        return _convert_byte_pairs(opcode, result, source)
    if result in ("f16x2", "bf16x2"):
        half = _convert_to_float(opcode, FORMATS[result[:-2]], source)
        return Operation(result, [source, source], lambda high, low: half(high) << 16 | half(low))
    if result == "tf32":
        short = _convert_to_float(opcode, TF32, source)
        return Operation(result, [source], lambda a: short(a) << 32 - TF32.bits)
    if result in FORMATS:
        return Operation(result, [source], _convert_to_float(opcode, FORMATS[result], source))
    return Operation(result, [source], _convert_to_integer(opcode, result, source))


# Comparisons

_RELATIONS: dict[str, Compute] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def comparison(opcode: Opcode, type: str) -> Compute:
    """The test of a set or setp, on one value of each operand."""
    if type not in FORMATS:
        name = opcode.take(*_RELATIONS, *_UNSIGNED)
        return _RELATIONS[_UNSIGNED.get(name, name)]
    name = opcode.take(*_RELATIONS, *(it + "u" for it in _RELATIONS), "num", "nan")
    read, if_unordered = _reader(FORMATS[type], bool(opcode.take("ftz"))), name.endswith("u") or name == "nan"
    relation = _RELATIONS.get(name[:2], lambda a, b: name == "num")

    def compute(a_bits: int, b_bits: int) -> int:
        a, b = read(a_bits), read(b_bits)
        return if_unordered if a != a or b != b else relation(a, b)

    return compute


def _set(opcode: Opcode) -> Operation:
    result, source = opcode.types
    single, element = result.removesuffix("x2"), source.removesuffix("x2")
    test, true = comparison(opcode, element), FORMATS[single].round(1.0) if single in FORMATS else -1
    if combine := LOGIC.get(opcode.take(*LOGIC) if element == source else ""):
        return Operation(result, [source, source, "pred"], lambda a, b, c: true * combine(test(a, b), c))
    one = Operation(result, [element, element], lambda a, b: true * test(a, b))
    return one if element == source else _both_halves(one, result)


def _operation(opcode: Opcode) -> Operation:
    if not opcode.types:
        raise Unsupported(f"the instruction {opcode.text}")
    type = opcode.types[0]
    match opcode.name:
        case "cvt":
            return _convert(opcode)
        case "set":
            return _set(opcode)
        case "selp":
            return Operation(type, [type, type, "pred"], lambda a, b, c: a if c else b)
        case "slct":
            read = _reader(F32, bool(opcode.take("ftz"))) if opcode.types[1] == "f32" else float
            return Operation(type, [type, type, opcode.types[1]], lambda a, b, c: a if read(c) >= 0 else b)
    if len(opcode.types) > 1 and opcode.name not in ("dp4a", "dp2a"):
        raise Unsupported(f"the instruction {opcode.text}")
    element = type.removesuffix("x2")
    single = _floating(opcode, element) if element in FORMATS else _integer(opcode, element)
    return single if element == type else _both_halves(single, type)


@cache
def operation(text: str) -> Operation:
    opcode = Opcode(text)
    found = _operation(opcode)
    opcode.finish()
    return found
