"""Constants as terms of the e-graph. Only a splat's element goes in; other elements stay here, by number."""

import math
import re

from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_from, type_term
from eqsat_opt.ir.literal import Literal, holds_integers, integer_of, wrapped
from eqsat_opt.ir.types import Type

_DECIMAL = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?")
# Enough for an index or a shape.
_MOST_LISTED = 16


class Literals:
    def __init__(self) -> None:
        self.numbers: dict[Literal, int] = {}
        self.stored: list[Literal] = []
        self.spellings: dict[tuple[Term, str], str] = {}
        self.described = 0

    def term(self, literal: Literal) -> Term:
        type = type_term(literal.type)
        element = literal.splat or _repeated_element(literal)
        if element is not None and element.isascii():
            scalar = _scalar(element, literal.type)
            self.spellings.setdefault((scalar, literal.type.element), element)
            return Term("Splat", (scalar, type))
        number = self.numbers.setdefault(literal, len(self.stored))
        if number == len(self.stored):
            self.stored.append(literal)
        if _can_permute(literal):
            return Term("Dense", (number, tuple(range(literal.type.rank)), type))
        return Term("Stored", (number, type))

    def new_facts(self) -> list[Term]:
        """What the rules may know of the elements of the literals that were numbered since the last call."""
        numbers, self.described = range(self.described, len(self.stored)), len(self.stored)
        return [
            Term("set", (Term("dense-integers", (number,)), integers))
            for number in numbers
            if (integers := self.stored[number].integers(_MOST_LISTED))
        ]

    def is_valid(self, term: Term) -> bool:
        """Whether a literal that a rule made can be written."""
        type = type_from(term.args[-1])
        if not (type.is_modelled and type.is_static):
            return False
        if term.name == "Splat":
            return self._element(term.args[0], type) is not None
        if term.args[0] not in range(len(self.stored)):
            return False
        literal: Literal = self.stored[term.args[0]]
        if term.name == "Stored":
            return literal.type == type
        return (
            _can_permute(literal)
            and sorted(term.args[1]) == list(range(literal.type.rank))
            and type.element == literal.type.element
            and type.shape == tuple(literal.type.shape[dim] for dim in term.args[1])
        )

    def literal(self, term: Term) -> Literal:
        type = type_from(term.args[-1])
        if term.name == "Splat":
            return Literal.of_elements([self._element(term.args[0], type) or ""], type)
        literal: Literal = self.stored[term.args[0]]
        if term.name == "Stored" or term.args[1] == tuple(range(type.rank)):
            return literal
        return _permuted(literal, term.args[1], type)

    def _element(self, scalar: Term, type: Type) -> str | None:
        if (scalar, type.element) in self.spellings:
            return self.spellings[scalar, type.element]
        is_integer = holds_integers(type)
        match scalar:
            case Term("Text", (text,)):
                return text if re.fullmatch(r"[\w.+\-(), ]+", text) else None
            case Term("Int", (value,)) if is_integer:
                number = wrapped(value, type)
                return str(bool(number)).lower() if type.element == "i1" else str(number)
            case Term("Float" | "NegativeZero", args) if not is_integer and "complex" not in type.element:
                return _float_text(args[0] + 0.0 if args else -0.0, type)
        return None


def _repeated_element(literal: Literal) -> str | None:
    is_small = literal.type.is_modelled and literal.type.is_static and literal.type.size <= _MOST_LISTED
    elements = (literal.elements() if is_small else None) or []
    return elements[0] if len(elements) == literal.type.size and len(set(elements)) == 1 else None


def _scalar(text: str, type: Type) -> Term:
    if (value := integer_of(text, type)) is not None:
        return Term("Int", (value,))
    if not holds_integers(type) and _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
        is_negative_zero = float(text) == 0 and text.startswith("-")
        return Term("NegativeZero") if is_negative_zero else Term("Float", (float(text),))
    return Term("Text", (text,))


def _float_text(value: float, type: Type) -> str | None:
    if math.isfinite(value):
        return next(text for digits in range(6, 17) if float(text := f"{value:.{digits}e}") == value)
    infinity = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F800000, "f64": 0x7FF << 52}.get(type.element)
    if infinity is None or math.isnan(value):
        return None
    return f"0x{infinity | (value < 0) << type.element_bits - 1:X}"


def _can_permute(literal: Literal) -> bool:
    """Listed elements can be reordered, and so can raw ones of whole bytes."""
    bits, size = literal.type.element_bits, literal.type.size
    if literal.text.startswith('dense<"'):
        return bits % 8 == 0 and len(literal.text) == len('dense<"0x">') + size * bits // 4 and size > 0
    return literal.text.startswith("dense<[") and size > 0


def _permuted(literal: Literal, permutation: tuple[int, ...], type: Type) -> Literal:
    import numpy as np

    if raw := literal.raw_bytes():
        elements = np.frombuffer(raw, f"V{type.element_bits // 8}").reshape(literal.type.shape)
        return Literal(f'dense<"0x{elements.transpose(permutation).tobytes().hex().upper()}">', type)
    texts = np.array(literal.elements(), object).reshape(literal.type.shape)
    return Literal.of_elements(texts.transpose(permutation).ravel().tolist(), type)
