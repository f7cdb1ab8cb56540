"""Pieces of text that hold several attributes at once, such as an op's dimension numbers.

Operations and rules see only the members. A reader raises ValueError for text it does not know.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from eqsat_opt.dialects.attribute_kinds import Booleans, Integer, Integers, Keyword, groups_of, listed
from eqsat_opt.ir.syntax import split_list

type Members = Mapping[str, Any]

_LIST = r"\[[^\[\]]*\]"
_MAX_SPLAT = 1 << 20


@dataclass(frozen=True)
class Group:
    name: str
    members: tuple[str, ...]
    is_required = False
    """Whether it is written even if every member has its default."""
    is_inline_only = False
    """Whether a dictionary holds the members by themselves."""
    inline_pattern = ""

    def read(self, text: str) -> Members:
        raise ValueError(text)

    def write(self, values: Members) -> str:
        raise NotImplementedError

    def read_inline(self, text: str) -> Members:
        raise ValueError(text)

    def write_inline(self, values: Members) -> str:
        raise NotImplementedError


def _fields(text: str) -> dict[str, str]:
    pairs = (groups_of(r"(\w+) ?= ?(.+)", item) for item in split_list(text) if item)
    return {pair[0]: pair[1] for pair in pairs}


def _rows(text: str) -> list[tuple[int, ...]]:
    return [Integers().read_inline(groups_of(f"({_LIST})", row)[0]) for row in split_list(text[1:-1])]


def _read_matrix(text: str) -> list[tuple[int, ...]]:
    pattern = r"dense ?< ?(.*?) ?> ?: ?tensor<(\d{1,7})x(\d{1,7})xi\d+>"
    content, *extents = groups_of(pattern, text)
    height, width = map(int, extents)
    if height * max(width, 1) > _MAX_SPLAT:
        raise ValueError(text)
    if content.startswith('"0x'):
        data = bytes.fromhex(content[3:-1])
        flat = [int.from_bytes(data[at : at + 8], "little", signed=True) for at in range(0, len(data), 8)]
        rows = [tuple(flat[at : at + width]) for at in range(0, len(flat), width or 1)]
    elif content.startswith("["):
        rows = _rows(content)
    else:
        rows = [(Integer().read_inline(content),) * width if content else ()] * height
    if len(rows) != height or any(len(row) != width for row in rows):
        raise ValueError(text)
    return rows


def _write_rows(rows: list[tuple[int, ...]]) -> str:
    return f"[{listed(map(Integers().write_inline, rows))}]"


def _write_matrix(rows: list[tuple[int, ...]], width: int) -> str:
    return f"dense<{_write_rows(rows) if rows and width else ''}> : tensor<{len(rows)}x{width}xi64>"


@dataclass(frozen=True)
class Struct(Group):
    """`#prefix<field = 1, other = [0, 1]>`. The members name the fields, unless `fields` is given."""

    prefix: str
    fields: tuple[str, ...] = ()
    is_required: bool = True

    def read(self, text: str) -> Members:
        members = dict(zip(self.fields or self.members, self.members, strict=True))
        fields = _fields(groups_of(rf"{self.prefix} ?< ?(?:raw )?(.*)>", text)[0])
        if not fields.keys() <= members.keys():
            raise ValueError(text)
        return {
            members[field]: (Integers() if value.startswith("[") else Integer()).read_inline(value)
            for field, value in fields.items()
        }

    def write(self, values: Members) -> str:
        fields = zip(self.fields or self.members, (values[member] for member in self.members), strict=True)
        spelled = (
            f"{field} = {Integers().write_inline(value) if isinstance(value, tuple) else value}"
            for field, value in fields
            if value != ()
        )
        return f"{self.prefix}<{listed(spelled)}>"


@dataclass(frozen=True)
class ConvolutionLayouts(Struct):
    """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`: two lettered dimensions and spatial ones, three times."""

    inline_pattern = rf"({_LIST}) ?x ?({_LIST}) ?-> ?({_LIST})"
    _LETTERS = ("bf", "io", "bf")

    def read(self, text: str) -> Members:
        content = groups_of(rf"{self.prefix} ?< ?(.*?) ?>", text)[0]
        return self.read_inline(content) if content.startswith("[") else super().read(text)

    def write(self, values: Members) -> str:
        return f"{self.prefix}<{self.write_inline(values)}>"

    def read_inline(self, text: str) -> Members:
        found: list[Any] = []
        for layout, letters in zip(groups_of(self.inline_pattern, text), self._LETTERS, strict=True):
            labels = split_list(layout[1:-1])
            found += map(labels.index, letters)
            found.append(tuple(labels.index(str(axis)) for axis in range(len(labels) - 2)))
        return dict(zip(self.members, found, strict=True))

    def write_inline(self, values: Members) -> str:
        layouts = []
        for start, letters in zip((0, 3, 6), self._LETTERS, strict=True):
            *lettered, spatial = (values[member] for member in self.members[start : start + 3])
            labels = [
                *zip(lettered, letters, strict=True),
                *((dim, str(at)) for at, dim in enumerate(spatial)),
            ]
            layouts.append(f"[{listed(label for _, label in sorted(labels))}]")
        return "{}x{}->{}".format(*layouts)


@dataclass(frozen=True)
class Pairs(Group):
    """A matrix of two columns, such as low and high padding. Each column is a member."""

    is_required: bool = False

    def read(self, text: str) -> Members:
        return self._columns(_read_matrix(text))

    def write(self, values: Members) -> str:
        return _write_matrix(self._pairs(values), 2)

    def read_inline(self, text: str) -> Members:
        return self._columns(_rows(text))

    def write_inline(self, values: Members) -> str:
        return _write_rows(self._pairs(values))

    def _columns(self, rows: list[tuple[int, ...]]) -> Members:
        return dict(zip(self.members, zip(*rows, strict=True) if rows else ((), ()), strict=True))

    def _pairs(self, values: Members) -> list[tuple[int, ...]]:
        return list(zip(*(values[member] for member in self.members), strict=True))


@dataclass(frozen=True)
class Matrix(Group):
    """The members are its elements in row-major order, and the length of a row."""

    is_required = True

    def read(self, text: str) -> Members:
        rows = _read_matrix(text)
        flat = tuple(element for row in rows for element in row)
        return dict(zip(self.members, (flat, len(rows[0]) if rows else 0), strict=True))

    def write(self, values: Members) -> str:
        flat, width = (values[member] for member in self.members)
        return _write_matrix([flat[at : at + width] for at in range(0, len(flat), width or 1)], width)


@dataclass(frozen=True)
class Precisions(Group):
    """A keyword for each of two operands."""

    each: Keyword
    inline_pattern = _LIST

    def read(self, text: str) -> Members:
        items = [self.each.read(item, {}) for item in split_list(groups_of(r"\[(.*)\]", text)[0])]
        # MHLO's PACKED_NIBBLE changes what the operands mean.
        if len(items) > len(self.members) or not set(items) <= {"DEFAULT", "HIGH", "HIGHEST"}:
            raise ValueError(text)
        return dict(zip(self.members, items, strict=False))

    def write(self, values: Members) -> str:
        return f"[{listed(self.each.write(values[member], '') for member in self.members)}]"

    def read_inline(self, text: str) -> Members:
        return self.read(text)

    def write_inline(self, values: Members) -> str:
        return f"[{listed(values[member] for member in self.members)}]"


@dataclass(frozen=True)
class Ranges(Group):
    """`[0:4, 1:9:2]`: starts, limits and strides."""

    is_inline_only = True
    inline_pattern = _LIST

    def read_inline(self, text: str) -> Members:
        pattern = r"(-?\d+) ?: ?(-?\d+)(?: ?: ?(-?\d+))?"
        ranges = [
            [Integer().read_inline(number or "1") for number in groups_of(pattern, item)]
            for item in split_list(text[1:-1])
        ]
        return {member: tuple(item[at] for item in ranges) for at, member in enumerate(self.members)}

    def write_inline(self, values: Members) -> str:
        ranges = zip(*(values[member] for member in self.members), strict=True)
        return (
            f"[{listed(re.sub(':1$', '', f'{start}:{limit}:{stride}') for start, limit, stride in ranges)}]"
        )


@dataclass(frozen=True)
class Window(Group):
    """A convolution's `{stride = [2], pad = [[0, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [0]}`."""

    is_inline_only = True
    inline_pattern = r"\{[^{}]*\}"

    def _spellings(self) -> dict[str, Pairs | tuple[str, Integers]]:
        strides, low, high, lhs_dilation, rhs_dilation, reversal = self.members
        return {
            "stride": (strides, Integers()),
            "pad": Pairs("pad", (low, high)),
            "lhs_dilate": (lhs_dilation, Integers()),
            "rhs_dilate": (rhs_dilation, Integers()),
            "reverse": (reversal, Booleans()),
        }

    def read_inline(self, text: str) -> Members:
        values: dict[str, Any] = {}
        for field, value in _fields(text[1:-1]).items():
            match self._spellings().get(field):
                case Pairs() as pairs:
                    values |= pairs.read_inline(value)
                case (member, kind):
                    values[member] = kind.read_inline(value)
                case None:
                    raise ValueError(text)
        return values

    def write_inline(self, values: Members) -> str:
        fields = (
            f"{field} = "
            + (how.write_inline(values) if isinstance(how, Pairs) else how[1].write_inline(values[how[0]]))
            for field, how in self._spellings().items()
        )
        return f"{{{listed(fields)}}}"
