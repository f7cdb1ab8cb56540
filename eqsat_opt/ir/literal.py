"""Constants. They stay text, so no digit changes and a large one costs nothing until it is needed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from eqsat_opt.ir.types import Type

_ELEMENT = re.compile(r"\([^()]*\)|[^\s,\[\]()]+")
_INTEGER = re.compile(r"-?(?:\d{1,40}|0x[0-9a-fA-F]{1,32})", re.ASCII)
_INTEGER_TYPE = re.compile(r"[su]?i\d+|index")


def holds_integers(type: Type) -> bool:
    return _INTEGER_TYPE.fullmatch(type.element) is not None


def wrapped(value: int, type: Type) -> int:
    """The element of `type` with the low bits of `value`. Signless ones are signed, but true is 1."""
    modulus = 1 << type.element_bits
    lowest = 0 if type.element.startswith("u") or type.element == "i1" else -modulus // 2
    return (value - lowest) % modulus + lowest


def integer_of(element: str, type: Type) -> int | None:
    """None unless it is an integer that an i64 can hold and negate."""
    number = {"true": "1", "false": "0"}.get(element, element)
    if not (holds_integers(type) and _INTEGER.fullmatch(number)):
        return None
    value = wrapped(int(number, 16 if "x" in number else 10), type)
    return value if value.bit_length() < 64 else None


@dataclass(frozen=True, slots=True)
class Literal:
    """`text` is a scalar such as `1.5` or `true`, or a whole `dense<...>` or `dense_resource<...>`."""

    text: str
    type: Type

    @staticmethod
    def of_elements(elements: Sequence[str], type: Type) -> "Literal":
        """The literal of `type` that holds `elements` in row-major order, or one of them everywhere."""
        if not type.container:
            return Literal(elements[0], type)
        rows = list(elements)
        if len(rows) > 1:
            for extent in reversed(type.shape):
                rows = [f"[{', '.join(rows[at : at + extent])}]" for at in range(0, len(rows), extent)]
        return Literal(f"dense<{''.join(rows)}>", type)

    @property
    def _content(self) -> str | None:
        if not self.type.container:
            return self.text
        return self.text[len("dense<") : -1].strip() if self.text.startswith("dense<") else None

    @property
    def splat(self) -> str | None:
        """The one element that stands for all, if the literal is written so."""
        content = self._content
        return _signed(content) if content and content[0] not in '["' else None

    def elements(self) -> list[str] | None:
        """The elements as written, in row-major order (one, for a splat); None unless they are listed."""
        content = self._content
        return None if content is None or content.startswith('"') else _ELEMENT.findall(_signed(content))

    def integers(self, most: int) -> tuple[int, ...] | None:
        """Every element, if they are integers that are written out and there are at most `most`."""
        if not (self.type.is_static and self.type.size <= most):
            return None
        elements = [self.splat] * self.type.size if self.splat else self.elements() or []
        values = [value for text in elements if (value := integer_of(text, self.type)) is not None]
        return tuple(values) if len(values) == len(elements) == self.type.size else None

    def raw_bytes(self) -> bytes | None:
        """The little-endian bytes of `dense<"0x...">` (one element's, for a splat); None for other forms."""
        content = self._content
        if content is None or not re.fullmatch(r'"0x[0-9a-fA-F]*+"', content) or len(content) % 2:
            return None
        return bytes.fromhex(content[3:-1])

    def __str__(self) -> str:
        return self.text if self.text in ("true", "false") else f"{self.text} : {self.type}"


def _signed(content: str) -> str:
    """A minus is a token of its own, so a blank may follow it."""
    return content.replace("- ", "-")
