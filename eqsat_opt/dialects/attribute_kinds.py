"""The kinds of attribute that modelled ops have, each with its spellings in every generation of MLIR.

An attribute is spelled one way inside a dictionary (`read`, `write`) and often another way in its
op's custom syntax (`read_inline`, `write_inline`). A reader raises ValueError for text it does not know.
"""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from eqsat_opt.dialects.signatures import Signature, read_function_type, write_function_type
from eqsat_opt.ir.affine import AffineAttribute, AffineMap
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.operations import OPERAND_SLOT
from eqsat_opt.ir.symbols import symbol_name
from eqsat_opt.ir.syntax import BARE_NAME, STRING, SYMBOL, split_list
from eqsat_opt.ir.types import DYNAMIC, Type


def groups_of(pattern: str, text: str) -> tuple[str, ...]:
    match = re.fullmatch(pattern, text, re.DOTALL)
    if match is None:
        raise ValueError(text)
    return match.groups()


def _integers(text: str) -> tuple[int, ...]:
    values = tuple(int(item) for item in split_list(text))
    if any(value.bit_length() > 63 for value in values):
        raise ValueError(text)
    return values


def listed(items: Any) -> str:
    return ", ".join(map(str, items))


class Kind:
    """An attribute that is kept as its text."""

    inline_pattern = BARE_NAME

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> Any:
        return text

    def write(self, value: Any, sample: str) -> str:
        """`sample` is how the input spelled this attribute in a dictionary; it may be empty."""
        return str(value)

    def read_inline(self, text: str) -> Any:
        return text

    def write_inline(self, value: Any) -> str:
        return str(value)


@dataclass(frozen=True)
class Integer(Kind):
    type: str = "i64"
    inline_pattern = r"-?\d+"

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> int:
        return self.read_inline(groups_of(r"(-?\d+)(?: ?: ?\w+)?", text)[0])

    def write(self, value: int, sample: str) -> str:
        return f"{value} : {self.type}"

    def read_inline(self, text: str) -> int:
        return _integers(text)[0]


@dataclass(frozen=True)
class Integers(Kind):
    """`array<i64: 1, 0>`, formerly `dense<[1, 0]> : tensor<2xi64>`; inline, `[1, 0]`."""

    element: str = "i64"
    is_dense: bool = False
    inline_pattern = r"\[[^\[\]]*\]"

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        if text.startswith("array"):
            return _integers(groups_of(r"array ?< ?\w+ ?:?(.*)>", text)[0])
        if text.startswith("["):
            return self.read_inline(text)
        items, length = groups_of(r"dense ?< ?\[?(.*?)\]? ?> ?: ?(?:tensor|vector)<(\d{1,4})xi\d+>", text)
        values = _integers(items)
        return values * int(length) if len(values) == 1 else values

    def write(self, value: tuple[int, ...], sample: str) -> str:
        if sample.startswith("dense") or (self.is_dense and not sample):
            container = "vector" if "vector" in sample else "tensor"
            items = self.write_inline(value) if value else ""
            return f"dense<{items}> : {container}<{len(value)}x{self.element}>"
        return (
            f"array<{self.element}: {self.write_inline(value)[1:-1]}>" if value else f"array<{self.element}>"
        )

    def read_inline(self, text: str) -> tuple[int, ...]:
        return _integers(text[1:-1])

    def write_inline(self, value: tuple[int, ...]) -> str:
        return f"[{listed(value)}]"


@dataclass(frozen=True)
class Booleans(Integers):
    """A list of truth values, held as zeros and ones."""

    element: str = "i1"

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        return super().read(text.replace("true", "1").replace("false", "0"), affine)

    def read_inline(self, text: str) -> tuple[int, ...]:
        return super().read_inline(text.replace("true", "1").replace("false", "0"))

    def write_inline(self, value: tuple[int, ...]) -> str:
        return f"[{listed('true' if item else 'false' for item in value)}]"


