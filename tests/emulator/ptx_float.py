"""Floating-point formats, and arithmetic that is rounded once, in any of PTX's modes.

Operands are Python floats, which hold every format exactly. Results are the bits of a format.
"""

from __future__ import annotations

import math
import struct


class Format:
    def __init__(self, exponent_bits: int, fraction_bits: int, code: str | None = None) -> None:
        self.bits, self.fraction_bits = 1 + exponent_bits + fraction_bits, fraction_bits
        self.sign = 1 << self.bits - 1
        self.nan = self.sign - 1
        self.infinity = (1 << exponent_bits) - 1 << fraction_bits
        self.lowest_exponent = 2 - (1 << exponent_bits - 1)
        self._native = struct.Struct("<" + code) if code else None

    def value(self, bits: int) -> float:
        if self._native:
            return float(self._native.unpack(bits.to_bytes(self.bits // 8, "little"))[0])
        sign, magnitude = -1.0 if bits & self.sign else 1.0, bits & ~self.sign
        if magnitude >= self.infinity:
            return sign * math.inf if magnitude == self.infinity != self.nan else math.nan
        scale = max((magnitude >> self.fraction_bits) - 1, 0)
        significand = magnitude - (scale << self.fraction_bits)
        return sign * math.ldexp(significand, self.lowest_exponent + scale - self.fraction_bits)

    def flushed(self, bits: int) -> int:
        """Zero in place of a subnormal number."""
        return bits if bits & self.infinity else bits & self.sign

    def round(self, number: float, mode: str = "rn") -> int:
        if number != number:
            return self.nan
        if self._native and mode == "rn":
            try:
                return int.from_bytes(self._native.pack(number), "little")
            except OverflowError:
                number *= math.inf
        if number == 0 or math.isinf(number):
            return (self.sign if math.copysign(1, number) < 0 else 0) | (self.infinity if number else 0)
        return self.round_ratio(*number.as_integer_ratio(), mode)

    def round_ratio(self, numerator: int, denominator: int, mode: str) -> int:
        if numerator == 0:
            return 0
        is_negative, top, bottom = (numerator < 0) != (denominator < 0), abs(numerator), abs(denominator)
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
        exponent = max(exponent, self.lowest_exponent)
        shift = self.fraction_bits - exponent
        top, bottom = top << max(shift, 0), bottom << max(-shift, 0)
        significand, rest = divmod(top, bottom)
        truncates = mode in ("rz", "rp" if is_negative else "rm")
        if mode == "rn":
            significand += 2 * rest + (significand & 1) > bottom
        elif mode == "rna":
            significand += 2 * rest >= bottom
        elif not truncates:
            significand += rest > 0
        # The leading one of the significand, and a carry out of it, add to the exponent field.
        magnitude = (exponent - self.lowest_exponent << self.fraction_bits) + significand
        return self.sign * is_negative | min(magnitude, self.infinity - truncates)

    def fma(self, mode: str, a: float, b: float, c: float) -> int:
        if not (math.isfinite(a) and math.isfinite(b)):
            return self.round(a * b + c)
        if not math.isfinite(c):
            return self.round(c)
        (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = (it.as_integer_ratio() for it in (a, b, c))
        if top := a_top * b_top * c_bottom + c_top * a_bottom * b_bottom:
            return self.round_ratio(top, a_bottom * b_bottom * c_bottom, mode)
        # An exact zero is positive where the terms' signs differ, unless rounding is downward.
        return self.round(-(-a * b - c) if mode == "rm" else a * b + c)

    # A double has over twice the digits of each smaller format. So for these four, rounding to the nearest by way of
    # a double gives what rounding once would.

    def add(self, mode: str, a: float, b: float) -> int:
        return self.round(a + b) if mode == "rn" else self.fma(mode, a, 1.0, b)

    def multiply(self, mode: str, a: float, b: float) -> int:
        return self.round(a * b) if mode == "rn" else self.fma(mode, a, b, math.copysign(0, a * b))

    def divide(self, mode: str, a: float, b: float) -> int:
        if mode == "rn" or not (a and b and math.isfinite(a) and math.isfinite(b)):
            return self.round(quotient(a, b))
        (a_top, a_bottom), (b_top, b_bottom) = a.as_integer_ratio(), b.as_integer_ratio()
        return self.round_ratio(a_top * b_bottom, a_bottom * b_top, mode)

    def square_root(self, mode: str, a: float) -> int:
        if mode == "rn" or not 0 < a < math.inf:
            return self.round(root(a))
        top, bottom = a.as_integer_ratio()
        square = top * bottom << 128
        floor = math.isqrt(square)
        return self.round_ratio(2 * floor + (floor * floor != square), bottom << 65, mode)


def quotient(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def root(a: float) -> float:
    return math.sqrt(a) if a >= 0 else math.nan


F32, F64, TF32 = Format(8, 23, "f"), Format(11, 52, "d"), Format(8, 10)
FORMATS = {"f16": Format(5, 10, "e"), "bf16": Format(8, 7), "f32": F32, "f64": F64}
BYTE_FORMATS = {"e4m3": Format(4, 3), "e5m2": Format(5, 2)}
# This one has no infinity: its numbers go on up to its NaN.
BYTE_FORMATS["e4m3"].infinity = BYTE_FORMATS["e4m3"].nan
