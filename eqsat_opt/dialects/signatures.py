"""The ways in which an op's text ends with its types. A reader raises ValueError for other text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eqsat_opt.ir.syntax import group_end, split_list
from eqsat_opt.ir.types import Type

type Types = Sequence[Type]
type Signature = tuple[Types, Types]

INDEX, BOOLEAN, NONE = Type("index"), Type("i1"), Type("none")

_TYPE_NAME = re.compile(r"!?[\w$.\-]++(?: ?(<))?")
_SHAPED = re.compile(r"((?:tensor|memref|vector) ?<(?:[\d?*\[\] ]+x)*+)(.+)>")
_SEPARATOR = re.compile(r"(?:,|->|(?:in)?to\b) ?")


def read_type(text: str) -> tuple[Type, str]:
    """The type that `text` starts with, and the rest of `text`."""
    if text.startswith("("):
        signature, rest = read_function_type(text)
        return Type(write_function_type(*signature)), rest
    name = _TYPE_NAME.match(text)
    if name is None:
        raise ValueError(text)
    end = group_end(text, name.start(1)) if name[1] else name.end()
    return Type.parse(text[:end]), text[end:].lstrip()


def read_type_list(text: str) -> tuple[Types, str]:
    """One type, or any number of them in parentheses."""
    if not text.startswith("("):
        type, rest = read_type(text)
        return (type,), rest
    end = group_end(text, 0)
    return tuple(map(Type.parse, split_list(text[1 : end - 1]))), text[end:].lstrip()


def read_function_type(text: str) -> tuple[Signature, str]:
    operands, rest = read_type_list(text)
    if not text.startswith("(") or not rest.startswith("->"):
        raise ValueError(text)
    results, rest = read_type_list(rest[2:].lstrip())
    return (operands, results), rest


def listed(types: Types) -> str:
    return ", ".join(map(str, types))


def write_type_list(types: Types) -> str:
    return str(types[0]) if len(types) == 1 and not str(types[0]).startswith("(") else f"({listed(types)})"


def write_function_type(operands: Types, results: Types) -> str:
    return f"({listed(operands)}) -> {write_type_list(results)}"


@dataclass(frozen=True)
class Shorthand:
    """A list of types that stands for a signature. A whole function type is read in its place too."""

    expand: Callable[[Types, int], Signature]
    """From the types that are written and the number of operands."""
    write: Callable[[Types, Types], str]

    def read(self, text: str, operand_count: int) -> tuple[Signature, str]:
        if text.startswith("(") and self is not SHORTHANDS["operand-types"]:
            return read_function_type(text)
        type, text = read_type(text)
        types = [type]
        while separator := _SEPARATOR.match(text):
            type, text = read_type(text[separator.end() :])
            types.append(type)
        return self.expand(types, operand_count), text


def _only(types: Types) -> Type:
    (type,) = types
    return type


def _same_or_functional(operands: Types, results: Types) -> str:
    return str(results[0]) if len({*operands, *results}) == 1 else write_function_type(operands, results)


def _select_or_functional(operands: Types, results: Types) -> str:
    return (
        listed(operands[:2])
        if len({*operands[1:], *results}) == 1
        else write_function_type(operands, results)
    )


def _split_last(types: Types, _: int) -> Signature:
    return types[:-1], types[-1:]


def _select(types: Types, _: int) -> Signature:
    condition, chosen = types if len(types) > 1 else (BOOLEAN, *types)
    return (condition, chosen, chosen), (chosen,)


def _complex(types: Types, count: int) -> Signature:
    return [_only(types).with_element(types[0].element.removeprefix("complex<").rstrip(">"))] * count, types


def element_of(type: Type) -> Type:
    """The element type, also of a memref, a scalable vector, or an unranked, encoded or quantized tensor."""
    if type.container:
        return Type(type.element)
    shaped = _SHAPED.fullmatch(type.element)
    return Type.parse(split_list(shaped[2])[0]) if shaped else type


def _truths_like(type: Type) -> Type:
    if shaped := _SHAPED.fullmatch(type.element):
        return Type(f"{shaped[1]}{', '.join(['i1', *split_list(shaped[2])[1:]])}>")
    return type.with_element("i1")


def _tuple(types: Types, _: int) -> Signature:
    text = str(_only(types))
    if not text.startswith("tuple"):
        raise ValueError(text)
    return [Type.parse(item) for item in split_list(text[text.index("<") + 1 : -1])], types


SHORTHANDS = {
    "functional-type": Shorthand(_split_last, write_function_type),
    "same-type": Shorthand(lambda types, count: ([_only(types)] * count, types), _same_or_functional),
    "one-type": Shorthand(lambda types, count: ([_only(types)] * count, types), _same_or_functional),
    "same-types": Shorthand(lambda types, _: (types, types), lambda operands, _: listed(operands)),
    "operand-types": Shorthand(lambda types, _: (types, ()), lambda operands, _: listed(operands)),
    "operands-type": Shorthand(
        lambda types, count: ([_only(types)] * count, ()), lambda operands, _: str(operands[0])
    ),
    "tuple-type": Shorthand(_tuple, lambda _, results: str(results[0])),
    "reshape-type": Shorthand(
        lambda types, count: ([types[0], *[INDEX] * (count - 1)], [_only(types[1:])]),
        lambda operands, results: f"{operands[0]} into {results[0]}",
    ),
    "first-type": Shorthand(lambda types, _: (types, types[:1]), lambda operands, _: listed(operands)),
    "cast-type": Shorthand(_split_last, lambda operands, results: f"{operands[0]} to {results[0]}"),
    "arrow-type": Shorthand(_split_last, lambda operands, results: f"{listed(operands)} -> {results[0]}"),
    "complex-type": Shorthand(_complex, write_function_type),
    "select-type": Shorthand(_select, _select_or_functional),
    "scalar-select-type": Shorthand(
        _select, lambda operands, _: listed(operands[1:2] if operands[0] == BOOLEAN else operands[:2])
    ),
    "test-type": Shorthand(
        lambda types, count: ([_only(types)] * count, [_truths_like(types[0])]),
        lambda operands, _: str(operands[0]),
    ),
    "result-type": Shorthand(
        lambda types, count: ([INDEX] * count, [_only(types)]), lambda _, results: str(results[0])
    ),
    "elements-type": Shorthand(
        lambda types, count: ([element_of(_only(types))] * count, types), lambda _, results: str(results[0])
    ),
    "extent-type": Shorthand(
        lambda types, _: ([_only(types), INDEX], [INDEX]), lambda operands, _: str(operands[0])
    ),
    "element-type": Shorthand(
        lambda types, count: ([_only(types), *[INDEX] * (count - 1)], [element_of(types[0])]),
        lambda operands, _: str(operands[0]),
    ),
}