class Extents(Integers):
    """A list in which an operand stands for each dynamic entry."""

    _MLIR_DYNAMIC = str(-(2**63))

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        return super().read(text.replace(self._MLIR_DYNAMIC, str(DYNAMIC)), affine)

    def write(self, value: tuple[int, ...], sample: str) -> str:
        return super().write(value, sample).replace(OPERAND_SLOT, self._MLIR_DYNAMIC)

    def read_inline(self, text: str) -> tuple[int, ...]:
        if "-" in text:
            raise ValueError(text)
        return super().read_inline(text.replace(OPERAND_SLOT, str(DYNAMIC)))

    def write_inline(self, value: tuple[int, ...]) -> str:
        return f"[{listed(OPERAND_SLOT if extent == DYNAMIC else extent for extent in value)}]"


class Runs(Kind):
    """Consecutive dimensions in groups, `[[0, 1], [2]]`, held as the groups' lengths."""

    inline_pattern = r"\[(?:[, ]|\[[\d, ]*\])*\]"

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[int, ...]:
        return self.read_inline(re.sub(r" ?: ?i64", "", text))

    def write(self, value: tuple[int, ...], sample: str) -> str:
        return self.write_inline(value)

    def read_inline(self, text: str) -> tuple[int, ...]:
        runs = [_integers(run[1:-1]) for run in split_list(text[1:-1])]
        dims = [dim for run in runs for dim in run]
        if dims != list(range(len(dims))):
            raise ValueError(text)
        return tuple(map(len, runs))

    def write_inline(self, value: tuple[int, ...]) -> str:
        dims = itertools.count()
        return str([list(itertools.islice(dims, length)) for length in value])


class Boolean(Kind):
    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> bool:
        return self.read_inline(text)

    def write(self, value: bool, sample: str) -> str:
        return self.write_inline(value)

    def read_inline(self, text: str) -> bool:
        return groups_of(r"(true|false|[01](?= ?:))(?: ?: ?i1)?", text)[0] in ("true", "1")

    def write_inline(self, value: bool) -> str:
        return "true" if value else "false"


class Unit(Kind):
    """True by being there."""

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> bool:
        groups_of("|unit", text)
        return True

    def write(self, value: bool, sample: str) -> str:
        return ""


@dataclass(frozen=True)
class Float(Kind):
    """A number, held as its digits so that none changes. Hexadecimal digits are the bits of a `type`."""

    type: str
    inline_pattern = r"-?\d[\w.+\-]*"

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> str:
        return groups_of(rf"({self.inline_pattern})(?: ?: ?{self.type})?", text)[0]

    def write(self, value: str, sample: str) -> str:
        return f"{value} : {self.type}"


class String(Kind):
    """What stands between the quotes, escapes included."""

    inline_pattern = STRING

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> str:
        return self.read_inline(groups_of(f"({STRING})", text)[0])

    def write(self, value: str, sample: str) -> str:
        return self.write_inline(value)

    def read_inline(self, text: str) -> str:
        return text[1:-1]

    def write_inline(self, value: str) -> str:
        return f'"{value}"'


@dataclass(frozen=True)
class Keyword(Kind):
    """One of a few names. `template` wraps it in a dictionary; older versions had a string there."""

    template: str

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> str:
        return groups_of(r'(?:#[\w.]+<"?(?:\w+ )?|")?(\w+)"?>?', text)[0]

    def write(self, value: str, sample: str) -> str:
        if sample.startswith('"'):
            return f'"{value}"'
        return self.template.format(value)


@dataclass(frozen=True)
class NumberedKeyword(Kind):
    """One of `names`, which a dictionary holds by its position."""

    names: tuple[str, ...]
    inline_pattern = r'"?\w+"?'

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> str:
        position = Integer().read(text, affine)
        if position not in range(len(self.names)):
            raise ValueError(text)
        return self.names[position]

    def write(self, value: str, sample: str) -> str:
        return f"{self.names.index(value)} : i64"

    def read_inline(self, text: str) -> str:
        return self.names[self.names.index(text.strip('"'))]


