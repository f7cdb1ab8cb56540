"""Element types as C++ holds them, and the ways to read one value as a number.

An integer is held unsigned, where C++ wraps, and each op says how it reads the bits.
"""

import math
from dataclasses import dataclass
from functools import cache

from eqsat_opt.backend.arrays import Array, dtype_of, kind_of
from eqsat_opt.ir.types import Type

_FLOAT_TYPES = {"f16": "f16", "bf16": "bf16", "f32": "float", "f64": "double"}


@dataclass(frozen=True)
class Element:
    """A type that is neither float nor integer here, such as a complex number, can only be moved."""

    name: str
    c_type: str
    size: int
    bits: int
    is_float: bool
    is_integer: bool
    is_signed: bool
    """Whether ops that go by the type, as StableHLO's do, read an integer as signed."""

    @staticmethod
    @cache
    def named(name: str) -> "Element":
        dtype = dtype_of(Type(name))
        c_type = _FLOAT_TYPES.get(name, f"u{8 * dtype.itemsize}")
        kind, bits = kind_of(dtype), Type(name).element_bits
        return Element(name, c_type, dtype.itemsize, bits, name in _FLOAT_TYPES, kind in "biu", kind == "i")

    @property
    def is_half(self) -> bool:
        return self.is_float and self.size == 2

    @property
    def zero(self) -> "Scalar":
        return Scalar(f"{self.c_type}{{}}", self)

    def wide_type(self, is_signed: bool) -> str:
        """The type in which integers of this size are computed."""
        return ("u32", "int", "u64", "long long")[2 * (self.size == 8) + is_signed]

    def narrowed(self, number: str) -> str:
        """`number` as an element: rounded once to a float, or wrapped to an integer."""
        if self.is_half:
            return f"to_{self.name}({number})"
        if self.bits < 8:
            return f"({number}) & {(1 << self.bits) - 1}"
        return number

    def literal(self, value: Array) -> str:
        bits = int.from_bytes(value.tobytes(), "little")
        if self.is_half:
            return f"{self.c_type}{{{bits:#06x}}}"
        if self.size == 16:
            return f"u128{{{bits % 2**64:#x}, {bits >> 64:#x}}}"
        if not self.is_float:
            return f"{self.c_type}({bits if bits < 2**15 else hex(bits)})"
        if math.isfinite(value):
            return f"({float(value)!r}{'f' if self.size == 4 else ''})"
        return f"bit_cast<{self.c_type}>(u{self.bits}({bits:#x}))"


@dataclass(frozen=True)
class Scalar:
    """A variable or a literal. As text, it is its bits, unchanged."""

    text: str
    element: Element

    def __str__(self) -> str:
        return self.text

    @property
    def unsigned(self) -> str:
        if self.element.bits < 8:
            return f"({self} & {(1 << self.element.bits) - 1}u)"
        return self.text if self.element.size >= 4 else f"u32({self})"

    @property
    def signed(self) -> str:
        return f"as_signed<{self.element.wide_type(True)}, {self.element.bits}>({self})"

    @property
    def number(self) -> str:
        """The value that its type gives it, in a type that the processor computes with."""
        if self.element.is_float:
            return f"widen_{self.element.name}({self})" if self.element.is_half else self.text
        return self.signed if self.element.is_signed else self.unsigned