@dataclass(frozen=True)
class Flags(Kind):
    """A set of promises, such as `nsw` or `nnan`. Leaving one out is always safe."""

    prefix: str
    names: tuple[str, ...]
    name_of_all: str | None = None
    inline_pattern = r"<[\w, ]*>"

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> frozenset[str]:
        return self.read_inline(groups_of(rf"{self.prefix}(<.*>)", text)[0])

    def write(self, value: frozenset[str], sample: str) -> str:
        return self.prefix + self.write_inline(value)

    def read_inline(self, text: str) -> frozenset[str]:
        flags = frozenset(split_list(text[1:-1])) - {"none"}
        if self.name_of_all in flags:
            return frozenset(self.names)
        if not flags.issubset(self.names):
            raise ValueError(text)
        return flags

    def write_inline(self, value: frozenset[str]) -> str:
        if self.name_of_all and value.issuperset(self.names):
            return f"<{self.name_of_all}>"
        return f"<{listed(name for name in self.names if name in value) or 'none'}>"


class Elements(Kind):
    """A constant with its type."""

    inline_pattern = r"(?:true|false)(?: ?: ?i1)?|[^:]+: ?\w+(?: ?<[\w<>? ]*>)?"

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> Literal:
        return self.read_inline(text)

    def read_inline(self, text: str) -> Literal:
        if text in ("true", "false"):
            return Literal(text, Type("i1"))
        content, _, type_text = (part.strip() for part in text.partition(":"))
        type = Type.parse(type_text)
        is_shaped = content.startswith(("dense<", "dense_resource<")) and content.endswith(">")
        if not type.is_modelled or not type.is_static or is_shaped != bool(type.container):
            raise ValueError(text)
        if not is_shaped:
            groups_of(r"true|false|-?\d[\w.+\-]*", content)
        return Literal(content, type)


class SymbolName(Kind):
    """A reference to a symbol, such as `@main`; the value is the name without `@` and quotes."""

    inline_pattern = SYMBOL

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> str:
        return self.read_inline(groups_of(f"({SYMBOL})", text)[0])

    def write(self, value: str, sample: str) -> str:
        return self.write_inline(value)

    def read_inline(self, text: str) -> str:
        return symbol_name(text)

    def write_inline(self, value: str) -> str:
        return f"@{value}" if re.fullmatch(BARE_NAME, value, re.ASCII) else f'@"{value}"'


class Definition(SymbolName):
    """The name that an op gives itself: `@main` inline, and a string in a dictionary."""

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> str:
        return symbol_name(groups_of(f"({STRING})", text)[0])

    def write(self, value: str, sample: str) -> str:
        return f'"{value}"'


class Visibility(Keyword):
    inline_pattern = r"(?:public|private|nested)\b"


class Map(Kind):
    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> AffineMap:
        found = affine.get(text)
        if not isinstance(found, AffineMap):
            raise ValueError(text)
        return found


class Maps(Kind):
    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[AffineMap, ...]:
        return tuple(Map().read(item, affine) for item in split_list(groups_of(r"\[(.*)\]", text)[0]))

    def write(self, value: tuple[AffineMap, ...], sample: str) -> str:
        return f"[{listed(value)}]"


@dataclass(frozen=True)
class Keywords(Kind):
    """A list of keywords. The custom form's dictionary holds them as strings."""

    each: Keyword

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> tuple[str, ...]:
        return tuple(self.each.read(item, affine) for item in split_list(groups_of(r"\[(.*)\]", text)[0]))

    def write(self, value: tuple[str, ...], sample: str) -> str:
        return f"[{listed(self.each.write(item, '') for item in value)}]"

    def write_inline(self, value: tuple[str, ...]) -> str:
        return f"[{listed(f'"{item}"' for item in value)}]"


class FunctionType(Kind):
    """`(arguments) -> results`, as a pair of tuples of types."""

    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> Signature:
        signature, rest = read_function_type(text)
        if rest:
            raise ValueError(text)
        return signature

    def write(self, value: Signature, sample: str) -> str:
        return write_function_type(*value)


class TypeText(Kind):
    """A type that ends its op."""

    inline_pattern = r"[^{}]+"
